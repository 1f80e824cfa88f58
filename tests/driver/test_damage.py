"""Whatever becomes of a file's bytes, using it ends in a result or a clear error."""

import importlib
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import xxhash
from PIL import Image

from tests import small_models
from tests.driver.damage import Sample, mutations, truncations

ONNX_MODELS = {
    "image": """(float[n, 2, 4, 4] x) => (float[?, ?] y)
        <float[2, 1, 2, 2] w = {1, 2, 3, 4, 5, 6, 7, 8}, float[2] b = {1, 2},
         float[4] k = {1, 1, 2, 2}, int64[2] s = {0, -1}, int64[8] p = {0, 0, 1, 0, 0, 0, 0, 1}> {
        c = Conv <group = 2, pads = [1, 1, 0, 0], strides = [2, 1], dilations = [1, 1]> (x, w, b)
        d = BatchNormalization(c, b, b, b, b)
        e = MaxPool <kernel_shape = [2, 2], strides = [1, 1], ceil_mode = 1> (d)
        f = Resize <mode = "linear"> (e, , k)
        g = ConvTranspose <strides = [2, 2]> (f, w)
        h = Pad <mode = "reflect"> (g, p)
        i, j = Split <axis = 3, num_outputs = 2> (h)
        l = Concat <axis = 3> (j, i)
        y = Reshape(l, s)
    }""",
    "text": """(int64[n, 3] x) => (float[?, ?, ?] y, int64[?, ?, ?] z)
        <float[2, 2] t = {1, 2, 3, 4}, float[2] b = {1, 2}, int64[1] o = {1}, int64[1] m = {-1},
         float s = {0.5}, int8 u = {3}> {
        a = Gather <axis = 0> (t, x)
        c = LayerNormalization <axis = -1> (a, b, b)
        d = Transpose <perm = [0, 2, 1]> (c)
        e = MatMul(c, d)
        f = Softmax <axis = 2> (e)
        g = QuantizeLinear(f, s, u)
        h = DequantizeLinear(g, s, u)
        i = Slice(h, o, m, o, o)
        j = ReduceMean <keepdims = 1> (i, o)
        y, z = TopK <axis = 2> (j, o)
    }""",
    "control": """(float[2] x, bool c) => (float[2] y, float[?, 2] z) <int64 n = {3}> {
        a = If(c) <then_branch = t () => (float[2] p) { p = local.Twice(x) },
                   else_branch = e () => (float[2] q) { q = Neg(x) }>
        y, z = Loop(n, c, a) <body = b (int64 i, bool g, float[2] v) => (bool h, float[2] w,
                                                                         float[2] s) {
            h = Identity(g)
            f = Cast <to = 1> (i)
            w = Add(v, f)
            s = Abs(w)
        }>
    }
    <domain: "local", opset_import: ["" : 18]> Twice (a) => (b) { b = Add(a, a) }""",
    "classical": """(string[n] x) => (string[?] y, seq(map(string, float[])) z) {
        a = com.microsoft.Tokenizer <mark = 1, mincharnum = 1, pad_value = "#",
                                     separators = [" ", ",+"]> (x)
        b = ai.onnx.ml.LabelEncoder <keys_strings = ["a", "b"], values_floats = [1.0, 2.0],
                                     default_float = 0.5> (a)
        y, c = ai.onnx.ml.TreeEnsembleClassifier <
            nodes_treeids = [0, 0, 0, 1], nodes_nodeids = [0, 1, 2, 0],
            nodes_featureids = [1, 0, 0, 0], nodes_values = [1.5, 0.0, 0.0, 0.0],
            nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF", "LEAF"],
            nodes_truenodeids = [1, 0, 0, 0], nodes_falsenodeids = [2, 0, 0, 0],
            nodes_missing_value_tracks_true = [1, 0, 0, 0],
            class_treeids = [0, 0, 1], class_nodeids = [1, 2, 0], class_ids = [0, 1, 2],
            class_weights = [1.0, 2.0, 0.5], classlabels_strings = ["p", "q", "r"],
            post_transform = "SOFTMAX"> (b)
        z = ai.onnx.ml.ZipMap <classlabels_strings = ["p", "q", "r"]> (c)
    }""",
}


def write_onnx(folder, name):
    opsets = '"" : 18, "local" : 1, "ai.onnx.ml" : 3, "com.microsoft" : 1'
    header = f"<ir_version: 9, opset_import: [{opsets}]> model "
    path = folder / "model.onnx"
    onnx.save(onnx.parser.parse_model(header + ONNX_MODELS[name]), path)
    return Sample("source", path, path)


def write_tensorflow(folder, file):
    tf = importlib.import_module("tensorflow")
    v1, is_frozen = tf.compat.v1, file == "frozen.pb"
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 4, 4, 1], "x")
        w = (tf.constant if is_frozen else v1.Variable)(np.ones((2, 2, 1, 2), np.float32), name="w")
        y = tf.nn.conv2d(x, w, 1, "SAME", name="c")
        if is_frozen:
            y = tf.nn.max_pool2d(tf.pad(y, [[0, 0], [1, 0], [0, 1], [0, 0]]), 2, 2, "VALID")
            y = tf.reduce_mean(tf.transpose(y[:, ::-1, 0], [0, 2, 1]), 1)
            tf.while_loop(lambda i, _: i < 2, lambda i, v: [i + 1, -v], [0, y], name="l")
            (folder / file).write_bytes(graph.as_graph_def().SerializeToString(deterministic=True))
            return Sample("source", folder / file, folder / file)
        session.run(w.initializer)
        v1.saved_model.simple_save(session, str(folder / "saved"), {"x": x}, {"y": y})
    return Sample("source", folder / "saved", folder / "saved" / file)


def write_tflite(folder, name):
    lite = importlib.import_module("tests.import.tflite.cases")
    graph, steps = lite.new_graph(), lite.Quantized(np.int8, 0.1)
    x = graph.op("QUANTIZE", graph.input(np.ones((1, 4, 4, 1), np.float32)), gives=steps)
    window = {"options": "Conv2D", "stride_h": 2, "stride_w": 1, "gives": steps}
    y = graph.op("CONV_2D", x, lite.quants(2, 2, 2, 1, scale=[1, 2]), lite.i32(1, 2), **window)
    graph.give(graph.op("TRANSPOSE", y, lite.i32(3, 1, 2, 0), gives=steps))
    (folder / name).write_bytes(graph.serialize())
    return Sample("source", folder / name, folder / name)


def write_saved(folder, name):
    """These hold the kernels of another build, so no damaged machine code is run."""
    path = Path(shutil.copy(Path(__file__).with_name(name), folder))
    return Sample("saved", path, path)


def write_input(folder, name):
    (folder / "model.onnx").write_bytes(small_models.identity(["h", "w", 3], np.uint8))
    pixels, path = np.arange(18, dtype=np.uint8).reshape(2, 3, 3), folder / name
    if path.suffix == ".npy":
        np.save(path, np.asfortranarray(pixels))
    elif path.suffix == ".npz":
        np.savez_compressed(path, x=pixels)
    else:
        Image.fromarray(pixels).save(path)
    return Sample("input", path, path)


# Each with its writer, and its number of mutations. The program starts anew for each input.
SAMPLES = {
    **dict.fromkeys(ONNX_MODELS, (write_onnx, 2000)),
    "frozen.pb": (write_tensorflow, 5000),
    "saved_model.pb": (write_tensorflow, 4000),
    "variables/variables.index": (write_tensorflow, 1000),
    "model.tflite": (write_tflite, 4000),
    "version_1.kiln": (write_saved, 2500),
    "version_1_int8.kiln": (write_saved, 2500),
    **dict.fromkeys(["x.npy", "x.npz", "x.bmp"], (write_input, 300)),
}


def resealed(content):
    """With the checksum of a saved model, which would otherwise stop every mutation."""
    return content[:-16] + xxhash.xxh3_128_digest(content[:-16])


def check(sample, changes):
    sound, *outcomes = sample.outcomes([sample.file.read_bytes(), *changes.values()])
    assert sound == "result"
    outcomes = dict(zip(changes, outcomes, strict=True))
    assert not {change: text for change, text in outcomes.items() if text.startswith("fault")}
    assert any(text.startswith("error") for text in outcomes.values())


def check_mutations(folder, name, count):
    sample = SAMPLES[name][0](folder, name)
    changes = mutations(sample.file.read_bytes(), count)
    if sample.use == "saved":
        changes = {change: resealed(content) for change, content in changes.items()}
    check(sample, changes)


@pytest.mark.parametrize("name", ["control", "frozen.pb", "model.tflite", "version_1.kiln"])
def test_a_few_mutations(tmp_path, name):
    check_mutations(tmp_path, name, 60)


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLES)
def test_many_mutations(tmp_path, name):
    check_mutations(tmp_path, name, SAMPLES[name][1])


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLES)
def test_every_truncation(tmp_path, name):
    sample = SAMPLES[name][0](tmp_path, name)
    check(sample, truncations(sample.file.read_bytes()))
