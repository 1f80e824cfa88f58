"""ONNX Runtime's interface for inference, over graphkiln.

import graphkiln.onnxruntime as ort
outputs = ort.InferenceSession("model.onnx").run(None, {"images": array})

After `ort.install()`, `import onnxruntime` gives this module.
"""

from graphkiln.onnxruntime import _environment, _install
from graphkiln.onnxruntime._binding import IOBinding
from graphkiln.onnxruntime._description import ModelMetadata, NodeArg
from graphkiln.onnxruntime._devices import OrtAllocatorType, OrtDevice, OrtMemoryInfo, OrtMemType
from graphkiln.onnxruntime._environment import (
    AdapterFormat,
    LoraAdapter,
    ModelCompiler,
    OrtArenaCfg,
    SparseTensor,
    create_and_register_allocator,
    create_and_register_allocator_v2,
    disable_telemetry_events,
    enable_telemetry_events,
    get_build_info,
    get_version_string,
    has_collective_ops,
    preload_dlls,
    print_debug_info,
    register_execution_provider_library,
    set_default_logger_callback,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
    set_seed,
    unregister_execution_provider_library,
)
from graphkiln.onnxruntime._install import install
from graphkiln.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtExecutionProviderDevicePolicy,
    RunOptions,
    SessionOptions,
)
from graphkiln.onnxruntime._providers import (
    OrtEpDevice,
    OrtHardwareDevice,
    OrtHardwareDeviceType,
    get_all_providers,
    get_available_providers,
    get_device,
    get_ep_devices,
)
from graphkiln.onnxruntime._session import InferenceSession
from graphkiln.onnxruntime._value import OrtValue, copy_tensors

__all__ = [
    "AdapterFormat",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "LoraAdapter",
    "ModelCompiler",
    "ModelMetadata",
    "NodeArg",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtDevice",
    "OrtEpDevice",
    "OrtExecutionProviderDevicePolicy",
    "OrtHardwareDevice",
    "OrtHardwareDeviceType",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtValue",
    "RunOptions",
    "SessionIOBinding",
    "SessionOptions",
    "SparseTensor",
    "copy_tensors",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_ep_devices",
    "get_version_string",
    "has_collective_ops",
    "install",
    "preload_dlls",
    "print_debug_info",
    "register_execution_provider_library",
    "set_default_logger_callback",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
    "unregister_execution_provider_library",
]
__version__ = version = _environment.VERSION
package_name = "onnxruntime"
cuda_version = ""
SessionIOBinding = IOBinding

# Submodules that this package lacks are tools, such as `quantization`, and come from the real one.
__path__.extend(_install.real_folders())
__getattr__ = _install.tool_module

from graphkiln.onnxruntime import capi as capi  # noqa: E402 (it repeats the names above)
