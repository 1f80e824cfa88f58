"""Element types, as numpy, ONNX's numbers and ONNX Runtime's descriptions name them."""

from typing import Any

import numpy as np
import numpy.typing as npt

from graphkiln._arrays import numpy_dtype
from graphkiln._core import DType
from graphkiln.onnxruntime._errors import InvalidArgument

ElementType = npt.DTypeLike | int

# numpy's names, by TensorProto.DataType.
_NAMES = dict(
    enumerate(
        """undefined float32 uint8 int8 uint16 int16 int32 int64 object bool float16 float64 uint32
        uint64 complex64 complex128 bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2
        float8_e5m2fnuz uint4 int4 float4_e2m1fn float8_e8m0fnu uint2 int2 float6_e2m3fn
        float6_e3m2fn""".split()  # noqa: SIM905
    )
)
_NUMBERS = {name: number for number, name in _NAMES.items()}
_SPELLINGS = {
    "object": "string",
    "float32": "float",
    "float64": "double",
    "float4_e2m1fn": "float4e2m1",
    "float8_e8m0fnu": "float8e8m0",
}


def type_number(dtype: np.dtype[Any] | None) -> int:
    return 0 if dtype is None else _NUMBERS.get(dtype.name, 0)


def element_text(number: int) -> str:
    name = _NAMES.get(number, "undefined")
    return _SPELLINGS.get(name, name.replace("_", ""))


def type_text(number: int) -> str:
    return f"tensor({element_text(number)})"


def library_type(element_type: ElementType) -> DType:
    if isinstance(element_type, int):
        name = _NAMES.get(element_type, str(element_type))
    else:
        name = np.dtype(element_type).name
    if name == "object":
        raise InvalidArgument("strings have no fixed size; give an array of them to `run`")
    if name not in DType.__members__:
        raise InvalidArgument(f"no model takes elements of type {name}")
    return DType[name]


def to_dtype(element_type: ElementType) -> np.dtype[Any]:
    return numpy_dtype(library_type(element_type))
