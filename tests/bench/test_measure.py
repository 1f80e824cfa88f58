import json
import os
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from bench.__main__ import main
from bench.measure import check_agreement
from bench.models import ROOT
from bench.starts import main as time_starts
from bench.worker import EngineError, Start, Worker


@pytest.fixture
def model(tmp_path):
    image = np.random.default_rng(0).random((1, 3, 32, 32), np.float32)
    np.savez(tmp_path / "shapes.npz", image=image)
    return Path(shutil.copy(ROOT / "examples" / "shapes.onnx", tmp_path))


def test_a_worker_is_frozen_between_blocks_and_gone_afterwards(model):
    with Worker("onnxruntime", model, 2) as worker:
        status = Path(f"/proc/{worker.pid}/status")
        assert worker.wait_for_start().outputs[0].shape == (1, 5)
        assert "State:\tT" in status.read_text()
        worker.time_block(0)
        assert "State:\tT" in status.read_text()
    assert not status.exists()


def test_a_crash_is_reported(model):
    with Worker("onnxruntime", model, 1) as worker:
        worker.wait_for_start()
        os.kill(worker.pid, signal.SIGKILL)
        os.waitid(os.P_PID, worker.pid, os.WEXITED | os.WNOWAIT)
        with pytest.raises(EngineError, match="onnxruntime ended with status -9"):
            worker.time_block(0)


def test_a_wrong_result_is_not_timed():
    def starts(value):
        outputs = {"graphkiln": value, "onnxruntime": 10.0}
        return {name: Start("", 0, [np.array([x])]) for name, x in outputs.items()}

    assert check_agreement(starts(10.005)) == pytest.approx({"graphkiln": 5e-4, "onnxruntime": 0})
    with pytest.raises(EngineError, match=r"graphkiln differs from onnxruntime by 0\.002"):
        check_agreement(starts(10.02))


def test_f16_has_a_limit_of_its_own():
    def starts(value):
        outputs = {"graphkiln-f16": value, "onnxruntime": 10.0}
        return {name: Start("", 0, [np.array([x])]) for name, x in outputs.items()}

    assert check_agreement(starts(10.03))["graphkiln-f16"] == pytest.approx(3e-3)
    with pytest.raises(EngineError, match=r"the limit is 0\.004"):
        check_agreement(starts(10.05))


def test_a_damaged_model_fails_the_run_but_the_others_are_timed(model, tmp_path):
    (tmp_path / "damaged.onnx").write_bytes(model.read_bytes()[:1000])
    shutil.copy(model.with_suffix(".npz"), tmp_path / "damaged.npz")
    flags = f"--folder {tmp_path} --engines graphkiln onnxruntime --threads 1 --rounds 2".split()
    assert main(["damaged", str(model), *flags, "--json", str(tmp_path / "out.json")]) == 1
    report = json.loads((tmp_path / "out.json").read_text())
    [failure], [comparison] = report["failures"], report["comparisons"]
    assert failure.startswith("damaged, threads=1: graphkiln: ")
    assert comparison["model"] == "shapes"
    assert [len(timing["blocks_ms"]) for timing in comparison["timings"].values()] == [2, 2]


def test_starts_of_every_kind_are_timed(model, capsys):
    time_starts([str(model), "--rounds", "1"])
    *_, heading, _, row = capsys.readouterr().out.splitlines()
    assert re.findall(r"(\w+) ms", heading) == ["onnxruntime", "cold", "warm", "saved"]
    assert re.fullmatch(r"\| shapes( +\| +\d+ \(\d+\)){4} \|", row)


def test_a_model_without_inputs_is_refused(model, capsys):
    model.with_suffix(".npz").unlink()
    assert main([str(model)]) == 1
    assert f"its inputs in {model.with_suffix('.npz')}" in capsys.readouterr().err


@pytest.mark.slow
def test_a_frozen_graph_is_timed_beside_tensorflow(tmp_path):
    import tensorflow as tf

    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, 4], "x")
        tf.exp(tf.split(x, 2, 1, name="halves")[0], "y")
    (tmp_path / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())
    (tmp_path / "m.outputs").write_text("halves:1\ny\n")
    np.savez(tmp_path / "m.npz", x=np.float32([[1, 2, 3, 4]]))
    flags = f"--threads 1 --rounds 1 --json {tmp_path / 'out.json'}".split()
    assert main([str(tmp_path / "m.pb"), *flags]) == 0
    [comparison] = json.loads((tmp_path / "out.json").read_text())["comparisons"]
    assert list(comparison["timings"]) == ["graphkiln", "tensorflow"]


def test_models_of_both_formats_are_refused(capsys):
    with pytest.raises(SystemExit):
        main(["resnet50", "keras_mobilenet_v2"])
    assert "time them separately" in capsys.readouterr().err
