"""ONNX Runtime's interface for inference, over graphkiln.

import graphkiln.onnxruntime as ort
outputs = ort.InferenceSession("model.onnx").run(None, {"images": array})
"""

from graphkiln.onnxruntime._binding import IOBinding, OrtValue
from graphkiln.onnxruntime._metadata import ModelMetadata
from graphkiln.onnxruntime._options import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    set_default_logger_severity,
)
from graphkiln.onnxruntime._providers import get_available_providers, get_device
from graphkiln.onnxruntime._session import InferenceSession, NodeArg

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]
