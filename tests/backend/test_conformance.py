"""The node and simple tests of onnx.backend.test, on the cpu target."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner
from onnx.reference import ReferenceEvaluator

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


def run_in_f64(model, inputs):
    """The reference implementation, without its rounding errors."""
    names = [x.name for x in model.graph.input]
    wide = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in inputs]
    outputs = ReferenceEvaluator(model).run(None, dict(zip(names, wide, strict=True)))
    return [y.astype(inputs[0].dtype) for y in outputs]


ORACLES = {"disputed": run_onnxruntime, "imprecise": run_in_f64}


def check_draws(case):
    """Each element is 1 with the probability that the input gives."""
    model, [(inputs, [want])] = load(case)
    prepared = graphkiln.backend.prepare(model)
    [draws] = prepared.run(inputs)
    assert (draws.dtype, draws.shape) == (want.dtype, want.shape)
    assert set(draws.flat) <= {0, 1}
    # onnx's own expansion of Bernoulli compares the wrong way round.
    for probability, drawn in enumerate((1, 0) if case.name.endswith("_expanded") else (0, 1)):
        assert (prepared.run([np.full_like(inputs[0], probability)])[0] == drawn).all()


@pytest.mark.parametrize("name", sorted(CASES))
def test_case(name):
    kind = REMAINING.get(name, "").partition(":")[0]
    if name not in REMAINING:
        check(CASES[name])
    elif kind == "random":
        check_draws(CASES[name])
    elif kind in ORACLES:
        check(CASES[name], ORACLES[kind])
        with pytest.raises(AssertionError, match="Not equal to tolerance"):
            check(CASES[name])
    else:
        with pytest.raises(graphkiln.Error, match=re.escape(REMAINING[name])):
            check(CASES[name])


def test_at_least_95_percent_pass():
    assert REMAINING.keys() <= CASES.keys()
    assert len(REMAINING) <= 0.05 * len(CASES)
