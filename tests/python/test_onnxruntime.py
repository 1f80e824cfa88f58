"""graphkiln.onnxruntime, with the real library as the oracle."""

import inspect
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime as real
import pytest
from onnx import helper

import graphkiln
import graphkiln.onnxruntime as ours
from graphkiln.onnxruntime import _providers
from tests import small_models as models
from tests.small_models import node, tensor

X = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)
CPU = "CPUExecutionProvider"
TWO_OUTPUTS = models.model(
    [node("Neg", ["x"], "negated"), node("Relu", ["x"], "positive")],
    [tensor("x", ["n", None])],
    [tensor("negated", ["n", None]), tensor("positive", ["n", None])],
)


def assert_alike(use):
    np.testing.assert_equal(use(ours), use(real))


def with_devices(monkeypatch, *kinds):
    found = [graphkiln.Device(target, n, "", 0, is_gpu) for target, n, is_gpu in kinds]
    monkeypatch.setattr(_providers, "devices", lambda: found)


@pytest.mark.parametrize(
    "source",
    [
        TWO_OUTPUTS,
        models.sum_over_given_axis(),
        models.dense_layer(X),
        *(models.identity([2], dtype) for dtype in "?Bqed"),
        models.identity([]),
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
        return [(x.name, x.type, x.shape) for x in session.get_inputs() + session.get_outputs()]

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


def test_io_binding():
    def run_twice(ort):
        session, y = ort.InferenceSession(TWO_OUTPUTS), np.zeros_like(X)
        x = ort.OrtValue.ortvalue_from_numpy(X.copy(), "cpu", 0)
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", x)
        binding.bind_output("positive", "cpu", 0)
        binding.bind_ortvalue_output("negated", ort.OrtValue.ortvalue_from_numpy(y))
        session.run_with_iobinding(binding, ort.RunOptions())
        first = [each.copy() for each in binding.copy_outputs_to_cpu()]
        x.update_inplace(X + 1)
        session.run_with_iobinding(binding)
        values = binding.get_outputs()
        return (
            first,
            y,
            [(v.numpy().copy(), v.shape(), v.data_type(), v.device_name()) for v in values],
        )

    assert_alike(run_twice)


@pytest.mark.parametrize("name", ["InferenceSession", "IOBinding", "OrtValue"])
def test_arguments_are_named_as_in_the_real_library(name):
    for method, function in inspect.getmembers(getattr(ours, name), inspect.isroutine):
        if not method.startswith("_") or (name, method) == ("InferenceSession", "__init__"):
            got = list(inspect.signature(function).parameters)
            want = list(inspect.signature(getattr(getattr(real, name), method)).parameters)
            assert got == want[: len(got)], method


def test_settings_start_as_in_the_real_library():
    for name in vars(ours.SessionOptions)["__dataclass_fields__"]:
        if not name.startswith("_"):
            got, want = getattr(ours.SessionOptions(), name), getattr(real.SessionOptions(), name)
            assert got == (want if isinstance(want, str) else int(want)), name
    for level in ours.GraphOptimizationLevel:
        assert level == int(getattr(real.GraphOptimizationLevel, level.name))


def test_providers_choose_the_target(monkeypatch):
    with_devices(monkeypatch, ("cuda", 0, True), ("opencl", 0, False), ("opencl", 1, True))
    asked, compile = [], graphkiln.compile
    monkeypatch.setattr(graphkiln, "compile", lambda s, **kw: asked.append(kw) or compile(s))
    available = ours.get_available_providers()
    assert available == ["CUDAExecutionProvider", "MIGraphXExecutionProvider", CPU]
    assert ours.get_device() == "GPU"

    options = ours.SessionOptions(intra_op_num_threads=3)
    assert ours.InferenceSession(TWO_OUTPUTS, options, available).get_providers() == available[::2]
    settings = {"device_id": "0", "migraphx_fp16_enable": True}
    ours.InferenceSession(TWO_OUTPUTS, providers=[(available[1], settings)])
    assert asked == [
        {"threads": 3, "target": "cuda", "device": 0, "precision": "f32"},
        {"threads": None, "target": "opencl", "device": 1, "precision": "f16"},
    ]
    with pytest.raises(graphkiln.Error, match=r"needs GPU 1 .* this machine has 1"):
        ours.InferenceSession(TWO_OUTPUTS, None, available[:1], [{"device_id": 1}])


def test_a_missing_gpu_is_an_error(monkeypatch):
    with_devices(monkeypatch, ("opencl", 0, False))
    assert (ours.get_available_providers(), ours.get_device()) == ([CPU], "CPU")
    for provider in "CUDAExecutionProvider", "ROCMExecutionProvider":
        with pytest.raises(graphkiln.Error, match=f"{provider} needs GPU 0"):
            ours.InferenceSession(TWO_OUTPUTS, providers=[provider, CPU])
    with pytest.raises(graphkiln.Error, match='device type "cuda" needs GPU 0'):
        ours.OrtValue.ortvalue_from_numpy(X, "cuda")
    with pytest.warns(UserWarning, match="has no CoreMLExecutionProvider"):
        ours.InferenceSession(TWO_OUTPUTS, providers=["CoreMLExecutionProvider", CPU])


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda s: s.run(["y"], {"x": X}), 'there is no output "y"; the model gives "negated"'),
        (lambda s: s.run(None, {}), 'input "x" .* is missing'),
        (lambda s: s.run_with_iobinding(s.io_binding()), "no output is bound"),
        (lambda _: ours.OrtValue(X).update_inplace(X[0]), "needs 12 elements of float32, not 4"),
        (lambda _: ours.InferenceSession(TWO_OUTPUTS, providers=CPU), "must be a list"),
        (lambda _: ours.InferenceSession(TWO_OUTPUTS, None, [CPU], [{}, {}]), "a dict for each"),
    ],
)
def test_misuse(misuse, message):
    with pytest.raises(graphkiln.Error, match=message):
        misuse(ours.InferenceSession(TWO_OUTPUTS))


READ_TEXT = """
import importlib, pathlib, sys
sys.modules["onnxruntime"] = importlib.import_module(sys.argv[1])
import rapidocr
# Given the models that it comes with, it has no cause to download any.
folder = pathlib.Path(rapidocr.__file__).with_name("models")
paths = {part: next(folder.glob(f"*_{part.lower()}_*.onnx")) for part in ("Det", "Cls", "Rec")}
reader = rapidocr.RapidOCR(params={f"{part}.model_path": str(x) for part, x in paths.items()})
texts = reader(sys.argv[2]).txts
print(type(reader.text_rec.session.session).__module__)
print(*texts)
"""


@pytest.mark.slow
def test_rapidocr_reads_the_same_text(tmp_path):
    from PIL import Image, ImageDraw, ImageFont

    line = "Fresh loaves from the kiln at 7:45"
    picture = Image.new("RGB", (720, 120), "white")
    ImageDraw.Draw(picture).text((30, 35), line, "black", ImageFont.load_default(40))
    picture.save(tmp_path / "line.png")

    def read(library):
        command = [sys.executable, "-c", READ_TEXT, library, tmp_path / "line.png"]
        used, text = subprocess.check_output(command, text=True).splitlines()[-2:]
        assert used.startswith(library)
        return text

    text = read("graphkiln.onnxruntime")
    assert text == read("onnxruntime")
    assert text.split() == line.split()
