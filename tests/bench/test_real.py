"""The check of whole models, and the sweep over sizes, on models of one node."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from bench import measure, sizes
from bench.real.catalogue import save_runs
from bench.real.check import check


def rows(count):
    return {"x": np.linspace(1, 2, 4 * count, dtype=np.float32).reshape(count, 4)}


def write(folder, body):
    header = '<ir_version: 8, opset_import: ["" : 18]>'
    model = onnx.parser.parse_model(f"{header} g (float[n, 4] x) => (float[?, ?] y) {{ {body} }}")
    folder.mkdir(exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    save_runs(folder / "model.onnx", [rows(2), rows(5)])
    return folder / "model.onnx"


@pytest.fixture(autouse=True)
def short_blocks(monkeypatch):
    monkeypatch.setattr(measure, "BLOCK_SECONDS", 0)


def test_a_wrong_result_or_a_needless_fallback_is_a_fault(tmp_path):
    result = check(write(tmp_path, "y = Exp(x)"))
    assert [(run.shapes, run.compile_count) for run in result.runs] == [("2x4", 1), ("5x4", 1)]
    assert result.faults() == []
    assert replace(result, fallbacks={"non_zero"}).faults() == []
    assert replace(result, fallbacks={"conv"}).faults() == ["conv is on the fallback"]
    wrong = replace(result, runs=[replace(result.runs[0], error=0.002)])
    assert wrong.faults() == ["at 2x4 the error is 0.002; the limit is 0.001"]


def test_a_rounded_copy_may_differ_as_much_as_rounding_does(tmp_path):
    result = check(write(tmp_path / "a", "y = Floor(x)"), write(tmp_path / "b", "y = Abs(x)"))
    assert result.runs[0].limit == pytest.approx((6 / 7) / 2)


@pytest.mark.parametrize(("counts", "compilations"), [([1, 2, 3], 0), ([0, 1, 2], 1)])
def test_a_sweep_counts_compilations_after_the_first_run(tmp_path, counts, compilations):
    sweep = sizes.Sweep("exp", write(tmp_path, "y = Exp(x)"), rows, counts, usual=2)
    assert sizes.measure(sweep, threads=1, rounds=1, repeats=1).compilations == compilations
