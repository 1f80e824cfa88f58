"""graphkiln compiles a neural network to fused machine code, and runs it.

model = graphkiln.compile("model.onnx")
outputs = model.run({"images": array})
"""

from graphkiln import _core
from graphkiln._core import Error
from graphkiln._cuda import CudaArray
from graphkiln._devices import Device, devices
from graphkiln._model import Model, Port, compile, load

__all__ = ["CudaArray", "Device", "Error", "Model", "Port", "compile", "devices", "load"]
__version__: str = _core.version
