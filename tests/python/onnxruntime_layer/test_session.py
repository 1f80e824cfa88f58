"""InferenceSession, with the real library as the oracle."""

import json
import threading
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as real
import pytest
from onnx import helper

import graphkiln.onnxruntime as ours
from graphkiln.onnxruntime.capi import onnxruntime_pybind11_state as errors
from tests import small_models as models
from tests.python.onnxruntime_layer.common import CPU, TWO_OUTPUTS, X, assert_alike
from tests.small_models import node, tensor


def described(args):
    return [(x.name, x.type, x.shape) for x in args]


def scaling(ir_version=8, is_listed=True):
    """y = x * scale + shift, in which both of those are initializers."""
    listed = [tensor("scale", [4]), tensor("shift", [])] if is_listed else []
    model = models.model(
        [node("Mul", ["x", "scale"], "scaled"), node("Add", ["scaled", "shift"], "y")],
        [tensor("x", ["n", 4]), *listed],
        [tensor("y", ["n", 4])],
        scale=np.float32([1, 2, 3, 4]),
        shift=np.array(0.5, np.float32),
    )
    model = onnx.load_from_string(model)
    model.ir_version = ir_version
    return model.SerializeToString()


@pytest.mark.parametrize(
    "source",
    [
        TWO_OUTPUTS,
        models.sum_over_given_axis(),
        models.dense_layer(X),
        *(models.identity([2], dtype) for dtype in "?Bqed"),
        models.identity([]),
        models.identity([1, "?", "?"]),
        models.model(
            [node("Concat", ["x", "x"], "y", axis=0), node("Concat", ["y", "x"], "z", axis=0)],
            [tensor("x", ["n", "m"])],
            [tensor("y", ["n + n", "m"]), tensor("z", None)],
        ),
        models.identity(None),
        models.model(
            [node("SequenceLength", ["x"], "y")],
            [helper.make_tensor_sequence_value_info("x", onnx.TensorProto.FLOAT, [2])],
            [tensor("y", [], np.int64)],
        ),
    ],
    ids=lambda _: "",
)
def test_inputs_and_outputs(source):
    def describe(ort):
        session = ort.InferenceSession(source)
        return described(session.get_inputs() + session.get_outputs())

    assert_alike(describe)


@pytest.mark.parametrize("names", [None, [], ["positive"], ["positive", "negated"]])
def test_run(names, tmp_path):
    (tmp_path / "model").write_bytes(TWO_OUTPUTS)

    def run(ort):
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.intra_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = ort.InferenceSession(tmp_path / "model", options, [CPU], [{}])
        feeds = X.T, X.tolist(), ort.OrtValue.ortvalue_from_numpy(X)
        results = [session.run(names, {"x": x}, ort.RunOptions()) for x in feeds]
        return results, session.get_providers(), session.get_provider_options()

    assert_alike(run)


@pytest.mark.parametrize("is_described", [False, True])
def test_metadata(is_described, tmp_path):
    model = onnx.load_from_string(models.dense_layer(X))
    if is_described:
        model.producer_name, model.domain, model.doc_string = "maker", "org.example", "é" * 200
        model.model_version, model.graph.doc_string = 300, "one layer"
        helper.set_model_props(model, {"character": "一\n二", "empty": ""})
    onnx.save(model, tmp_path / "model.onnx")
    for source in model.SerializeToString(), str(tmp_path / "model.onnx"):
        got = vars(ours.InferenceSession(source).get_modelmeta())
        want = real.InferenceSession(source).get_modelmeta()
        assert got == {name: getattr(want, name) for name in got}


@pytest.mark.parametrize("is_file", [False, True])
def test_private_attributes_that_packages_read(is_file, tmp_path):
    (tmp_path / "model.onnx").write_bytes(TWO_OUTPUTS)

    def read(ort):
        session = ort.InferenceSession(tmp_path / "model.onnx" if is_file else TWO_OUTPUTS)
        session.set_providers([CPU])
        names = "_model_path", "_model_bytes", "_providers", "_provider_options"
        return [getattr(session, name) for name in names], session.run(None, {"x": X})

    assert_alike(read)


@pytest.mark.parametrize("ir_version", [3, 8])
def test_which_initializers_may_be_overridden(ir_version):
    def describe(ort):
        session = ort.InferenceSession(scaling(ir_version))
        return described(session.get_inputs()), described(session.get_overridable_initializers())

    assert_alike(describe)


def test_a_feed_overrides_initializers_for_one_run(tmp_path):
    def run(ort):
        (tmp_path / "model.onnx").write_bytes(scaling())
        session = ort.InferenceSession(tmp_path / "model.onnx")
        (tmp_path / "model.onnx").write_bytes(TWO_OUTPUTS)  # The session keeps what it read.
        scale, shift = {"scale": X[0]}, {"shift": np.array(7, np.float32)}
        return [
            session.run(None, {"x": X} | more) for more in ({}, scale, shift, scale | shift, {})
        ]

    assert_alike(run)


def test_what_the_real_library_lets_pass():
    nodes, inputs = [node("Mul", ["x", "rate"], "y")], [tensor("x", [3, 4]), tensor("rate", [])]
    model = models.model(nodes, inputs, [tensor("y", [3, 4])])

    def run(ort):
        options, unused = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(X)
        options.intra_op_num_threads = -1
        options.add_initializer("of another model", unused)
        session = ort.InferenceSession(model, options, CPU)
        return session.run(None, {"x": X, "rate": np.float32([2]), "absent": None})

    assert_alike(run)
    with pytest.warns(UserWarning, match="provider_options is ignored"):
        ours.InferenceSession(model, None, [CPU], {"device_id": 0})


def test_options_replace_an_initializer():
    def run(ort):
        options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(X[1].copy())
        options.add_initializer("scale", value)
        session = ort.InferenceSession(scaling(is_listed=False), options)
        return described(session.get_inputs()), session.run(None, {"x": X})

    assert_alike(run)


def test_free_dimension_overrides():
    model = onnx.load_from_string(models.identity(["n", "m", "k"]))
    model.graph.input[0].type.tensor_type.shape.dim[1].denotation = "DATA_CHANNEL"

    def describe(ort):
        options = ort.SessionOptions()
        options.add_free_dimension_override_by_name("n", 3)
        options.add_free_dimension_override_by_denotation("data_channel", 4)
        session = ort.InferenceSession(model.SerializeToString(), options)
        with pytest.raises(ort.capi.onnxruntime_pybind11_state.InvalidArgument):
            session.run(None, {"x": X[:2, :, None]})
        return described(session.get_inputs()), session.run(None, {"x": X[..., None]})

    assert_alike(describe)


def test_run_async():
    def run(ort):
        options, calls, done = ort.SessionOptions(), [], threading.Event()
        options.intra_op_num_threads = 2
        session = ort.InferenceSession(TWO_OUTPUTS, options)
        session.run_async(["negated"], {"x": X}, lambda *x: (calls.append(x), done.set()), "mine")
        assert done.wait(60)
        return calls

    assert_alike(run)


@pytest.mark.parametrize("delay", [0, 0.2])
def test_terminate_ends_a_run_that_would_never_end(delay):
    session, options = ours.InferenceSession(models.count_to_n()), ours.RunOptions()
    options.terminate = delay == 0
    timer = threading.Timer(delay, setattr, [options, "terminate", True])
    timer.start()
    with pytest.raises(errors.Fail, match="stopped"):
        session.run(None, {"n": np.array(-1)}, options)
    timer.join()
    options.terminate = False
    assert session.run(None, {"n": np.array(3)}, options) == [3]


def test_profiling(tmp_path):
    def profile(ort):
        assert ort.InferenceSession(TWO_OUTPUTS).end_profiling() == ""
        options = ort.SessionOptions()
        options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
        session = ort.InferenceSession(models.dense_layer(X.T), options)
        results = [session.run(None, {"x": X}) for _ in range(2)]
        events = json.loads(Path(session.end_profiling()).read_text())
        nodes = [event for event in events if event["cat"] == "Node"]
        assert nodes
        for event in nodes:
            assert event["name"].endswith("_kernel_time")
            assert (event["ph"], event["args"]["provider"]) == ("X", CPU)
            assert {"dur", "ts", "pid", "tid"} <= set(event)
            assert event["args"]["op_name"]
        return results, sum(event["name"] == "model_run" for event in events)

    assert_alike(profile)


def test_a_profile_that_is_not_ended_is_written_with_the_session(tmp_path):
    options = ours.SessionOptions(enable_profiling=True, profile_file_prefix=str(tmp_path / "p"))
    ours.InferenceSession(TWO_OUTPUTS, options).run(None, {"x": X})
    [file] = tmp_path.glob("p_*.json")
    assert "model_run" in file.read_text()


def test_the_optimised_model_runs_or_is_refused(tmp_path):
    (tmp_path / "in").mkdir()
    model = onnx.load_from_string(models.dense_layer(X.T))
    onnx.save(model, tmp_path / "in/whole.onnx")
    onnx.save(model, tmp_path / "in/split.onnx", save_as_external_data=True, size_threshold=0)

    def optimise(source, path):
        options = ours.SessionOptions(optimized_model_filepath=str(tmp_path / path))
        ours.InferenceSession(tmp_path / source, options)
        [y] = real.InferenceSession(tmp_path / path).run(None, {"x": X})
        np.testing.assert_array_equal(y, np.maximum(X @ X.T, 0))

    optimise("in/whole.onnx", "whole.onnx")
    optimise("in/whole.onnx", "in/whole.onnx")
    optimise("in/split.onnx", "in/other.onnx")
    with pytest.raises(errors.NotImplemented, match="external data"):
        optimise("in/split.onnx", "split.onnx")
    options = ours.SessionOptions(optimized_model_filepath=str(tmp_path / "other.onnx"))
    options.add_external_initializers(["w"], [ours.OrtValue.ortvalue_from_numpy(-X.T)])
    with pytest.raises(errors.NotImplemented, match="initializers"):
        ours.InferenceSession(tmp_path / "in/whole.onnx", options)
