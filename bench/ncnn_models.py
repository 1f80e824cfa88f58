"""Converts a convolutional ONNX model for ncnn, with pnnx."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from bench.engines import OnnxRuntime
from bench.models import inputs_of


def find(model: Path) -> Path | None:
    """The ONNX file that ncnn's files lie beside, or None for a transformer, which pnnx garbles."""
    import onnx

    part = model.with_suffix(".ncnn") / "model.onnx"
    if expected_path(part).is_file():
        return part
    graph = onnx.load(model).graph
    if any(node.op_type == "MatMul" for node in graph.node):
        return None
    part.parent.mkdir(exist_ok=True)
    # pnnx mistranslates a detector's last Split, so ncnn is spared the decoding that follows it.
    splits = [node.input[0] for node in graph.node if node.op_type == "Split"]
    outputs = splits[-1:] or [output.name for output in graph.output]
    onnx.utils.extract_model(model, part, [x.name for x in graph.input], outputs)
    shutil.copy(model.with_suffix(".npz"), part.with_suffix(".npz"))
    pnnx = Path(sys.executable).with_name("pnnx")
    subprocess.run([pnnx, part.name, "fp16=0"], cwd=part.parent, capture_output=True, check=True)
    np.savez(expected_path(part), *OnnxRuntime().load(part, 1)(inputs_of(part)))
    return part


def expected_path(part: Path) -> Path:
    """Where ONNX Runtime's outputs for that file are."""
    return part.with_name("expected.npz")
