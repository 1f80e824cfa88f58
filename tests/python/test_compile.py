import gzip
import pickle
import platform
from pathlib import Path

import numpy as np
import pytest

import graphkiln
from graphkiln import Port
from tests import small_models as models
from tests.small_models import node, tensor

F32 = np.dtype(np.float32)

IS_X86 = platform.machine() == "x86_64"


@pytest.mark.parametrize("form", [bytes, bytearray, memoryview])
def test_compiles_from_memory(form):
    model = graphkiln.compile(form(models.identity([2])))
    assert model.run({"x": np.float32([1, 2])})["y"].tolist() == [1, 2]


@pytest.mark.parametrize("form", [str, lambda path: path])
def test_a_model_outlives_its_file(tmp_path, form):
    path = tmp_path / "no_suffix"
    path.write_bytes(models.dense_layer(np.float32([[1, 2], [3, 4]])))
    model = graphkiln.compile(form(path))
    path.write_bytes(b"")
    assert model.run({"x": np.float32([[1, 1]])})["y"].tolist() == [[4, 6]]
    assert model.run({"x": np.zeros((0, 2), F32)})["y"].shape == (0, 2)  # imports it again


def test_ports_have_numbers_and_names():
    model = graphkiln.compile(models.add_relu(["batch", None, 3], [3]))
    assert model.inputs == (Port("a", F32, ("batch", "a_dim1", 3)), Port("b", F32, (3,)))
    assert model.outputs == (Port("y", F32, ("batch", "a_dim1", 3)),)


def test_output_shapes_are_inferred_not_declared():
    source = models.model(
        [node("Concat", ["x", "x"], "y", axis=0)], [tensor("x", ["n"])], [tensor("y", ["n"])]
    )
    (size,) = graphkiln.compile(source).outputs[0].shape
    assert eval(size, {"n": 5}) == 10


def test_input_shapes_replace_the_declared_ones():
    model = graphkiln.compile(models.identity([1, "n"]), input_shapes={"x": ("rows", np.int64(4))})
    assert model.inputs[0].shape == model.outputs[0].shape == ("rows", 4)
    assert model.run({"x": np.ones((3, 4), F32)})["y"].shape == (3, 4)


def test_cuts_the_graph():
    source = models.add_relu([2])
    front = graphkiln.compile(source, outputs=["sum"])
    assert front.run({"a": np.float32([1, -5]), "b": np.float32([1, 1])})["sum"].tolist() == [2, -4]


@pytest.mark.parametrize(
    ("target", "precision"), [("ref", "bf16"), ("ref", "f16"), ("opencl", "bf16")]
)
def test_a_precision_that_the_machine_lacks_is_named(target, precision):
    with pytest.warns(RuntimeWarning, match=f'"{target}" has no {precision} here.* in f32'):
        model = graphkiln.compile(models.add_relu([1]), target, precision=precision)
    assert model.precision == "f32"
    assert model.run({"a": np.float32([4096]), "b": np.float32([1])})["y"].tolist() == [4097]


@pytest.mark.filterwarnings("error")
def test_a_precision_that_the_machine_has_brings_no_warning():
    assert graphkiln.compile(models.add_relu([1])).precision == "f32"
    assert graphkiln.compile(models.add_relu([1]), "opencl", precision="f16").precision == "f16"


def test_a_model_computes_in_the_precision_that_it_tells(tmp_path, recwarn):
    path = tmp_path / "layer.onnx"
    path.write_bytes(models.dense_layer(np.ones((32, 32), np.float32)))
    has_bf16 = bool({"avx512_bf16", "bf16"} & set(Path("/proc/cpuinfo").read_text().split()))
    model = graphkiln.compile(path, precision="bf16")
    assert model.precision == ("bf16" if has_bf16 else "i16" if IS_X86 else "f32")
    assert len(recwarn) == (model.precision == "f32")
    y = model.run({"x": np.full((1, 32), 257, np.float32)})["y"]
    assert y.tolist() == [[32 * (256 if has_bf16 else 257)] * 32]


@pytest.mark.skipif(not IS_X86, reason="only x86 multiplies i16 faster than f32")
@pytest.mark.filterwarnings("error")
def test_f16_is_scaled_i16_on_the_cpu_and_lasts_through_saving(tmp_path):
    weights, x = np.random.default_rng(0).standard_normal((2, 256, 256), np.float32)
    model = graphkiln.compile(models.dense_layer(weights), precision="f16")
    model.save(tmp_path / "model.kiln")
    exact = (x.astype(np.float64) @ weights).clip(0)
    rounded = (x.astype(np.float16).astype(np.float64) @ weights.astype(np.float16)).clip(0)
    for each in model, graphkiln.load(tmp_path / "model.kiln"):
        assert each.precision == "i16"
        error = np.linalg.norm(each.run({"x": x})["y"] - exact)
        assert 0.1 < error / np.linalg.norm(rounded - exact) < 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": 0}, 'target "cpu" has no devices'),
        ({"device": "0"}, "device must be a small int"),
        ({"target": "tpu"}, 'no target "tpu"; use "cpu", "gpu", "cuda", "opencl" or "ref"'),
        ({"target": 3}, "target must be a str"),
        ({"threads": 0}, "threads must be from 1"),
        ({"threads": 2**70}, "threads must be"),
        ({"threads": 1.5}, "threads must be"),
        ({"precision": "int8"}, 'no precision "int8"'),
        ({"input_shapes": {"z": (1,)}}, 'no input "z"; the model takes "x"'),
        ({"input_shapes": {"x": (-1,)}}, '-1 is no size for input "x"'),
        ({"input_shapes": {"x": (1.5,)}}, "input_shapes must be"),
        ({"input_shapes": {"x": "n"}}, "input_shapes must be"),
        ({"input_shapes": [1]}, "input_shapes must be"),
        ({"outputs": "y"}, "outputs must be a list"),
        ({"outputs": ["nowhere"]}, "nowhere"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(graphkiln.Error, match=message):
        graphkiln.compile(models.identity([2]), **options)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"<head>", "HTML"),
        (b"Entry not found\n", 'the text "Entry not found"; a download may have failed'),
        (b"PK\x03\x04rest", "zip archive"),
        (gzip.compress(b"model", mtime=0), "gzip"),
        (b"\x1c\0\0\0TFL3", "TensorFlow Lite"),
        (b"\x0a\x3c\x0a\x01x", "not a valid TensorFlow model"),
        (models.identity([2])[:30], "cut short"),
        (models.identity([2])[:30] + bytes(999), "unfinished download"),
    ],
)
def test_says_what_a_wrong_file_looks_like(tmp_path, content, message):
    path = tmp_path / "model.onnx"
    path.write_bytes(content)
    with pytest.raises(graphkiln.Error) as caught:
        graphkiln.compile(path)
    where, _, what = str(caught.value).partition(": ")
    assert where == str(path)
    assert message in what


def test_bad_sources(tmp_path):
    for source, message in [
        (tmp_path / "missing", "missing: cannot read the file: No such file"),
        (tmp_path / "\udcff", "No such file"),
        (tmp_path, "a folder"),
        ("a\0b", "null character"),
        (42, "a path or bytes, not int"),
    ]:
        with pytest.raises(graphkiln.Error, match=message):
            graphkiln.compile(source)


def test_an_error_can_be_sent_to_another_process():
    error = pickle.loads(pickle.dumps(graphkiln.Error("why")))
    assert type(error) is graphkiln.Error
    assert str(error) == "why"
