from graphkiln.onnxruntime import *  # noqa: F403
from graphkiln.onnxruntime import InferenceSession

Session = InferenceSession
