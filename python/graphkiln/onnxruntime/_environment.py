"""What ONNX Runtime keeps for a whole process, and its features that graphkiln has no use for."""

import graphkiln
from graphkiln.onnxruntime._errors import refusal

VERSION = "1.32.0"  # Of the interface. Packages compare it to decide what they may call.


def get_version_string() -> str:
    return VERSION


def get_build_info() -> str:
    return f"graphkiln {graphkiln.__version__}, with the interface of ONNX Runtime {VERSION}"


def print_debug_info() -> None:
    print(get_build_info(), *graphkiln.devices(), sep="\n")


def has_collective_ops() -> bool:
    return False


def without_effect(*_: object, **__: object) -> None:
    """In place of a call that sets up a part of ONNX Runtime's engine, such as its log."""


def set_seed(seed: int, /) -> None:
    """It has no effect: random operators repeat only if the model gives them a seed."""


create_and_register_allocator = create_and_register_allocator_v2 = without_effect
disable_telemetry_events = enable_telemetry_events = without_effect
preload_dlls = set_global_thread_pool_sizes = without_effect
set_default_logger_callback = without_effect
set_default_logger_severity = set_default_logger_verbosity = without_effect

register_execution_provider_library = refusal("way to load ONNX Runtime's providers")
unregister_execution_provider_library = register_execution_provider_library


class OrtArenaCfg:
    __init__ = without_effect


class SparseTensor:
    __init__ = sparse_coo_from_numpy = sparse_csr_from_numpy = refusal("sparse inputs")


class LoraAdapter:
    __init__ = refusal("LoRA adapters")


class AdapterFormat:
    __init__ = read_adapter = refusal("LoRA adapters")


class ModelCompiler:
    __init__ = refusal("way to write EPContext models")
