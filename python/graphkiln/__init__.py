"""graphkiln compiles a neural network to fused machine code, and runs it.

model = graphkiln.compile("model.onnx")
outputs = model.run({"images": array})
"""

from graphkiln import _core
from graphkiln._core import Error
from graphkiln._cuda import CudaArray
from graphkiln._custom import Composition, HostFunction
from graphkiln._devices import Device, devices
from graphkiln._graph import Graph, GraphValue, TensorType
from graphkiln._model import Model, Port, Quantization, compile, load
from graphkiln._quantize import quantize_int8
from graphkiln._session import Session

__all__ = [
    "Composition",
    "CudaArray",
    "Device",
    "Error",
    "Graph",
    "GraphValue",
    "HostFunction",
    "Model",
    "Port",
    "Quantization",
    "Session",
    "TensorType",
    "compile",
    "devices",
    "load",
    "quantize_int8",
]
__version__: str = _core.version
