"""Times single operators beside ONNX Runtime, to find those that are much slower."""
