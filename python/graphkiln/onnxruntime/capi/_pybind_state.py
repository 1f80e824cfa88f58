from graphkiln.onnxruntime._install import native_tool as __getattr__  # noqa: F401
from graphkiln.onnxruntime.capi.onnxruntime_pybind11_state import *  # noqa: F403
