import enum
import math
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphkiln import Error
from graphkiln._arrays import numpy_dtype
from graphkiln._core import DType


class type_t(enum.IntEnum):
    bool_type = 0
    half_type = 1
    float_type = 2
    double_type = 3
    uint8_type = 4
    int8_type = 5
    uint16_type = 6
    int16_type = 7
    int32_type = 8
    int64_type = 9
    uint32_type = 10
    uint64_type = 11
    fp8e4m3fnuz_type = 12
    fp8e4m3fn_type = 13
    fp8e5m2_type = 14
    bf16_type = 15
    fp8e5m2fnuz_type = 16


def _numpy_name(type: type_t) -> str:
    name = type.name.removesuffix("_type").replace("fp8", "float8_")
    others = {"half": "float16", "float": "float32", "double": "float64", "bf16": "bfloat16"}
    return others.get(name, name)


_BY_NUMPY_NAME = {_numpy_name(type): type for type in type_t}


def type_of(dtype: np.dtype[Any] | None) -> type_t:
    if dtype is None or dtype.name not in _BY_NUMPY_NAME:
        raise Error(f"MIGraphX's interface has no element type {dtype}; use graphkiln.compile")
    return _BY_NUMPY_NAME[dtype.name]


def dtype_of(type: type_t) -> np.dtype[Any]:
    return numpy_dtype(DType[_numpy_name(type)])


def _parse_type(name: str) -> type_t:
    """It takes "int8_type", and C++'s name too: "int8_t"."""
    member = name.removesuffix("_type").removesuffix("_t") + "_type"
    if member not in type_t.__members__:
        raise Error(f'there is no element type "{name}"; use {", ".join(type_t.__members__)}')
    return type_t[member]


@dataclass
class dynamic_dimension:
    min: int = 0
    max: int = 0
    optimals: set[int] = field(default_factory=set)

    def is_fixed(self) -> bool:
        return self.min == self.max


# The class below hides those names.
_Type = type_t
_Range = dynamic_dimension


class shape:
    """An element type, and either sizes with strides in elements or a range for each size."""

    type_t = _Type
    dynamic_dimension = _Range

    def __init__(
        self,
        type: str | _Type = "float",
        lens: Sequence[int] = (1,),
        strides: Sequence[int] | None = None,
        dyn_dims: Sequence[_Range] = (),
    ) -> None:
        if strides is not None and len(strides) != len(lens):
            raise Error(f"strides {list(strides)} do not fit lens {list(lens)}")
        self._type = _parse_type(type) if isinstance(type, str) else _Type(type)
        self._lens = list(lens)
        self._strides = _row_major(lens) if strides is None else list(strides)
        self._dyn_dims = list(dyn_dims)

    def type(self) -> _Type:
        return self._type

    def type_string(self) -> str:
        return self._type.name

    def type_size(self) -> int:
        return dtype_of(self._type).itemsize

    def dynamic(self) -> bool:
        return bool(self._dyn_dims)

    def dyn_dims(self) -> list[_Range]:
        return list(self._dyn_dims)

    def ndim(self) -> int:
        return len(self._dyn_dims or self._lens)

    def lens(self) -> list[int]:
        return self._if_static(self._lens)

    def strides(self) -> list[int]:
        return self._if_static(self._strides)

    def elements(self) -> int:
        return math.prod(self.lens())

    def bytes(self) -> int:
        return self._span() * self.type_size()

    def packed(self) -> bool:
        return not self.dynamic() and self._span() == self.elements()

    def transposed(self) -> bool:
        steps = [stride for stride in self._strides if stride != 0]
        return not self.dynamic() and steps != sorted(steps, reverse=True)

    def broadcasted(self) -> bool:
        return not self.dynamic() and 0 in self._strides

    def scalar(self) -> bool:
        return not self.dynamic() and not any(self._strides)

    def standard(self) -> bool:
        axes = zip(self._lens, self._strides, _row_major(self._lens), strict=True)
        return not self.dynamic() and all(size == 1 or a == b for size, a, b in axes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, shape) and vars(self) == vars(other)

    def __repr__(self) -> str:
        if self.dynamic():
            ranges = [f"[ {each.min}, {each.max} ]" for each in self._dyn_dims]
            return f"{self.type_string()}, {_braced(ranges)}"
        return f"{self.type_string()}, {_braced(self._lens)}, {_braced(self._strides)}"

    def _span(self) -> int:
        """How many elements its memory holds."""
        reach = sum((size - 1) * step for size, step in zip(self._lens, self._strides, strict=True))
        return reach + 1 if self.elements() else 0

    def _if_static(self, numbers: list[int]) -> list[int]:
        if self.dynamic():
            raise Error(f"the shape {self} is dynamic; use dyn_dims()")
        return list(numbers)


def shape_from(dtype: np.dtype[Any] | None, sizes: Sequence[int | str]) -> shape:
    if not sizes:
        return shape(type_of(dtype), [1], [0])
    ranges = [_range_of(size) for size in sizes]
    if all(each.is_fixed() for each in ranges):
        return shape(type_of(dtype), [each.min for each in ranges])
    return shape(type_of(dtype), dyn_dims=ranges)


def size_for(allowed: dynamic_dimension, name: str) -> int | str:
    """A range is spelled in the name of its size, and is thereby saved with the model."""
    return allowed.min if allowed.is_fixed() else f"{name}_from_{allowed.min}_to_{allowed.max}"


def _range_of(size: int | str) -> dynamic_dimension:
    if isinstance(size, int):
        return dynamic_dimension(size, size)
    spelled = re.fullmatch(r"\w+_from_(\d+)_to_(\d+)", size)
    low, high = map(int, spelled.groups()) if spelled else (0, sys.maxsize)
    return dynamic_dimension(low, high)


def _row_major(lens: Sequence[int]) -> list[int]:
    return [math.prod(lens[axis + 1 :]) for axis in range(len(lens))]


def _braced(items: Sequence[object]) -> str:
    return "{" + ", ".join(map(str, items)) + "}"
