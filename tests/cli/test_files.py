"""Saved models, reports and progress."""

import json
import os
import pty
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests import small_models as models
from tests.cli.conftest import PROGRAM

WEIGHTS = np.random.default_rng(0).normal(size=(64, 48)).astype(np.float32)
DENSE = models.dense_layer(WEIGHTS)


@pytest.fixture
def saved(program):
    """Calls the program on a saved model, whose source is gone."""
    assert "saved to m.kiln" in program.printed("compile", DENSE, "--binary", "-o", "m.kiln")
    Path("model.onnx").unlink()
    return lambda command, *flags: program.call_with(command, "m.kiln", *flags)


def test_a_saved_model_runs(saved):
    assert "\nload: " in saved("run", "--fill1", "x", "--batch", "3", "-o", "y.npz").stdout
    expected = np.maximum(np.ones((3, 64)) @ WEIGHTS, 0)
    np.testing.assert_allclose(np.load("y.npz")["y"], expected, atol=1e-5)
    assert saved("run", "--input-dim", "@x", "5", "64").stdout.startswith("y: f32[5, 48]")


def test_a_saved_model_under_another_name_is_not_run(saved, program):
    Path("m.kiln").rename("m.onnx")
    refused = program.call_with("run", "m.onnx")
    assert refused.returncode != 0
    assert "rename it to end in .kiln" in refused.stderr
    Path("m.onnx").rename("m.mxr")
    assert program.call_with("run", "m.mxr").returncode == 0


def test_the_other_commands_take_a_saved_model(saved):
    assert saved("params").stdout.startswith("input  x: f32[batch, 64]")
    assert "Total time" in saved("time", "--migraphx").stdout
    assert "product_node" in saved("perf", "-n", "1").stdout
    assert "[fallback]" in saved("perf", "-n", "1", "--ref").stdout
    assert saved("verify").stdout.startswith("y: agrees")


def test_what_a_saved_model_cannot_change_is_refused(saved):
    assert "does not take --output-names" in saved("run", "--output-names", "product").stderr
    assert "does not take `read`" in saved("read").stderr
    assert "compiled as f32[batch, 64]" in saved("run", "--input-dim", "@x", "1", "9").stderr


@pytest.mark.parametrize("words", [["run", "--binary"], ["time"], ["perf"], ["compile"]])
def test_fixed_sizes_are_saved(program, words):
    program.printed(words[0], DENSE, *words[1:], "--batch", "2", "-o", "m.kiln")
    assert "x: f32[2, 64]" in program.call_with("params", "m.kiln").stdout


@pytest.mark.parametrize("words", [["compile", "-o"], ["read", "-o"], ["perf", "--json"]])
def test_the_model_is_not_overwritten(program, words):
    assert "the model itself" in program.refusal(words[0], DENSE, words[1], "./model.onnx")
    assert Path("model.onnx").read_bytes() == DENSE


@pytest.mark.parametrize(
    "words", [["compile"], ["time"], ["perf"], ["run", "--binary"], ["quantize", "samples"]]
)
def test_a_name_that_could_not_be_loaded_is_refused_before_any_work(program, words):
    result = program.call_with(words[0], "missing.onnx", *words[1:], "-o", "x.onnx")
    assert result.returncode == 1
    assert re.fullmatch(r"graphkiln: -o x\.onnx: .* end its name in \.kiln\n", result.stderr)


def test_perf_writes_json_and_a_trace(program):
    flags = ["--ref", "-n", "3", "--json", "report.json", "--trace", "trace.json"]
    text = program.printed("perf", DENSE, *flags)
    report = json.loads(Path("report.json").read_text())
    assert report["runs"] == 3
    assert f"p50 {report['latency_ms']['p50']:.3f}," in text
    assert f"{len(report['kernels'])} kernels" in text
    assert ["product_node"] in [kernel["source_nodes"] for kernel in report["kernels"]]

    end = 0
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    for event, kernel in zip(events, report["kernels"], strict=True):
        assert (event["ph"], event["name"]) == ("X", kernel["kernel"])
        assert event["ts"] == pytest.approx(end)
        assert event["dur"] == pytest.approx(1000 * kernel["ms"], abs=0.002)
        end += event["dur"]
    assert "no/t.json: cannot write" in program.refusal("perf", DENSE, "--trace", "no/t.json")


def test_progress_shows_on_a_terminal_and_only_there(program):
    Path("m.onnx").write_bytes(DENSE)
    endless = [
        PROGRAM,
        "time",
        "m.onnx",
        "--ref",
        "--batch",
        "64",
        "--fill0",
        "x",
        "-n",
        "99999999",
    ]
    screen, terminal = pty.openpty()
    piped = subprocess.Popen(endless, stderr=subprocess.PIPE)
    shown = subprocess.Popen(endless, stderr=terminal)
    os.close(terminal)
    try:
        text = b""
        while len(re.findall(rb"\rtiming run \d+ of 99999999: [\d.]+ s", text)) < 2:
            text += os.read(screen, 1000)
    finally:
        for process in (piped, shown):
            process.kill()
            process.wait()
        os.close(screen)
    assert piped.communicate()[1] == b""
