import re
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import graphkiln

WEIGHTS = np.random.default_rng(0).standard_normal((48, 16, 3, 3)).astype(np.float32)
MODEL = helper.make_model(
    helper.make_graph(
        [helper.make_node("Conv", ["x", "w"], ["y"])],
        "layer",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 16, 18, 18])],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(WEIGHTS, "w")],
    ),
    opset_imports=[helper.make_opsetid("", 18)],
).SerializeToString()


@pytest.fixture
def winners(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHKILN_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "tuning-2.txt"


def variant(program, *flags):
    return re.search(r"conv 3x3 \[(.*)\]", program.printed("perf", MODEL, "-n", "1", *flags))[1]


def test_tuning_is_remembered_and_used(program, winners):
    untuned = variant(program)
    assert "tuned 1 layer," in program.printed("verify", MODEL, "--exhaustive-tune")
    _, layer = winners.read_text().split("\t")
    other = re.sub(
        r"winograd \d", "winograd 2" if "winograd 4" in untuned else "winograd 4", untuned
    )
    winners.write_text(f"{other}\t{layer}")
    assert variant(program) == other != untuned
    for damaged in (f"of another release\t{layer}", f"4 {layer}", "\0\1 nonsense", ""):
        winners.write_text(damaged)
        assert variant(program) == untuned


@pytest.mark.slow
def test_a_gpus_tiles_are_tuned(program, winners):
    flags = [MODEL, "--target", "opencl"]
    assert "tuned 1 layer," in program.printed("verify", *flags, "--exhaustive-tune")
    tile, layer = winners.read_text().split("\t")
    assert f"[{tile}]" in program.printed("perf", *flags, "-n", "1")
    other = "32x32x8 in 4x4" if tile != "32x32x8 in 4x4" else "32x32x16 in 4x4"
    winners.write_text(f"{other}\t{layer}")
    assert f"[{other}]" in program.printed("perf", *flags, "-n", "1")


def test_tuning_keeps_what_it_knew_of_other_layers(program, winners):
    winners.parent.mkdir()
    winners.write_text("6x16\tanother layer\n")
    program.printed("run", MODEL, "--exhaustive-tune")
    assert len(winners.read_text().splitlines()) == 2
    assert "6x16\tanother layer\n" in winners.read_text()


def test_a_folder_that_cannot_be_made_is_named(program, winners):
    winners.parent.write_text("a file")
    assert f"cannot write {winners}" in program.refusal("run", MODEL, "--exhaustive-tune")


@pytest.mark.skipif("avx2" not in Path("/proc/cpuinfo").read_text(), reason="needs AVX2")
def test_the_instruction_set_can_be_capped(program, winners):
    for isa, lanes in (("sse4", 4), ("avx2", 8)):
        program.printed("verify", MODEL, "--max-isa", isa, "--exhaustive-tune")
        assert f" {lanes} lanes" in winners.read_text()
    with pytest.raises(graphkiln.Error, match='no instruction set "mmx"'):
        graphkiln.compile(MODEL, max_isa="mmx")
