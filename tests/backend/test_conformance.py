"""The node and simple tests of onnx.backend.test, on the cpu target."""

import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import graphkiln
import graphkiln.backend

with warnings.catch_warnings(action="ignore"):  # the cases overflow on purpose
    CASES = {case.name: case for kind in ("node", "simple") for case in load_model_tests(kind=kind)}


def read_remaining():
    lines = Path(__file__).with_name("remaining.txt").read_text().splitlines()
    return dict(line.split(maxsplit=1) for line in lines if line and not line.startswith("#"))


REMAINING = read_remaining()


def read_tensors(folder, stem):
    count = len(list(folder.glob(f"{stem}_*.pb")))
    return [onnx.load_tensor(folder / f"{stem}_{index}.pb") for index in range(count)]


def load(case):
    """The model, and its pairs of inputs and expected outputs."""
    if case.model is not None:
        return case.model, case.data_sets
    folder = Path(case.model_dir)
    runs = sorted(folder.glob("test_data_set_*"))
    data = [(read_tensors(run, "input"), read_tensors(run, "output")) for run in runs]
    return onnx.load(folder / "model.onnx"), data


def plain(values):
    return [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in values]


def assert_similar(got, want, case):
    """As onnx compares, but strict about a sequence's length and its tensors' shapes."""
    if want is None:
        assert got is None
    elif isinstance(want, list):
        assert isinstance(got, list)
        for got_item, want_item in zip(got, want, strict=True):
            assert_similar(got_item, want_item, case)
    else:
        Runner.assert_similar_outputs([np.asarray(want)], [got], case.rtol, case.atol)


def run_onnxruntime(model, inputs):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, {x.name: y for x, y in zip(model.graph.input, inputs, strict=True)})


def check(case, oracle=None):
    model, data = load(case)
    prepared = graphkiln.backend.prepare(model, target="cpu", threads=1)
    assert data
    for inputs, outputs in data:
        wanted = oracle(model, plain(inputs)) if oracle else plain(outputs)
        assert_similar(list(prepared.run(plain(inputs))), wanted, case)


@pytest.mark.parametrize("name", sorted(CASES))
def test_case(name):
    if name not in REMAINING:
        check(CASES[name])
    elif REMAINING[name].startswith("disputed:"):
        check(CASES[name], run_onnxruntime)
        with pytest.raises(AssertionError, match="Not equal to tolerance"):
            check(CASES[name])
    else:
        with pytest.raises(graphkiln.Error) as refusal:
            check(CASES[name])
        assert "internal error" not in str(refusal.value)


def test_at_least_95_percent_pass():
    assert REMAINING.keys() <= CASES.keys()
    assert len(REMAINING) <= 0.05 * len(CASES)
