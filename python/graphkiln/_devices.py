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
    refusal: str = ""
    """Why no model may run on it. Empty if it has passed the self-test, or is yet to be tested."""


def devices(*, check: bool = False) -> list[Device]:
    """The devices of all CUDA and OpenCL drivers that are installed, CUDA's first.

    With `check`, each takes the self-test again.
    """
    return [Device(*fields) for fields in _core.devices(check)]
