"""The modules in which ONNX Runtime defines its names, and from which packages import them.

Under the name `onnxruntime` they are loaded a second time, so they define nothing themselves.
"""

from graphkiln.onnxruntime.capi import (
    _pybind_state,
    onnxruntime_inference_collection,
    onnxruntime_pybind11_state,
)

__all__ = ["_pybind_state", "onnxruntime_inference_collection", "onnxruntime_pybind11_state"]
