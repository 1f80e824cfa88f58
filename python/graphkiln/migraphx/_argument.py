from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from graphkiln import Error
from graphkiln.migraphx._shape import dtype_of, shape, type_of

_Shape = shape  # An array's attribute hides that name.


class argument(np.ndarray[Any, np.dtype[Any]]):
    """A tensor over the memory of `data`. It is a numpy array, so that it is a buffer too."""

    def __new__(cls, data: npt.ArrayLike) -> "argument":
        array = np.asarray(data)
        # MIGraphX's scalar has one axis, with a stride of 0.
        return (array if array.ndim else array[None]).view(cls)

    def get_shape(self) -> _Shape:
        return shape(type_of(self.dtype), self.shape, [n // self.itemsize for n in self.strides])

    def data_ptr(self) -> int:
        return self.ctypes.data

    def tolist(self) -> Any:
        """The elements in row-major order, as one flat list."""
        return np.asarray(self).ravel().tolist()

    def __eq__(self, other: object) -> Any:
        if not isinstance(other, argument):
            return np.asarray(self) == other
        return self.get_shape() == other.get_shape() and np.array_equal(self, other)

    def __ne__(self, other: object) -> Any:
        return not self == other if isinstance(other, argument) else np.asarray(self) != other

    def __repr__(self) -> str:
        return ", ".join(map(str, self.tolist()))

    __str__ = __repr__


def generate_argument(s: shape, seed: int = 0) -> argument:
    """Random elements: floats from -1 to 1, and small integers."""
    random, count = np.random.default_rng(seed), s.bytes() // s.type_size()
    match dtype_of(s.type()).kind:
        case "b":
            return _laid_out(s, random.integers(0, 2, count))
        case "i" | "u":
            return _laid_out(s, random.integers(0, 16, count))
        case _:
            return _laid_out(s, random.uniform(-1, 1, count))


def fill_argument(s: shape, value: float) -> argument:
    return _laid_out(s, np.full(s.bytes() // s.type_size(), value))


def create_argument(s: shape, values: Sequence[float]) -> argument:
    """`values` are in row-major order."""
    if len(values) != s.elements():
        raise Error(f"{len(values)} values do not fill the shape {s}")
    made = fill_argument(s, 0)
    made[...] = np.reshape(values, s.lens())
    return made


def _laid_out(s: shape, values: npt.NDArray[Any]) -> argument:
    memory = values.astype(dtype_of(s.type()))
    strides = [stride * memory.itemsize for stride in s.strides()]
    return argument(np.ndarray(s.lens(), memory.dtype, memory, strides=strides))
