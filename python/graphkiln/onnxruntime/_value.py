import ctypes
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from graphkiln import CudaArray, _core
from graphkiln._arrays import Array, cuda_view, host_view, numpy_dtype
from graphkiln.onnxruntime._devices import HOST, OrtDevice, OrtMemoryInfo
from graphkiln.onnxruntime._errors import InvalidArgument, InvalidValue, refusal
from graphkiln.onnxruntime._types import (
    ElementType,
    library_type,
    to_dtype,
    type_number,
    type_text,
)


@dataclass(frozen=True)
class _HostCapsule:
    """A bare DLPack capsule, behind the protocol by which arrays offer one."""

    capsule: object

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0

    def __dlpack__(self, **_: object) -> object:
        return self.capsule


class OrtValue:
    """A tensor, or as a result also a sequence or nothing.

    One on "cuda" stays in the processor's memory, from which runs read, until its address is taken.
    """

    def __init__(self, data: Any, device: OrtDevice = HOST, owner: object = None) -> None:
        self._data = data  # An array, a CudaArray, a list of arrays, or None.
        self._device = device
        self._owner = owner  # It keeps another library's memory alive.

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        """On the processor it shares a dense array's memory; on a GPU it is a copy."""
        device = OrtDevice.make(device_type, device_id)
        keep = np.asarray if device == HOST else np.array
        return cls(keep(numpy_obj, order="C"), device)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: Array, /, onnx_element_type: int
    ) -> "OrtValue":
        """The array's bits, taken as elements of another type."""
        dtype = to_dtype(onnx_element_type)
        if dtype.itemsize != data.itemsize or dtype.name.endswith(("int4", "int2", "e2m1fn")):
            raise InvalidArgument(f"{data.dtype} cannot hold {dtype}, one element in each")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> "OrtValue":
        if memory_info is not None:
            device_type, device_id = memory_info.name.lower(), memory_info.device_id
        return cls(np.zeros(shape, to_dtype(element_type)), OrtDevice.make(device_type, device_id))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        """It shares the memory, which must be dense."""
        if type(data).__name__ == "PyCapsule":
            data = _HostCapsule(data)
        try:
            if on_cuda := cuda_view("the tensor", data):
                tensor, owner = on_cuda
                return cls(CudaArray(tensor), OrtDevice("cuda", tensor.cuda_device or 0), owner)
            return cls(host_view("the tensor", data)[1])
        except ValueError as error:
            raise InvalidValue(str(error)) from None

    def update_inplace(self, data: "Array | OrtValue") -> None:
        new = data._read() if isinstance(data, OrtValue) else data
        dtype, size = self._data.dtype, math.prod(self._data.shape)
        if (new.dtype, new.size) != (dtype, size):
            raise InvalidArgument(
                f"update_inplace needs {size} elements of {dtype}, not {new.size} of {new.dtype}"
            )
        self._write(new.reshape(self._data.shape))

    def numpy(self) -> Any:
        return self._data if self._device == HOST else self._read().copy()

    def data_ptr(self) -> int:
        data = self._in_place()
        return data._tensor.cuda_address if isinstance(data, CudaArray) else data.ctypes.data

    def shape(self) -> list[int]:
        return list(self._data.shape)

    def element_type(self) -> int:
        first = self._data[0] if self.is_tensor_sequence() and self._data else self._data
        return type_number(getattr(first, "dtype", None))

    def data_type(self) -> str:
        text = type_text(self.element_type())
        return f"seq({text})" if self.is_tensor_sequence() else text

    def tensor_size_in_bytes(self) -> int:
        return int(math.prod(self._data.shape) * self._data.dtype.itemsize)

    def device_name(self) -> str:
        return self._device._name

    def has_value(self) -> bool:
        return self._data is not None

    def is_tensor(self) -> bool:
        return isinstance(self._data, (np.ndarray, CudaArray))

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._data, list)

    def is_sparse_tensor(self) -> bool:
        return False

    as_sparse_tensor = ort_value_from_sparse_tensor = refusal("sparse inputs")

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        return (np.array if copy else np.asarray)(self.numpy(), dtype)

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> object:
        return self._in_place().__dlpack__(stream=stream, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._in_place().__dlpack_device__()

    def _read(self) -> Any:
        """What it holds, in the processor's memory."""
        on_gpu = isinstance(self._data, CudaArray)
        return _core.to_host(self._data._tensor) if on_gpu else self._data

    def _write(self, array: Array) -> None:
        if isinstance(self._data, CudaArray):
            _core.overwrite(self._data._tensor, array)
        else:
            self._data[...] = array

    def _in_place(self) -> Array | CudaArray:
        """The tensor, moved for good to the device on which it says that it is."""
        if not self.is_tensor():
            raise InvalidArgument("this OrtValue is no tensor")
        if self._device != HOST and isinstance(self._data, np.ndarray):
            self._data = CudaArray(_core.to_device(self._data, "cuda", self._device.device_id()))
        tensor: Array | CudaArray = self._data
        return tensor


def synchronize(values: Iterable[object]) -> None:
    """Waits for other libraries' work on the GPUs that hold any of these."""
    on_gpus = (x for x in values if isinstance(x, OrtValue) and isinstance(x._data, CudaArray))
    for number in {value._device.device_id() for value in on_gpus}:
        _core.synchronize_cuda(number)


def value_at(
    address: int, element_type: ElementType, shape: Sequence[int], device: OrtDevice
) -> OrtValue:
    """A view of memory that its owner must keep alive."""
    dtype, shape = library_type(element_type), list(shape)
    count = math.prod(shape)
    if min(shape, default=0) < 0 or (count and not address):
        raise InvalidArgument(f"no tensor of shape {shape} can be at address {address}")
    if device != HOST:
        view = _core.cuda_view(dtype, shape, address, device.device_id())
        return OrtValue(CudaArray(view), device)
    size = count * numpy_dtype(dtype).itemsize
    memory = (ctypes.c_char * size).from_address(address) if size else bytearray()
    return OrtValue(np.frombuffer(memoryview(memory), numpy_dtype(dtype)).reshape(shape))


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: None = None) -> None:
    for source, destination in zip(src, dst, strict=True):
        destination.update_inplace(source)
