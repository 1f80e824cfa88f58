from graphkiln.onnxruntime import *  # noqa: F403
from graphkiln.onnxruntime._errors import *  # noqa: F403
from graphkiln.onnxruntime._install import native_tool as __getattr__  # noqa: F401
