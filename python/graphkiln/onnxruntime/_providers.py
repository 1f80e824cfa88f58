"""From execution providers to targets and devices."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from graphkiln import Device, Error, devices

Settings = Mapping[str, Any]
Providers = Sequence[str | tuple[str, Settings]]

CPU = "CPUExecutionProvider"
# The first provider of each target is the one that is listed as available.
_GPU_TARGETS = {
    "CUDAExecutionProvider": "cuda",
    "TensorrtExecutionProvider": "cuda",
    "MIGraphXExecutionProvider": "opencl",
    "ROCMExecutionProvider": "opencl",
}
_F16_SWITCHES = ("trt_fp16_enable", "migraphx_fp16_enable")


def get_available_providers() -> list[str]:
    """Those for which this machine has a device, best first."""
    first = {target: name for name, target in reversed(_GPU_TARGETS.items())}
    found = dict.fromkeys(device.target for device in devices() if device.is_gpu)
    return [*(first[target] for target in found), CPU]


def get_device() -> str:
    return "CPU" if get_available_providers() == [CPU] else "GPU"


def find_gpu(target: str, device_id: object, asker: str) -> Device:
    gpus = [device for device in devices() if device.is_gpu and device.target == target]
    for number, gpu in enumerate(gpus):
        if str(number) == str(device_id):  # A provider's options are often text.
            return gpu
    raise Error(
        f'{asker} needs GPU {device_id} of target "{target}", but this machine has {len(gpus)}; '
        f"the available providers are {', '.join(get_available_providers())}"
    )


def choose(
    providers: Providers | None, provider_options: Sequence[Settings] | None
) -> tuple[str, Settings]:
    """The first provider that graphkiln stands in for, and its options."""
    for name, settings in _paired(providers or [], provider_options):
        if name == CPU or name in _GPU_TARGETS:
            return name, settings
        warnings.warn(f"graphkiln has no {name}, and goes on to the next provider", stacklevel=3)
    return CPU, {}


def compile_options(provider: str, settings: Settings) -> dict[str, Any]:
    if provider == CPU:
        return {}
    gpu = find_gpu(_GPU_TARGETS[provider], settings.get("device_id", 0), provider)
    is_f16 = any(str(settings.get(key)).lower() in ("1", "true") for key in _F16_SWITCHES)
    return {"target": gpu.target, "device": gpu.number, "precision": "f16" if is_f16 else "f32"}


def _paired(
    providers: Providers, provider_options: Sequence[Settings] | None
) -> list[tuple[str, Settings]]:
    if isinstance(providers, str):
        raise Error(f'providers must be a list, such as ["{providers}"]')
    if provider_options and len(provider_options) != len(providers):
        raise Error("provider_options must have a dict for each of providers")
    pairs = zip(providers, provider_options or [{}] * len(providers), strict=True)
    return [(each, settings) if isinstance(each, str) else each for each, settings in pairs]
