import shutil

import numpy as np
import onnx
import pytest

from bench import narrow
from bench.measure import Comparison, Timing
from bench.models import ROOT
from bench.worker import EngineError, Start


def test_the_rival_sets_the_limit_of_the_error():
    def starts(value):
        outputs = {"int8": value, "f32": 10.0, "onnxruntime": 9.9}
        return {name: Start("", 0, [np.array([x])]) for name, x in outputs.items()}

    errors = narrow.check_errors(starts(10.15))
    assert errors == pytest.approx({"int8": 0.015, "f32": 0, "onnxruntime": 0.01})
    with pytest.raises(EngineError, match=r"int8 differs from f32 by 0\.03 "):
        narrow.check_errors(starts(10.3))


def test_the_means_are_geometric():
    def comparison(**times):
        return Comparison("m", 1, {name: Timing("1", 0, 0, 0, [t]) for name, t in times.items()})

    text = narrow.results([comparison(bf16=1, f32=2, other=3), comparison(bf16=2, f32=16, other=6)])
    [means] = [line for line in text.splitlines() if "geometric mean" in line]
    assert means.replace("|", " ").split()[2:] == ["4.00x", "3.00x"]


def test_a_model_is_quantised_and_timed(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(narrow, "has_bf16", lambda: False)
    image = np.random.default_rng(0).random((1, 3, 32, 32), np.float32)
    np.savez(tmp_path / "shapes.npz", image=image)
    model = shutil.copy(ROOT / "examples" / "shapes.onnx", tmp_path)
    flags = f"--qdq-folder {tmp_path / 'qdq'} --threads 1 --rounds 1".split()
    assert narrow.main([str(model), *flags]) == 0
    printed = capsys.readouterr().out
    assert "bf16 is left out" in printed
    assert "| vs f32 | vs onnxruntime |" in printed
    nodes = onnx.load(tmp_path / "qdq" / "shapes.onnx").graph.node
    assert "QuantizeLinear" in {node.op_type for node in nodes}
