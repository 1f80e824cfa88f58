from typing import Any

import numpy as np

from graphkiln._arrays import DLPACK_CUDA, dlpack_type, numpy_dtype
from graphkiln._core import Tensor, export_cuda


class CudaArray:
    """A result in a CUDA device's memory. Use it through DLPack, as in `torch.from_dlpack(y)`."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_dtype(self._tensor.dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._tensor.shape)

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CUDA, self._tensor.cuda_device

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
        # -1 asks for no ordering, and the work is on stream 1, the default one.
        other_stream = 0 if stream is None or stream in (-1, 1) else stream
        return export_cuda(self._tensor, *dlpack_type(self._tensor.dtype), other_stream)

    def __array__(self, *_: object, **__: object) -> None:
        raise TypeError("a CudaArray is in a GPU's memory; use torch.from_dlpack(it).cpu()")

    def __repr__(self) -> str:
        return f"<graphkiln.CudaArray {self.dtype}{list(self.shape)}>"
