"""Where an OrtValue says that it is."""

import enum
from dataclasses import dataclass

from graphkiln.onnxruntime._errors import InvalidArgument
from graphkiln.onnxruntime._providers import objection

_NVIDIA_PCI_VENDOR = 0x10DE


class OrtAllocatorType(enum.IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(enum.IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str  # "Cpu" or "Cuda"
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType


@dataclass(frozen=True)
class OrtDevice:
    _name: str = "cpu"
    _number: int = 0

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        if ort_device_name == "cpu":
            return HOST
        if ort_device_name not in ("cuda", "gpu"):
            raise InvalidArgument(f'there is no device type "{ort_device_name}"; use cpu or cuda')
        if reason := objection("cuda", device_id):
            raise InvalidArgument(f'device type "cuda" {reason}')
        return OrtDevice("cuda", device_id)

    def device_id(self) -> int:
        return self._number

    def device_type(self) -> int:
        """0 for the processor, and 1 for a GPU."""
        return int(self != HOST)

    def device_vendor_id(self) -> int:
        return 0 if self == HOST else _NVIDIA_PCI_VENDOR

    def device_mem_type(self) -> OrtMemType:
        return OrtMemType.DEFAULT


HOST = OrtDevice()
HOST_MEMORY = OrtMemoryInfo("Cpu", OrtAllocatorType.ORT_DEVICE_ALLOCATOR, 0, OrtMemType.DEFAULT)
