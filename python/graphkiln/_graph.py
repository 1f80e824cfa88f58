"""Models that a program builds, an operator at a time."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, overload

import numpy as np
import numpy.typing as npt

from graphkiln import _core
from graphkiln._arrays import library_dtype, numpy_dtype
from graphkiln._core import Error

Shape = Sequence[int | str | None]
LABEL = "<graph>"


class TensorType(NamedTuple):
    """A size that varies is a name, or an expression over names."""

    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]


class GraphValue:
    """An input, a constant or a result in a `Graph`.

    Its `dtype` and `shape` are None for what is no tensor, and where only compiling can tell.
    """

    def __init__(self, value: _core.GraphValue) -> None:
        self._value = value
        known = value.type()
        self.dtype: np.dtype[Any] | None = numpy_dtype(known[0]) if known else None
        self.shape: tuple[int | str, ...] | None = known[1] if known else None

    def __repr__(self) -> str:
        return f"<graphkiln.GraphValue {self.dtype} {self.shape}>"


class Graph:
    """An ONNX model in memory, for `compile`. One thread at a time.

    A mistake that can be known at a call makes that call raise `Error`, and leaves the graph as it
    was.

    Args:
        opset: The version of ONNX's operators, or those of several domains by name, with "" for
            ONNX's own. By default, the newest.
    """

    def __init__(self, opset: int | Mapping[str, int] | None = None) -> None:
        with _expecting("opset must be a number, or a dict of numbers by domain"):
            self._graph = _core.Graph({"": opset} if isinstance(opset, int) else {**(opset or {})})

    @classmethod
    def _around(cls, graph: _core.Graph) -> "Graph":
        made = cls.__new__(cls)
        made._graph = graph
        return made

    def input(self, name: str, dtype: npt.DTypeLike, shape: Shape | None) -> GraphValue:
        """A size that varies is a name, or None. Without a shape, even the rank may vary."""
        with _expecting("an input takes a name, an element type, and a shape of ints and names"):
            sizes = None if shape is None else to_sizes(shape)
            return GraphValue(self._graph.input(name, library_dtype(dtype), sizes))

    def constant(self, array: object) -> GraphValue:
        """It copies the array."""
        return GraphValue(self._graph.constant(to_tensor("a constant", array)))

    @overload
    def op(
        self, type: str, /, *inputs: object, outputs: int, **attributes: Any
    ) -> tuple[GraphValue, ...]: ...

    @overload
    def op(self, type: str, /, *inputs: object, **attributes: Any) -> GraphValue: ...

    def op(
        self,
        type: str,
        /,
        *inputs: object,
        outputs: int | None = None,
        domain: str = "",
        name: str = "",
        **attributes: Any,
    ) -> GraphValue | tuple[GraphValue, ...]:
        """Add an operator, and give its result or, with `outputs`, a tuple of so many.

        An input is a value of this graph, a numpy value for a constant, or None to leave it out.
        An attribute is a number, a str, a list of either, an array, an element type or a subgraph.
        """
        operands = [self._operand(each) for each in inputs]
        named = {key: _attribute(key, x) for key, x in attributes.items() if x is not None}
        with _expecting("an operator's type, domain and name must be str, and outputs a count"):
            count = 1 if outputs is None else outputs
            results = self._graph.add(type, operands, named, count, domain, name)
        return GraphValue(results[0]) if outputs is None else tuple(map(GraphValue, results))

    def output(self, name: str, value: object) -> None:
        with _expecting("the name of an output must be a str"):
            self._graph.output(name, self._operand(value))

    def subgraph(self) -> "Graph":
        """A branch or a loop's body, for an attribute. It may use this graph's values."""
        return Graph._around(self._graph.subgraph())

    def to_bytes(self) -> bytes:
        """An ONNX file."""
        return self._graph.to_bytes()

    def _operand(self, given: object) -> _core.GraphValue:
        if given is None:
            return _core.GraphValue()
        return (given if isinstance(given, GraphValue) else self.constant(given))._value


def to_sizes(shape: Shape) -> list[int | str]:
    if isinstance(shape, str):
        raise TypeError("a shape is a sequence")
    return ["" if size is None else size for size in shape]


def to_tensor(what: str, array: object) -> _core.Tensor:
    # Python's own numbers and lists have no element type.
    if not any(hasattr(array, way) for way in ("__array__", "__dlpack__")):
        raise Error(
            f"{what} must be a numpy value, such as np.float32(0), not {type(array).__name__}"
        )
    try:
        return _core.to_tensor(what, array)
    except ValueError as error:
        raise Error(str(error)) from None


def _attribute(name: str, value: object) -> object:
    if isinstance(value, Graph):
        return value._graph
    if isinstance(value, np.ndarray):
        return to_tensor(f'attribute "{name}"', value)
    with _expecting(f'attribute "{name}" cannot be {value!r}'):
        if isinstance(value, (np.dtype, type)):
            return library_dtype(value)
        plain = np.asarray(value)
        kind = {"b": int, "i": int, "u": int, "f": float, "U": str, "S": str}.get(plain.dtype.kind)
        if kind is None or plain.ndim > 1:
            raise TypeError(name)
        return plain.astype(kind).tolist()


@contextmanager
def _expecting(what: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError):
        raise Error(f"{LABEL}: {what}") from None
