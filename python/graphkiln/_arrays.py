"""Between numpy's arrays and the dense buffers that the library reads and writes."""

from functools import cache
from typing import Any

import numpy as np
import numpy.typing as npt

from graphkiln._core import DType, Error

Array = npt.NDArray[Any]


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


def dense_input(name: str, value: object) -> tuple[bytes, DType, Array]:
    """An input as the library takes it. Only one that is laid out otherwise is copied."""
    if not isinstance(name, str):
        raise ValueError(f"the name of an input must be a str, not {name!r}")
    # Lists and None stand for sequences and optionals, so they are never read as arrays.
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
    return name.encode(errors="replace"), dtype, array
