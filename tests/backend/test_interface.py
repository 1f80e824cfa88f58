import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from onnx import helper

import graphkiln
from graphkiln import backend

X = np.float32([1, -2, 3])


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> test {graph}')


MODEL = parse("(float[3] x) => (float[3] a, float[3] n) { a = Abs(x) n = Neg(x) }")


@pytest.mark.parametrize("inputs", [X, [X], {"x": X}])
def test_outputs_by_position_and_name(inputs):
    outputs = backend.run_model(MODEL, inputs)
    np.testing.assert_array_equal(outputs[0], abs(X))
    np.testing.assert_array_equal(outputs["n"], -X)


def test_run_node():
    clip = helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert backend.run_node(clip, [X, np.float32(2)])[0].tolist() == [1, -2, 2]
    old = helper.make_node("Clip", ["x"], ["y"], min=0.0)
    assert backend.run_node(old, [X], opset_version=6)[0].tolist() == [1, 0, 3]
    assert backend.run_node(helper.make_node("SequenceLength", ["s"], ["n"]), [[X, X]])[0] == 2


def test_what_is_supported():
    assert backend.is_compatible(MODEL)
    assert not backend.is_compatible(parse("(float[3] x) => (float[3] y) { y = Mystery(x) }"))
    assert not backend.supports_device("CUDA")
    with pytest.raises(graphkiln.Error, match='device "CUDA" is not supported'):
        backend.prepare(MODEL, "CUDA")
    with pytest.raises(graphkiln.Error, match="there are 2 inputs, but the model takes 1"):
        backend.run_model(MODEL, [X, X])


def test_the_package_itself_does_not_import_onnx():
    script = "import sys, graphkiln; assert 'onnx' not in sys.modules"
    subprocess.run(
        [sys.executable, "-c", script], cwd=Path(graphkiln.__file__).parents[1], check=True
    )
