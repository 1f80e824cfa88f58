"""From execution providers to targets and devices."""

import enum
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from graphkiln._core import provider_gpus, refusal_of
from graphkiln.onnxruntime._errors import EPFail

Settings = Mapping[str, Any]
Providers = Sequence[str | tuple[str, Settings]]

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
_LISTED = {CUDA: "cuda", "MIGraphXExecutionProvider": "opencl", "ROCMExecutionProvider": "opencl"}
# This one is taken, but not listed: packages would look for TensorRT.
_GPU_TARGETS = {"TensorrtExecutionProvider": "cuda"} | _LISTED
_NEEDS = {
    "cuda": "an NVIDIA GPU, its driver, and NVRTC from graphkiln[cuda]",
    "opencl": "an AMD GPU with an OpenCL driver",
}
_F16_SWITCHES = ("trt_fp16_enable", "migraphx_fp16_enable")


class OrtHardwareDeviceType(enum.IntEnum):
    CPU = 0
    GPU = 1
    NPU = 2


@dataclass(frozen=True)
class OrtHardwareDevice:
    type: OrtHardwareDeviceType
    device_id: int
    vendor: str = ""
    vendor_id: int = 0
    metadata: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class OrtEpDevice:
    ep_name: str
    device: OrtHardwareDevice
    ep_vendor: str = "graphkiln"
    ep_metadata: dict[str, str] = field(default_factory=dict)
    ep_options: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Choice:
    provider: str
    settings: Settings
    compile_options: dict[str, Any]

    def reported(self) -> dict[str, dict[str, str]]:
        """As `get_provider_options` gives it."""
        settings = {key: str(value) for key, value in self.settings.items()}
        return {self.provider: {"device_id": "0"} | settings, CPU: {}}


def get_all_providers() -> list[str]:
    """All that graphkiln stands in for."""
    return [*_GPU_TARGETS, CPU]


def get_available_providers() -> list[str]:
    """Those that this process can use, best first."""
    usable = {target for target in _NEEDS if next(_usable_ids(target), None) is not None}
    return [*(name for name, target in _LISTED.items() if target in usable), CPU]


def get_ep_devices() -> list[OrtEpDevice]:
    ids = {target: list(_usable_ids(target)) for target in _NEEDS}
    gpus = [
        OrtEpDevice(name, OrtHardwareDevice(OrtHardwareDeviceType.GPU, device_id))
        for name, target in _LISTED.items()
        for device_id in ids[target]
    ]
    return [*gpus, OrtEpDevice(CPU, OrtHardwareDevice(OrtHardwareDeviceType.CPU, 0))]


def get_device() -> str:
    return "CPU" if get_available_providers() == [CPU] else "GPU"


def gpu_numbers(target: str) -> list[int]:
    """graphkiln's number for each `device_id`. A GPU that is refused keeps its place."""
    return [number for its_target, number in provider_gpus() if its_target == target]


def objection(target: str, device_id: object) -> str:
    """Why that GPU cannot be used, to follow the name of what needs it, or else nothing."""
    # A provider's options are often text.
    gpus = {str(place): number for place, number in enumerate(gpu_numbers(target))}
    if str(device_id) not in gpus:
        return f"needs GPU {device_id}, but this machine has {len(gpus)}"
    refusal = refusal_of(target, gpus[str(device_id)])
    return refusal and f"needs GPU {device_id}, which is refused: {refusal}"


def _usable_ids(target: str) -> Iterator[int]:
    """Lazily, since each may cost a self-test."""
    return (i for i, number in enumerate(gpu_numbers(target)) if not refusal_of(target, number))


def choose(providers: Providers | None, provider_options: Sequence[Settings] | None) -> Choice:
    """The first provider that can be used. One warning names all that come before it."""
    reasons: list[str] = []
    for name, settings in _paired(providers or [CPU], provider_options):
        try:
            choice = Choice(name, settings, _compile_options(name, settings))
        except EPFail as error:
            reasons.append(str(error))
            continue
        if reasons:
            warnings.warn(f"{'; '.join(reasons)}; graphkiln uses {name}", stacklevel=4)
        return choice
    available = ", ".join(get_available_providers())
    raise EPFail(f"{'; '.join(reasons)}; the available providers are {available}")


def _compile_options(provider: str, settings: Settings) -> dict[str, Any]:
    if provider == CPU:
        return {}
    if provider not in _GPU_TARGETS:
        raise EPFail(f"graphkiln has no {provider}")
    target = _GPU_TARGETS[provider]
    if not (numbers := gpu_numbers(target)):
        raise EPFail(f"{provider} needs {_NEEDS[target]}")
    device_id = settings.get("device_id", 0)
    if reason := objection(target, device_id):
        raise EPFail(f"{provider} {reason}")
    number = numbers[int(device_id)]
    is_f16 = any(str(settings.get(key)).lower() in ("1", "true") for key in _F16_SWITCHES)
    return {"target": target, "device": number, "precision": "f16" if is_f16 else "f32"}


def _paired(
    providers: Providers, provider_options: Sequence[Settings] | None
) -> list[tuple[str, Settings]]:
    """ONNX Runtime runs on in spite of malformed arguments, and so programs have them."""
    if isinstance(providers, str):
        providers = [providers]
    if provider_options and (
        isinstance(provider_options, Mapping) or len(provider_options) != len(providers)
    ):
        warnings.warn(
            "provider_options is ignored: it must list a dict for each provider", stacklevel=5
        )
        provider_options = None
    pairs = zip(providers, provider_options or [{}] * len(providers), strict=True)
    return [(each, settings) if isinstance(each, str) else each for each, settings in pairs]
