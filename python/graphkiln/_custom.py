"""Operators that a program supplies, for `compile` and `load`.

Their callbacks get the node's inputs by position and its attributes by name. They may be called
many times, from any thread that uses the model. What they raise becomes an `Error` that names the
node.
"""

import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from graphkiln import _core
from graphkiln._arrays import library_dtype, numpy_dtype
from graphkiln._core import Error
from graphkiln._graph import Graph, GraphValue, TensorType, to_sizes, to_tensor

_Type = tuple[_core.DType, Sequence[int | str]]


@dataclass(frozen=True)
class Composition:
    """An operator that is defined by others, and so fuses as they do.

    `build(graph, *inputs, **attributes)` gives a value of `graph`, or a tuple of them.
    """

    domain: str
    name: str
    build: Callable[..., object]

    def _to_core(self) -> _core.CustomOp:
        return _core.CustomOp.composition(self.domain, self.name, _weakly(self._compose))

    def _compose(
        self, inner: _core.Graph, inputs: list[_core.GraphValue], attributes: dict[str, Any]
    ) -> list[_core.GraphValue]:
        graph = Graph._around(inner)
        results = self.build(graph, *(GraphValue(x) if x else None for x in inputs), **attributes)
        return [graph._operand(result) for result in _listed(results)]


@dataclass(frozen=True)
class HostFunction:
    """An operator that runs on the host, as a step of its own.

    `function(*arrays, **attributes)` gives an array, or a tuple of them.

    `types(*inputs, **attributes)` gets a `TensorType` for each input. It gives the result's
    `(dtype, shape)`, or a list of those. A size is a number, or a size of an input. None, or any
    other name, is one that the function decides. By default, there is one result like input 0.
    """

    domain: str
    name: str
    function: Callable[..., object]
    types: Callable[..., Any] | None = None

    def _to_core(self) -> _core.CustomOp:
        callbacks = _weakly(self._types), _weakly(self._run)
        return _core.CustomOp.host_function(self.domain, self.name, *callbacks)

    def _types(self, inputs: list[_Type], attributes: dict[str, Any]) -> list[_Type]:
        if self.types is None:
            return inputs[:1]
        given = (TensorType(numpy_dtype(dtype), tuple(shape)) for dtype, shape in inputs)
        results = self.types(*given, **attributes)
        is_one = not (results and isinstance(results[0], (tuple, list)))
        return [(library_dtype(t), to_sizes(s)) for t, s in ([results] if is_one else results)]

    def _run(self, inputs: list[object], attributes: dict[str, Any]) -> list[_core.Tensor]:
        return [to_tensor("a result", x) for x in _listed(self.function(*inputs, **attributes))]


CustomOp = Composition | HostFunction


def checked(operators: Iterable[CustomOp]) -> tuple[CustomOp, ...]:
    listed = tuple(operators) if isinstance(operators, Iterable) else (operators,)
    for each in listed:
        if not (
            isinstance(each, CustomOp)
            and isinstance(each.domain, str)
            and isinstance(each.name, str)
        ):
            raise Error(
                "custom_ops must be a list of Composition and HostFunction, each with a str for "
                f"its domain and its name, not {operators!r}"
            )
    return listed


def _weakly(method: Callable[..., object]) -> Callable[..., object]:
    """A model keeps its operators alive from Python, where the collector can see a cycle."""
    reference = weakref.WeakMethod(method)

    def call(*arguments: object) -> object:
        if (alive := reference()) is None:
            raise ReferenceError("its model is gone")
        return alive(*arguments)

    return call


def _listed(results: object) -> Sequence[object]:
    return results if isinstance(results, (tuple, list)) else [results]
