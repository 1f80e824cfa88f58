from dataclasses import dataclass

from graphkiln import _core


@dataclass(frozen=True)
class Device:
    """A device that `compile(source, target=device.target, device=device.number)` runs on."""

    target: str
    number: int
    name: str
    memory_bytes: int
    is_gpu: bool


def devices() -> list[Device]:
    """The devices of all CUDA and OpenCL drivers that are installed, CUDA's first."""
    return [Device(*fields) for fields in _core.devices()]
