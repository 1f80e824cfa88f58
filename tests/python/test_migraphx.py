"""graphkiln.migraphx, against values derived by hand from MIGraphX's reference."""

import ctypes
from pathlib import Path

import numpy as np
import pytest

import graphkiln
import graphkiln.migraphx as migraphx
import graphkiln.onnxruntime
from graphkiln.migraphx import _program
from tests import small_models as models

X = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)
CPU = migraphx.get_target("cpu")
LAYER = models.dense_layer(X.T)
Range = migraphx.shape.dynamic_dimension


def test_the_calls_that_frigate_made(tmp_path):
    (tmp_path / "model").write_bytes(LAYER)
    parsed = migraphx.parse_onnx(str(tmp_path / "model"))
    assert not parsed.is_compiled()
    parsed.compile(CPU, offload_copy=True, fast_math=True)
    migraphx.save(parsed, str(tmp_path / "model.mxr"))
    assert graphkiln.load(tmp_path / "model.mxr").inputs[0].shape == (1, 4)

    for program in parsed, migraphx.load(str(tmp_path / "model.mxr")):
        assert program.is_compiled()
        assert program.get_parameter_names() == ["x"]
        assert program.get_parameter_shapes()["x"].lens() == [1, 4]
        [y] = program.run({"x": X[:1], "ignored": X})
        assert [y.get_shape()] == program.get_output_shapes() == [migraphx.shape(lens=[1, 3])]
        pointer = ctypes.cast(y.data_ptr(), ctypes.POINTER(ctypes.c_float))
        assert pointer[:3] == y.tolist() == np.frombuffer(y, np.float32).tolist() == [86, 14, 0]
        assert np.array(y).tolist() == [[86, 14, 0]]


@pytest.mark.parametrize("options", [{"default_dim_value": 3}, {"map_input_dims": {"x": [3, 4]}}])
def test_fixed_sizes(options):
    program = migraphx.parse_onnx_buffer(LAYER, **options)
    assert program.get_output_shapes()[0].lens() == [3, 3]
    program.compile(migraphx.get_target("ref"))
    [y] = program.run({"x": migraphx.argument(X)})
    assert y == migraphx.argument(np.maximum(X @ X.T, 0))


@pytest.mark.parametrize(
    "options",
    [
        {"default_dyn_dim_value": Range(1, 8)},
        {"map_dyn_input_dims": {"x": [Range(1, 8), Range(4, 4)]}},
    ],
)
def test_dynamic_sizes_are_saved(options, tmp_path):
    migraphx.save(migraphx.parse_onnx_buffer(LAYER, **options), tmp_path / "model.mxr")
    program = migraphx.load(tmp_path / "model.mxr")
    program.compile(CPU)
    assert program.get_parameter_shapes()["x"].dyn_dims() == [Range(1, 8), Range(4, 4)]
    assert program.get_output_shapes()[0].dyn_dims() == [Range(1, 8), Range(3, 3)]
    for x in X, X[:2]:
        np.testing.assert_array_equal(np.array(program.run({"x": x})[0]), np.maximum(x @ X.T, 0))


def test_dim_params_is_the_fourth_argument():
    source = models.add_relu(["batch", "length", "other"])
    program = migraphx.parse_onnx_buffer(
        source, 2, None, {"batch": Range(1, 8), "length": Range(5, 5)}
    )
    assert program.get_parameter_shapes()["b"].dyn_dims() == [Range(1, 8), Range(5, 5), Range(2, 2)]
    with pytest.raises(graphkiln.Error, match="map_input_dims="):
        migraphx.parse_onnx_buffer(source, 0, None, {"a": [1, 2, 3]})


def test_a_buffer_holds_what_a_file_does():
    contents = migraphx.save_buffer(migraphx.parse_onnx_buffer(LAYER, 3))
    assert graphkiln.load(contents).inputs[0].shape == (3, 4)
    [y] = migraphx.load_buffer(contents).run({"x": X})
    np.testing.assert_array_equal(np.array(y), np.maximum(X @ X.T, 0))


def test_a_scalar_has_one_axis():
    program = migraphx.parse_onnx_buffer(models.identity([], np.int64))
    program.compile(CPU)
    shape = program.get_parameter_shapes()["x"]
    [y] = program.run({"x": migraphx.fill_argument(shape, 7)})
    assert repr(shape) == repr(y.get_shape()) == "int64_type, {1}, {0}"
    assert y.tolist() == [7]


def test_tensorflow_images_are_channels_first(tmp_path):
    import tensorflow as tf

    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, 1, 4, 3], name="x")
        tf.negative(tf.add(x, [10.0, 20.0, 30.0], name="y"))
    path = tmp_path / "graph.pb"
    path.write_bytes(graph.as_graph_def().SerializeToString())

    plain = migraphx.parse_tf(path, is_nhwc=False, batch_size=2)
    assert plain.get_parameter_shapes()["x"].lens() == [2, 1, 4, 3]
    parsed = migraphx.parse_tf(path, map_input_dims={"x": [1, 3, 1, 4]}, output_names=["y"])
    parsed.compile(CPU)
    migraphx.save(parsed, tmp_path / "graph.mxr")
    files = tmp_path / "graph.mxr", Path(__file__).with_name("version_1_nhwc.mxr")
    for program in (
        parsed,
        *map(migraphx.load, files),
        migraphx.load_buffer(migraphx.save_buffer(parsed)),
    ):
        assert program.get_parameter_shapes()["x"].lens() == [1, 3, 1, 4]
        [y] = program.run({"x": X.reshape(1, 3, 1, 4)})
        assert [y.get_shape()] == program.get_output_shapes()
        assert y.tolist() == [4, 5, 6, 7, 18, 19, 20, 21, 32, 33, 34, 35]
    with pytest.raises(graphkiln.Error, match="not an ONNX one"):
        graphkiln.onnxruntime.InferenceSession(path)


@pytest.mark.parametrize(
    ("quantize", "precision"), [(migraphx.quantize_fp16, "f16"), (migraphx.quantize_bf16, "bf16")]
)
@pytest.mark.filterwarnings("ignore:.* runs in f32")
def test_quantising_sets_the_precision(monkeypatch, quantize, precision):
    asked, compile = [], graphkiln.compile
    monkeypatch.setattr(graphkiln, "compile", lambda s, **kw: asked.append(kw) or compile(s, **kw))
    program = migraphx.parse_onnx_buffer(LAYER)
    quantize(program)
    program.compile(CPU)
    assert (asked[-1]["target"], asked[-1]["precision"]) == ("cpu", precision)
    with pytest.raises(graphkiln.Error, match="quantise after parsing"):
        quantize(program)


@pytest.mark.filterwarnings("ignore:.*has no f16")
def test_int8_lasts_through_another_precision_and_saving(tmp_path):
    program = migraphx.parse_onnx_buffer(models.dense_layer(np.eye(4, dtype=np.float32)))
    migraphx.quantize_int8(program, CPU, [{"x": migraphx.argument(X[2:]), "ignored": X}])
    migraphx.quantize_fp16(program)
    migraphx.save(program, tmp_path / "model.mxr")
    program.compile(CPU)
    for each in program, migraphx.load(tmp_path / "model.mxr"):
        [y] = each.run({"x": np.float32([[0.005, 1.005, 5, 9]])})
        assert y.tolist() == pytest.approx([0, 1, 5, 5])  # In steps of 5 / 255, up to 5.


@pytest.mark.parametrize(("options", "result"), [({}, 1), ({"max_error": None}, 0)])
def test_int8_has_a_budget_unless_it_is_lifted(options, result, caplog):
    program = migraphx.parse_onnx_buffer(models.dense_layer(np.float32([[0], [1]])))
    sample = {"x": np.float32([[1000, 1]])}
    migraphx.quantize_int8(program, CPU, [sample], **options)
    program.compile(CPU)
    assert program.run(sample)[0].tolist() == [result]
    assert ("1 of 1 layers stayed in float" in caplog.text) == bool(result)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((CPU,), "there are no samples"),
        (("cpu", [{"x": X[:1]}]), "takes what get_target returns"),
        ((CPU, {"x": X[:1]}), "a list of dicts"),
        ((CPU, [{"x": X}]), "sample 0: "),
        ((CPU, [{"x": X[:1]}], ["add"]), "ins_names must list some of convolution, dot"),
        ((CPU, [{"x": X[:1]}], {"convolution"}), "nothing to quantise"),
    ],
)
def test_int8_refusals(arguments, message):
    with pytest.raises(graphkiln.Error, match=message):
        migraphx.quantize_int8(migraphx.parse_onnx_buffer(LAYER), *arguments)


@pytest.mark.parametrize(
    ("strides", "size", "qualities"),
    [
        (None, 12, {"packed", "standard"}),
        ([1, 2], 12, {"packed", "transposed"}),
        ([4, 1], 14, set()),
        ([0, 1], 6, {"broadcasted"}),
        ([0, 0], 2, {"broadcasted", "scalar"}),
    ],
)
def test_shapes(strides, size, qualities):
    shape = migraphx.shape(type="half", lens=[2, 3], strides=strides)
    assert (shape.ndim(), shape.elements(), shape.bytes()) == (2, 6, size)
    names = "packed", "standard", "transposed", "broadcasted", "scalar", "dynamic"
    assert {name for name in names if getattr(shape, name)()} == qualities
    assert migraphx.generate_argument(shape).get_shape() == shape


@pytest.mark.parametrize("type", migraphx.shape.type_t)
def test_generated_arguments_of_each_type(type):
    shape = migraphx.shape(type=type.name, lens=[8, 8])
    first = migraphx.generate_argument(shape)
    assert first.get_shape().type() == type
    assert first == migraphx.generate_argument(shape, seed=0)
    assert first != migraphx.generate_argument(shape, seed=1)
    assert migraphx.fill_argument(shape, 1).tolist() == [1] * 64


def test_an_argument_from_a_pointer_is_the_hosts_with_offload_copy():
    program = migraphx.parse_onnx_buffer(LAYER)
    program.compile(CPU)
    x = migraphx.argument_from_pointer(migraphx.shape(lens=[1, 4]), X[2].ctypes.data)
    (y,) = program.run_async({"x": x}, 0, "ihipStream_t")
    np.testing.assert_array_equal(y, np.maximum(X[2:] @ X.T, 0))


def test_a_missing_gpu_is_an_error(monkeypatch):
    monkeypatch.setattr(_program, "devices", lambda: [graphkiln.Device("opencl", 0, "", 0, False)])
    with pytest.raises(graphkiln.Error, match="no CUDA or OpenCL driver offers a GPU"):
        migraphx.get_target("gpu")


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda p: p.run({"x": X}), "not compiled"),
        (lambda p: p.compile("cpu"), "what get_target returns"),
        (lambda _: migraphx.to_gpu(X, host=True), "not supported"),
        (lambda _: migraphx.argument_from_pointer(migraphx.shape(lens=[1]), 0), "at address 0"),
        (lambda _: migraphx.get_target("fpga"), 'no target "fpga"'),
        (lambda _: migraphx.shape(type="text"), 'no element type "text"'),
        (lambda _: migraphx.shape(dyn_dims=[Range(1, 2)]).lens(), "is dynamic"),
        (lambda _: migraphx.parse_onnx_buffer(LAYER, map_input_dims={"z": [1]}), 'no input "z"'),
        (lambda _: migraphx.load("no such file.mxr"), "no such file.mxr"),
    ],
)
def test_misuse(misuse, message):
    with pytest.raises(graphkiln.Error, match=message):
        misuse(migraphx.parse_onnx_buffer(LAYER))
