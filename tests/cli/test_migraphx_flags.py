"""The command lines of migraphx-driver."""

import re
from pathlib import Path

import numpy as np
import pytest

import graphkiln
from tests import small_models as models

PAIR = models.add_relu(["batch", "length"])
RANGE = "{min:2, max:8, optimals:[2, 4]}"


@pytest.mark.parametrize(
    ("flags", "compiled", "run"),
    [
        (["--batch", "4"], "4, 4", (4, 4)),
        (["--batch", "4", "--dim-param", "@length", "7"], "4, 7", (4, 7)),
        (["--dim-param", "@length", "7"], "batch, 7", (1, 7)),
        (["--dim-param", "@length", "7", "@batch", RANGE], "batch, 7", (2, 7)),
        (["--input-dim", "@a", "2", "3", "@b", "2", "3"], "2, 3", (2, 3)),
        (["--input-dim", "@a", "2", "3", "--input-dim", "@b", "2", "3"], "2, 3", (2, 3)),
        (["--default-dyn-dim", RANGE, "--batch", "3"], "batch, length", (3, 3)),
        (["--dyn-input-dim", "@a", f"[{RANGE}, 5]", "@b", f"[{RANGE}, 5]"], "batch, 5", (2, 5)),
        (
            [
                "--dyn-input-dim",
                "@a",
                '[{"min": 1, "max": 9}, {"min": 5, "max": 5}]',
                "--batch",
                "5",
            ],
            "batch, 5",
            (5, 5),
        ),
        (
            [
                "--dyn-input-dim",
                "@a",
                f"[{RANGE}, 5]",
                "--input-dim",
                "@a",
                "6",
                "5",
                "@b",
                "6",
                "5",
            ],
            "batch, 5",
            (6, 5),
        ),
    ],
)
def test_sizes(program, flags, compiled, run):
    assert f"input  a: f32[{compiled}]\n" in program.printed("params", PAIR, *flags)
    assert program.outputs(PAIR, *flags)["y"].shape == run


def test_a_fixed_size_can_be_made_to_vary_and_batch_leaves_it_alone(program):
    model = models.add_relu([1, 3])
    assert "a: f32[1, 3]" in program.printed("params", model, "--batch", "4")
    flags = ["--dyn-input-dim", "@a", f"[{RANGE}, 3]"]
    assert "a: f32[a_dim0, 3]" in program.printed("params", model, *flags)


def test_filled_inputs(program):
    model = models.add_relu([2])
    assert program.outputs(model, "--fill1", "a", "b")["y"].tolist() == [2, 2]
    assert program.outputs(model, "--fill0", "a", "--fill1", "b")["y"].tolist() == [1, 1]
    np.save("b.npy", np.float32([3, 4]))
    assert program.outputs(model, "--fill1", "a", "-i", "b.npy")["y"].tolist() == [4, 5]


def test_an_everyday_line_with_the_model_first(program):
    Path("m.onnx").write_bytes(PAIR)
    line = "time --onnx m.onnx --cpu --fp16 --enable-offload-copy -O --input-dim @a 1 3 @b 1 3 -n 5"
    result = program.call_with(*line.split())
    assert float(re.search(r"^Total time: ([\d.]+)ms$", result.stdout, re.M)[1]) > 0


def test_a_precision_that_the_target_lacks_is_noted(program):
    Path("m.onnx").write_bytes(PAIR)
    line = "run m.onnx --ref --fp16 --input-dim @a 1 3 @b 1 3"
    result = program.call_with(*line.split())
    assert 'target "ref" has no f16 here, so the model runs in f32' in result.stderr


def test_ref(program):
    assert "[fallback]" in program.printed("perf", PAIR, "--ref", "-n", "1")


def test_read_optimises_and_writes_a_file(program):
    assert program.printed("read", PAIR, "--optimize", "-o", "graph.txt") == ""
    assert Path("graph.txt").read_text() == program.printed("read", PAIR, "--stage", "simplify")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--input-dim", "1", "3"], "start with a name"),
        (["--input-dim", "@c", "1", "3"], 'no input "c"'),
        (["--input-dim", "@a", "1", "x"], '--input-dim @a: cannot read "1,x"'),
        (["--input-dim", "@a", "1.5"], "a whole number"),
        (["--dyn-input-dim", "@a", "[{min:4, max:1}, 3]"], "a range is as in"),
        (["--dyn-input-dim", "@a", "[{min:1"], "cannot read"),
        (["--dim-param", "@width", "3"], 'no symbolic size "width"; the inputs have batch, length'),
        (["--dim-param", "@batch", "3", "4"], "one size or one range"),
        (["--batch", "0"], "--batch"),
        (["--fill0", "c"], 'no input "c"'),
        (["--fill0", "a", "--fill1", "a"], "given twice"),
        (["--cpu", "--ref"], "contradicts"),
        (["--target", "ref", "--gpu"], "contradicts"),
        (["--binary"], "--output"),
    ],
)
def test_bad_flags(program, flags, message):
    assert message in program.refusal("run", PAIR, *flags)


def test_int8_calibrates_on_the_inputs_of_the_run(program):
    layer = models.dense_layer(np.eye(4, dtype=np.float32))
    np.save("x.npy", np.float32([[0.005, 1.005, 2, 5]]))
    [y] = program.outputs(layer, "--int8", "-i", "x.npy")["y"]
    assert y.tolist() == pytest.approx([0, 1, 2, 5])  # In steps of 5 / 255.
    program.printed("compile", layer, "--int8", "-i", "x.npy", "-o", "int8.mxr")
    assert graphkiln.load("int8.mxr").quantization.layers[0].is_int8
    assert "inputs alone" in program.call("perf", layer, "--int8", "-n", "1").stderr
    assert "on noise" in program.refusal("compile", layer, "--int8", "-o", "noise.mxr")
