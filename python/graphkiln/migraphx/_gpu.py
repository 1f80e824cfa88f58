"""Arguments in a GPU's memory, for programs that are compiled with offload_copy=False."""

import ctypes
import weakref
from typing import Any, ClassVar

import numpy as np
import numpy.typing as npt

from graphkiln import Error, Model, _core
from graphkiln._arrays import Array, DeviceArray, library_dtype
from graphkiln.migraphx._argument import argument, fill_argument
from graphkiln.migraphx._shape import dtype_of, shape, shape_from

_NO_STREAM = "an OpenCL device has no streams or addresses that other libraries could share"


class _Current:
    """As HIP has a current device. It is that of the last program that takes such arguments."""

    target = "gpu"
    models: ClassVar[weakref.WeakSet[Model]] = weakref.WeakSet()


class gpu_argument(DeviceArray):
    """A tensor on a GPU. `from_gpu` reads it."""

    def get_shape(self) -> shape:
        return shape_from(self.dtype, self.shape)

    def data_ptr(self) -> int:
        if self._tensor.cuda_device is None:
            raise Error(_NO_STREAM)
        return self._tensor.cuda_address

    def __array__(self, *_: object, **__: object) -> None:
        raise Error("this argument is on a GPU; use from_gpu")


class pointer_argument:
    """Memory that its owner keeps alive. It is on the GPU for a program that takes it there."""

    def __init__(self, s: shape, address: int) -> None:
        self._shape, self._address = s, address

    def get_shape(self) -> shape:
        return self._shape

    def data_ptr(self) -> int:
        return self._address

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        s = self._shape
        memory = memoryview((ctypes.c_char * s.bytes()).from_address(self._address))
        strides = [stride * s.type_size() for stride in s.strides()]
        array: Array = np.ndarray(s.lens(), dtype_of(s.type()), memory, strides=strides)
        return np.array(array, dtype) if copy else np.asarray(array, dtype)


def argument_from_pointer(shape: shape, address: int) -> pointer_argument:
    if address <= 0 and shape.elements() > 0:
        raise Error(f"no argument can be at address {address}")
    return pointer_argument(shape, address)


def to_gpu(arg: npt.ArrayLike, host: bool = False) -> gpu_argument:
    if host:
        raise Error("host=True is not supported; an argument is on the host or on the GPU")
    return gpu_argument(_core.to_device(np.asarray(arg), _Current.target, None))


def allocate_gpu(s: shape, host: bool = False) -> gpu_argument:
    return to_gpu(fill_argument(s, 0), host)


def from_gpu(arg: Any) -> argument:
    """A copy on the host, once all work on the GPU is done."""
    if not isinstance(arg, (gpu_argument, pointer_argument)):
        return argument(arg)
    tensor = on_gpu("the argument", arg, _Current.target)._tensor
    gpu_sync()  # Nothing tells which runs have written it through its address.
    return argument(_core.to_host(tensor))


def gpu_sync() -> None:
    """Wait for all programs, and on CUDA for other libraries too."""
    for model in list(_Current.models):
        model.synchronize()
    if (number := _core.cuda_device_of(_Current.target)) is not None:
        _core.synchronize_cuda(number)


def make_current(model: Model, target: str) -> None:
    _Current.target = target
    _Current.models.add(model)


def stream_for(target: str, stream: int | None) -> int | None:
    """As `Model.run` takes it."""
    if _core.cuda_device_of(target) is not None:
        return stream or 0
    if stream:
        raise Error(f"{_NO_STREAM}; give 0")
    return None


def on_gpu(what: str, arg: object, target: str, is_scalar: bool = False) -> gpu_argument:
    if isinstance(arg, pointer_argument):
        arg = _at_address(what, arg, target)
    if not isinstance(arg, gpu_argument):
        raise Error(f"with offload_copy=False, {what} must be on the GPU; use to_gpu")
    # MIGraphX's scalar has one axis.
    return gpu_argument(_core.reshaped(arg._tensor, [])) if is_scalar and arg.shape == (1,) else arg


def _at_address(what: str, arg: pointer_argument, target: str) -> gpu_argument:
    s = arg.get_shape()
    if (number := _core.cuda_device_of(target)) is None:
        raise Error(f"{what} is an address, but {_NO_STREAM}")
    if s.elements() > 1 and not s.standard():
        raise Error(f"{what} must be dense and row-major, not {s}")
    dtype = library_dtype(dtype_of(s.type()))
    return gpu_argument(_core.cuda_view(dtype, s.lens(), arg.data_ptr(), number))
