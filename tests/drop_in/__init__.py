"""Other people's packages, run unmodified on ONNX Runtime and on graphkiln."""
