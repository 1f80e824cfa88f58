"""A backend of `torch.compile`, for inference.

compiled = torch.compile(model.eval(), backend="graphkiln", options={"threads": 2})
with torch.no_grad():
    outputs = compiled(images)
"""

import torch

from graphkiln.torch._backend import backend

__all__ = ["backend"]

# An installed package is listed by its entry point, and PyTorch refuses a second registration.
if "graphkiln" not in torch.compiler.list_backends():
    torch._dynamo.register_backend(backend, name="graphkiln")
