from typing import Any

from graphkiln._arrays import DLPACK_CUDA, DeviceArray, dlpack_type
from graphkiln._core import export_cuda


def stream_handle(stream: Any) -> int:
    """The cudaStream_t of any library's stream. As in DLPack, the default stream is 1."""
    if hasattr(stream, "cuda_stream"):
        handle = stream.cuda_stream
    elif hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    else:
        handle = stream
    if type(handle) is not int or not 0 <= handle < 1 << 64:
        raise ValueError(f"stream must be a CUDA stream or its handle, not {stream!r}")
    return handle or 1


class CudaArray(DeviceArray):
    """A result in a CUDA device's memory. Use it through DLPack, as in `torch.from_dlpack(y)`."""

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CUDA, self._tensor.cuda_device or 0

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        del max_version  # Every consumer takes the capsule that has no version.
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a CudaArray cannot be copied; take it as it is, and copy that")
        # -1 asks for no ordering, for which that of the default stream will do.
        handle = 0 if stream is None or stream == -1 else stream
        return export_cuda(self._tensor, *dlpack_type(self._tensor.dtype), handle)

    def __array__(self, *_: object, **__: object) -> None:
        raise TypeError("a CudaArray is in a GPU's memory; use torch.from_dlpack(it).cpu()")

    def __repr__(self) -> str:
        return f"<graphkiln.CudaArray {self.dtype}{list(self.shape)}>"
