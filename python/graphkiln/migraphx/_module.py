"""Programs that are built an instruction at a time."""

import copy
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

import graphkiln
from graphkiln import Error, Graph, GraphValue, Model
from graphkiln.migraphx._argument import argument
from graphkiln.migraphx._operators import OPERATORS, apply, pooling_mode, sizes
from graphkiln.migraphx._shape import dtype_of, shape, shape_from, size_for, type_of


class op:
    """An operator of MIGraphX's, with its attributes."""

    pooling_mode = pooling_mode

    def __init__(self, name: str, /, **attributes: Any) -> None:
        if name not in OPERATORS:
            raise Error(f'operator "{name}" is not supported; use {", ".join(sorted(OPERATORS))}')
        parameters = inspect.signature(OPERATORS[name]).parameters.values()
        known = [each.name for each in parameters if each.kind == each.KEYWORD_ONLY]
        if unknown := [key for key in attributes if key not in known]:
            takes = ", ".join(known) or "none"
            raise Error(f'{name}: attribute "{unknown[0]}" is not supported; it takes {takes}')
        self._name = name
        self._attributes = {
            key: value.tolist() if isinstance(value, np.ndarray) else copy.copy(value)
            for key, value in attributes.items()
        }

    def name(self) -> str:
        return self._name

    def __repr__(self) -> str:
        listed = ",".join(f"{key}={value}" for key, value in self._attributes.items())
        return f"{self._name}[{listed}]" if listed else self._name


# The methods below hide those names.
_Op = op
_Shape = shape


class instruction_ref:
    def __init__(self, graph: Graph, value: GraphValue, operator: _Op | None = None) -> None:
        self._graph = graph
        self._value = value
        self._shape = shape_from(value.dtype, sizes(value))
        self._op = operator

    def shape(self) -> _Shape:
        """Its strides are standard, even after a transpose or a broadcast."""
        return self._shape

    def op(self) -> _Op:
        if self._op is None:
            raise Error("a parameter or a literal has no operator")
        return self._op


class module:
    """What `program.get_main_module` gives. A call that raises `Error` adds nothing."""

    def __init__(self) -> None:
        self._graph = Graph()
        self._parameters: dict[str, _Shape] = {}
        self._outputs: list[instruction_ref] = []  # Until there is a return, the last instruction.
        self._has_returned = False

    def add_parameter(self, name: str, shape: _Shape) -> instruction_ref:
        self._check("add_parameter")
        if not isinstance(shape, _Shape):
            raise Error(f"add_parameter takes a name and a shape, not {shape!r}")
        lens: Sequence[int | str]
        if shape.dynamic():
            prefix = f"input{len(self._parameters)}_dim"
            lens = [size_for(each, f"{prefix}{i}") for i, each in enumerate(shape.dyn_dims())]
        else:
            lens = [] if shape.scalar() and shape.lens() in ([], [1]) else shape.lens()
        added = self._add(self._graph.input(name, dtype_of(shape.type()), lens))
        self._parameters[name] = added.shape()
        return added

    def add_literal(self, data: npt.ArrayLike) -> instruction_ref:
        """It copies the buffer."""
        self._check("add_literal")
        array = np.asarray(data)
        type_of(array.dtype)
        is_scalar = isinstance(data, argument) and data.shape == (1,) and data.strides == (0,)
        return self._add(self._graph.constant(array.reshape(()) if is_scalar else array))

    def add_instruction(
        self, op: _Op, args: Sequence[instruction_ref], mod_args: Sequence["module"] = ()
    ) -> instruction_ref:
        self._check("add_instruction", args)
        if not isinstance(op, _Op):
            raise Error(f"add_instruction takes what op returns, not {op!r}")
        try:
            if mod_args:
                raise Error("it takes no modules")
            inspect.signature(OPERATORS[op._name]).bind(self._graph, *args, **op._attributes)
            operands = [each._value for each in args]
            return self._add(apply(self._graph, op._name, operands, op._attributes), op)
        except (Error, TypeError, ValueError) as error:
            shapes = "; ".join(str(each.shape()) for each in args)
            raise Error(f"{op} of ({shapes}): {error}") from None

    def add_return(self, args: Sequence[instruction_ref]) -> instruction_ref:
        self._check("add_return", args)
        if not args:
            raise Error("a program must return at least one instruction")
        for index, each in enumerate(args):
            self._graph.output(f"main:#output_{index}", each._value)
        self._outputs, self._has_returned = list(args), True
        return args[0]

    def _add(self, value: GraphValue, operator: _Op | None = None) -> instruction_ref:
        added = instruction_ref(self._graph, value, operator)
        # Without a return, the last instruction is the result. Literals and parameters go first.
        if operator is not None or not self._outputs:
            self._outputs = [added]
        return added

    def _check(self, function: str, args: Sequence[instruction_ref] = ()) -> None:
        if self._has_returned:
            raise Error(f"{function}: the module has returned, or was compiled, saved or quantised")
        if not isinstance(args, Sequence) or not all(
            isinstance(each, instruction_ref) and each._graph is self._graph for each in args
        ):
            raise Error(f"{function} takes a list of this module's instructions")

    def _compile(self, **options: Any) -> Model:
        if not self._has_returned:
            self.add_return(self._outputs)
        return graphkiln.compile(self._graph, **options)
