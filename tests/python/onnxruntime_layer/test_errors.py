"""Each failure has the class that it has in the real library."""

import numpy as np
import onnxruntime as real
import pytest

import graphkiln
import graphkiln.onnxruntime as ours
from graphkiln.onnxruntime.capi import onnxruntime_pybind11_state as errors
from tests import small_models as models
from tests.python.onnxruntime_layer.common import TWO_OUTPUTS, X
from tests.small_models import node, tensor

LOOKUP = models.model(
    [node("Gather", ["table", "i"], "y")],
    [tensor("i", [1], np.int64)],
    [tensor("y", None)],
    table=X,
)


def run(feed, names=None, model=TWO_OUTPUTS):
    return lambda ort: ort.InferenceSession(model).run(names, feed)


@pytest.mark.parametrize(
    ("fail", "kind"),
    [
        (lambda ort: ort.InferenceSession("no such model.onnx"), "NoSuchFile"),
        (lambda ort: ort.InferenceSession(TWO_OUTPUTS[:40]), "InvalidProtobuf"),
        (lambda ort: ort.InferenceSession(b"<html></html>"), "InvalidProtobuf"),
        (run({"x": X}, ["y"]), "InvalidArgument"),
        (run({"x": X, "z": X}), "InvalidArgument"),
        (run({"x": X[0]}), "InvalidArgument"),
        (run({"x": np.float64(X)}), "InvalidArgument"),
        (run({"i": np.int64([9])}, model=LOOKUP), "InvalidArgument"),
        (run({"a": X, "b": X.T}, model=models.add_relu(["n", "m"], ["p", "q"])), "Fail"),
        (run({}), ValueError),
        (lambda ort: ort.SessionOptions().get_session_config_entry("none"), RuntimeError),
    ],
)
def test_the_class(fail, kind):
    for ort in real, ours:
        state = ort.capi.onnxruntime_pybind11_state
        with pytest.raises(getattr(state, kind) if isinstance(kind, str) else kind) as caught:
            fail(ort)
    assert isinstance(caught.value, graphkiln.Error)


def test_every_class_is_there():
    for name, kind in vars(real.capi.onnxruntime_pybind11_state).items():
        if isinstance(kind, type) and issubclass(kind, Exception):
            assert issubclass(getattr(errors, name), graphkiln.Error)


def test_an_unknown_operator():
    model = models.model([node("Knead", ["x"], "y")], [tensor("x", [1])], [tensor("y", [1])])
    with pytest.raises(errors.NotImplemented, match="Knead"):
        ours.InferenceSession(model)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda s: s.run(["y"], {"x": X}), 'there is no output "y"; the model gives "negated"'),
        (lambda s: s.run(None, {}), 'input "x" .* is missing'),
        (lambda s: s.run_with_iobinding(s.io_binding()), "no output is bound"),
        (lambda _: ours.OrtValue(X).update_inplace(X[0]), "needs 12 elements of float32, not 4"),
        (lambda _: ours.InferenceSession(5), "a path or bytes, not int"),
        (lambda _: ours.SessionOptions().register_custom_ops_library("a.so"), "custom operators"),
        (lambda _: ours.OrtValue.from_dlpack(X.T), "C-contiguous"),
        (lambda s: s.io_binding().bind_input("x", "cpu", 0, np.float32, [2], 0), "at address 0"),
    ],
)
def test_misuse(misuse, message):
    with pytest.raises(graphkiln.Error, match=message):
        misuse(ours.InferenceSession(TWO_OUTPUTS))
