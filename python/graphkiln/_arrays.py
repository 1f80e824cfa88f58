"""Between numpy's arrays and the dense buffers that the library reads and writes."""

from functools import cache
from typing import Any

import numpy as np
import numpy.typing as npt

from graphkiln._core import DType, Error, Tensor

Array = npt.NDArray[Any]
Dense = tuple[DType, Array]
Lent = tuple[list[int], DType, Tensor]


@cache
def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    if dtype is not DType.bool and not hasattr(np, dtype.name):
        try:
            import ml_dtypes  # noqa: F401 (it teaches numpy the name)
        except ImportError:
            raise Error(
                f"the model takes or gives {dtype.name}, which numpy lacks; pip install ml_dtypes"
            ) from None
    return np.dtype(dtype.name)


@cache
def _library_dtype(dtype: np.dtype[Any]) -> DType | None:
    return DType.__members__.get(dtype.name)


def to_library(name: str, value: object) -> tuple[bytes, Dense | list[Dense] | None]:
    """An input as the library takes it. A list or a tuple is a sequence, never an array."""
    if not isinstance(name, str):
        raise ValueError(f"the name of an input must be a str, not {name!r}")
    encoded = name.encode(errors="replace")
    if isinstance(value, (list, tuple)):
        return encoded, [_dense(f"{name}[{index}]", item) for index, item in enumerate(value)]
    return encoded, None if value is None else _dense(name, value)


def from_library(output: Lent | list[Lent] | None) -> Array | list[Array] | None:
    if isinstance(output, list):
        return [_array(tensor) for tensor in output]
    return None if output is None else _array(output)


def _array(tensor: Lent) -> Array:
    shape, dtype, memory = tensor
    return np.ndarray(shape, numpy_dtype(dtype), memory)


def _dense(name: str, value: object) -> Dense:
    """Only an array that is laid out otherwise than the library needs is copied."""
    if value is None or isinstance(value, (list, tuple)):
        raise ValueError(f'input "{name}" must be an array, not {type(value).__name__}')
    try:
        array = np.asarray(value, order="C")
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f'input "{name}" cannot be read as an array: {error}') from error
    dtype = _library_dtype(array.dtype)
    if dtype is None:
        raise ValueError(f'input "{name}" has element type {array.dtype}, which no model takes')
    if not (array.dtype.isnative and array.flags.aligned):
        array = array.astype(array.dtype.newbyteorder("="))
    return dtype, array
