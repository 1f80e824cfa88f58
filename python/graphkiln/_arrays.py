"""From the arrays of any library to the dense ones that graphkiln reads and writes."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import numpy.typing as npt

from graphkiln._core import DType, Error, Tensor, from_strings, open_cuda, open_dlpack

Array = npt.NDArray[Any]
Dense = tuple[DType, Array]
Ready = tuple[Tensor, object]  # On a device, or of strings. The second keeps the memory alive.

_MAX_RANK = 64  # Of numpy's arrays.
_STRING_KINDS = "OSTU"  # numpy's codes for objects, bytes, and its two types of str.
# DLPack's numbers for the devices whose memory the processor can use: its own, and pinned memory.
_HOST_DEVICES = (1, 3, 11)
DLPACK_CUDA = 2
# By DLPack's type code, numpy's name for elements of a given width.
_DLPACK_TYPES = {
    0: "int{bits}",
    1: "uint{bits}",
    2: "float{bits}",
    4: "bfloat{bits}",
    6: "bool",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
}


@cache
def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    if dtype not in (DType.bool, DType.object) and not hasattr(np, dtype.name):
        try:
            import ml_dtypes  # noqa: F401 (it teaches numpy the name)
        except ImportError:
            raise Error(
                f"the model takes or gives {dtype.name}, which numpy lacks; pip install ml_dtypes"
            ) from None
    return np.dtype(dtype.name)


class DeviceArray:
    """An array that the library has made in a GPU's memory, or a view of one."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_dtype(self._tensor.dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._tensor.shape)


@cache
def _library_dtype(dtype: np.dtype[Any]) -> DType | None:
    return DType.__members__.get(dtype.name)


def library_dtype(given: npt.DTypeLike) -> DType:
    dtype = np.dtype(given)
    found = DType.object if dtype.kind in _STRING_KINDS else _library_dtype(dtype)
    if found is None:
        raise TypeError(f"no model takes elements of type {dtype}")
    return found


def find_dlpack_type(code: int, bits: int) -> DType | None:
    name = _DLPACK_TYPES.get(code, "").format(bits=bits)
    return DType.__members__.get(name) if 8 <= bits <= 64 else None


@cache
def _from_dlpack_type(code: int, bits: int) -> DType:
    if (dtype := find_dlpack_type(code, bits)) is None:
        raise BufferError(f"no model takes elements of DLPack's type {code}, of {bits} bits")
    return dtype


@cache
def dlpack_type(dtype: DType) -> tuple[int, int]:
    """DLPack's code and width for the elements."""
    for code, name in _DLPACK_TYPES.items():
        for bits in (8, 16, 32, 64):
            if name.format(bits=bits) == dtype.name:
                return code, bits
    raise BufferError(f"DLPack cannot describe {dtype.name} in whole bytes; give host arrays")


def readable(name: str, value: object, stream: int | None) -> Dense | Ready | list[Dense | Ready]:
    """An input as the library takes it. A list or a tuple is a sequence, or holds strings."""
    if isinstance(value, (list, tuple)):
        if _starts_with_string(value):
            with _blaming(f'input "{name}"'):
                return _strings(np.array(value, object))
        return [
            _dense(f'input "{name}[{index}]"', item, stream) for index, item in enumerate(value)
        ]
    return _dense(f'input "{name}"', value, stream)


def keys_and_values(name: str, entries: dict[Any, Any]) -> tuple[Dense | Ready, Dense | Ready]:
    what = f'input "{name}"'
    has_strings = any(isinstance(key, (str, bytes)) for key in entries)
    with _blaming(what):
        if has_strings:
            keys = np.array(list(entries), object)
        else:
            keys = np.array([operator.index(key) for key in entries], np.int64)
        values = np.array(list(entries.values()))
    if values.ndim != 1 or values.dtype.kind in _STRING_KINDS:
        raise ValueError(f"{what} must have a number for each key")
    return _dense(what, keys), _dense(what, values)


def zipped(keys: Array, values: Array) -> dict[Any, Any] | list[dict[Any, Any]]:
    """A dict, or one for each row of a matrix."""
    labels = keys.tolist()
    maps = [dict(zip(labels, row, strict=False)) for row in np.atleast_2d(values).tolist()]
    return maps if values.ndim == 2 else maps[0]


def object_array(strings: list[str], shape: list[int]) -> Array:
    return np.array(strings, object).reshape(shape)


def writable(name: str, value: object, stream: int | None) -> Dense | Ready:
    """An output's buffer as the library takes it. A copy would not do, so none is made."""
    what = f'the buffer for output "{name}"'
    if on_device := _device_view(what, value, stream):
        return on_device
    dtype, array = host_view(what, value)
    if not array.flags.writeable:
        raise ValueError(f"{what} is read-only")
    return dtype, array


def host_view(what: str, value: object) -> Dense:
    array = _untyped(what, value, in_place=True)
    dtype = _element_type(what, array)
    if not _is_dense(array):
        raise ValueError(f"{what} must be C-contiguous, aligned and in native byte order")
    return dtype, array


def cuda_view(what: str, value: Any, stream: int | None = None) -> Ready | None:
    """None unless it is on a CUDA device."""
    with _blaming(what):
        if hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == DLPACK_CUDA:
            # The producer makes the stream wait until the array is ready. The default one is 1.
            return open_cuda(value.__dlpack__(stream=stream or 1), _from_dlpack_type)
    return None


def _device_view(what: str, value: object, stream: int | None) -> Ready | None:
    if isinstance(value, DeviceArray):
        return value._tensor, value
    return cuda_view(what, value, stream)


def _dense(what: str, value: Any, stream: int | None = None) -> Dense | Ready:
    """Only an array that is laid out otherwise than the library needs is copied."""
    if on_device := _device_view(what, value, stream):
        return on_device
    array = _untyped(what, value, in_place=False)
    if array.dtype.kind in _STRING_KINDS:
        with _blaming(what):
            return _strings(array)
    dtype = _element_type(what, array)
    return dtype, array if _is_dense(array) else array.astype(numpy_dtype(dtype), order="C")


def _starts_with_string(value: object) -> bool:
    for _ in range(_MAX_RANK):
        if isinstance(value, (list, tuple)) and value:
            value = value[0]
    return isinstance(value, (str, bytes))


def _strings(array: Array) -> Ready:
    return from_strings(array.shape, [_encoded(item) for item in array.ravel().tolist()]), None


def _encoded(item: object) -> bytes:
    if isinstance(item, str):
        return item.encode(errors="surrogateescape")
    if isinstance(item, bytes):
        return item
    raise TypeError(f"objects must be str or bytes, not {type(item).__name__}")


@contextmanager
def _blaming(what: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, OverflowError, RuntimeError, BufferError) as error:
        raise ValueError(f"{what} cannot be used as an array: {error}") from error


def _is_dense(array: Array) -> bool:
    return array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative


def _untyped(what: str, value: object, in_place: bool) -> Array:
    if value is None or isinstance(value, (list, tuple)):
        raise ValueError(f"{what} must be an array, not {type(value).__name__}")
    with _blaming(what):
        return _as_array(value, in_place)


def _element_type(what: str, array: Array) -> DType:
    if array.dtype.kind in _STRING_KINDS:
        raise ValueError(f"{what} must hold numbers, not strings or objects")
    dtype = _library_dtype(array.dtype)
    if dtype is None:
        raise ValueError(f"{what} has element type {array.dtype}, which no model takes")
    return dtype


def _as_array(value: Any, in_place: bool) -> Array:
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if hasattr(value, "__dlpack__"):
        return _from_dlpack(value)
    # Left to itself, numpy takes bytes for text, and may copy what is not a buffer.
    return np.asarray(memoryview(value) if in_place or isinstance(value, bytes) else value)


def _from_dlpack(value: Any) -> Array:
    if value.__dlpack_device__()[0] not in _HOST_DEVICES:
        raise BufferError("it is in a device's memory; copy it to the processor's")
    try:
        capsule = value.__dlpack__(max_version=(1, 1))
    except TypeError:  # It predates DLPack 1.0.
        capsule = value.__dlpack__()
    code, bits, array = open_dlpack(capsule)
    dtype = _from_dlpack_type(code, bits)
    if array is None:
        raise BufferError("no model takes elements that are vectors")
    return array.view(numpy_dtype(dtype))
