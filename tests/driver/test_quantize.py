import os
import pickle
import pty
import re
import select
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import graphkiln
from tests.small_models import add_relu, count_to_n, dense_layer, model, node, tensor

VERSION_1 = Path(__file__).with_name("version_1_int8.kiln")


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def rounded_input(x, low, high):
    """As u8 codes over that range, with zero included."""
    low, high = min(float(low), 0), max(float(high), 0)
    scale, zero = np.float32((high - low) / 255), round(-low * 255 / (high - low))
    return (np.clip(np.rint(x / scale) + zero, 0, 255) - zero).astype(np.float64) * scale


def rounded_weights(w, axis):
    others = tuple(a for a in range(w.ndim) if a != axis)
    scale = np.abs(w).max(others, keepdims=True) / np.float32(127)
    return np.rint(w / np.where(scale > 0, scale, 1)).astype(np.float64) * scale


def convolve(x, w):
    """3 x 3, with a padding of 1."""
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    return np.einsum("nchwij,ocij->nohw", windows, w)


def relative_error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def assert_close(got, want):
    """Far closer than a rounding to 8 bits is."""
    np.testing.assert_allclose(got, want, atol=1e-5 * np.abs(want).max(), rtol=0)


def quantized(source, xs, target="cpu", **options):
    exact = graphkiln.compile(source, target=target)
    return graphkiln.quantize_int8(exact, [{"x": x} for x in xs], **options)


# Its columns have very different sizes, and one is zero.
W = normal(48, 40) * np.linspace(0, 3, 40, dtype=np.float32) ** 3
X = normal(9, 48) + np.float32(0.5)


@pytest.mark.parametrize("target", ["cpu", "ref"])
def test_a_matmul_of_any_batch(target):
    int8 = quantized(dense_layer(W), [X[:1], X[1:4], X[4:]], target, estimator="minmax")
    for x in X, 2 * normal(5, 48):  # The second passes the range.
        want = rounded_input(x, X.min(), X.max()) @ rounded_weights(W, 1)
        assert_close(int8.run({"x": x})["y"], want.clip(0))
    assert int8.compile_count == 1


def test_the_report_gives_the_errors_of_the_layer_and_of_the_outputs():
    exact = graphkiln.compile(dense_layer(W))
    int8 = graphkiln.quantize_int8(exact, [{"x": X[:4]}, {"x": X[4:]}], estimator="minmax")
    got, want = rounded_input(X, X.min(), X.max()) @ rounded_weights(W, 1), X @ W
    [layer] = int8.quantization.layers
    assert (layer.name, layer.is_int8) == ("product", True)
    assert layer.error == pytest.approx(relative_error(got, want), rel=1e-3)
    error = relative_error(got.clip(0), want.clip(0))
    assert int8.quantization.error == pytest.approx(error, rel=1e-3)
    assert exact.quantization is None
    assert_close(exact.run({"x": X})["y"], want.clip(0))


def with_weights(text):
    source = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> g {text}')
    source.graph.initializer.append(onnx.numpy_helper.from_array(W, "w"))
    return source.SerializeToString()


@pytest.mark.parametrize(
    ("kind", "nodes"),
    [
        ("seq(float[])", "y = SplitToSequence(p, sizes)"),
        ("float[]", "m = Greater(p, low) at = Reshape(m, flat) k = Compress(p, at) y = Squeeze(k)"),
    ],
)
def test_the_error_of_an_output_whose_structure_the_run_tells(kind, nodes):
    source = with_weights(f"""(float[n, 48] x, int64[k] sizes) => ({kind} y)
        <float low = {{-1e9}}, int64[1] flat = {{-1}}> {{ p = MatMul(x, w) {nodes} }}""")
    samples = [{"x": X[:4], "sizes": np.int64([1, 3])}, {"x": X[4:], "sizes": np.int64([1, 2, 2])}]
    int8 = graphkiln.quantize_int8(graphkiln.compile(source), samples, estimator="minmax")
    got = rounded_input(X, X.min(), X.max()) @ rounded_weights(W, 1)
    assert int8.quantization.error == pytest.approx(relative_error(got, X @ W), rel=1e-3)


def test_a_sequence_that_int8_makes_longer_or_shorter():
    source = with_weights("""(float[n, 48] x) => (seq(float[]) y)
        <float nil = {0}, int64[1] flat = {-1}> {
        p = MatMul(x, w) all = Reshape(p, flat) up = Greater(all, nil) kept = Compress(all, up)
        y = SplitToSequence(kept)
    }""")
    xs = normal(20, 10, 48)
    int8 = quantized(source, xs, estimator="minmax", max_error=None)
    assert {-1, 1} <= {len(int8.run({"x": x})["y"]) - np.count_nonzero(x @ W > 0) for x in xs}
    assert 0 < int8.quantization.error < 2


def test_a_convolution_takes_in_its_batch_norm_and_keeps_its_sizes_symbolic():
    w, bias, gain, shift, mean = normal(16, 8, 3, 3), *normal(4, 16)
    variance = np.linspace(0.01, 4, 16, dtype=np.float32)
    nodes = [
        node("Conv", ["x", "w", "b"], "c", pads=[1] * 4),
        node("BatchNormalization", ["c", "gain", "shift", "mean", "var"], "y", epsilon=0.0),
    ]
    weights = {"w": w, "b": bias, "gain": gain, "shift": shift, "mean": mean, "var": variance}
    source = model(nodes, [tensor("x", ["n", 8, "h", "w"])], [tensor("y", None)], **weights)
    sample, x = normal(2, 8, 6, 7), normal(1, 8, 5, 9)
    int8 = quantized(source, [sample], estimator="minmax")

    factor = gain / np.sqrt(variance)
    folded = w * factor[:, None, None, None]
    want = convolve(rounded_input(x, sample.min(), sample.max()), rounded_weights(folded, 0))
    assert_close(int8.run({"x": x})["y"], want + ((bias - mean) * factor + shift)[:, None, None])
    got = convolve(rounded_input(sample, sample.min(), sample.max()), rounded_weights(folded, 0))
    [layer] = int8.quantization.layers
    assert layer.name == "c"
    assert layer.error == pytest.approx(relative_error(got, convolve(sample, folded)), rel=1e-3)


def test_a_tensorflow_graph():
    import tensorflow as tf

    w, x = normal(3, 3, 8, 16), normal(2, 6, 7, 8)
    with tf.Graph().as_default() as graph:
        image = tf.compat.v1.placeholder(tf.float32, [None, None, None, 8], "x")
        padded = tf.pad(image, [(0, 0), (1, 1), (1, 1), (0, 0)])
        tf.nn.relu(tf.nn.conv2d(padded, w, 1, "VALID", name="conv"), "y")
    exact = graphkiln.compile(graph.as_graph_def().SerializeToString(), outputs=["y"])
    int8 = pickle.loads(
        pickle.dumps(graphkiln.quantize_int8(exact, [{"x": x}], estimator="minmax"))
    )
    inputs = rounded_input(x, x.min(), x.max()).transpose(0, 3, 1, 2)
    want = convolve(inputs, rounded_weights(w, 3).transpose(3, 2, 0, 1)).transpose(0, 2, 3, 1)
    assert_close(int8.run({"x": x})["y"], want.clip(0))
    assert [layer.name for layer in int8.quantization.layers] == ["conv"]


def test_a_saved_model_that_calls_one_function_twice(tmp_path):
    import tensorflow as tf

    module = tf.Module()
    module.w = tf.Variable(W)
    layer = tf.function(lambda x: x @ module.w)
    both = tf.function(lambda x: {"y": layer(x), "z": layer(-3 * x)})
    signature = both.get_concrete_function(tf.TensorSpec([None, 48], name="x"))
    tf.saved_model.save(module, tmp_path, signature)
    int8 = pickle.loads(pickle.dumps(quantized(tmp_path, [X], estimator="minmax")))
    seen, outputs = np.vstack([X, -3 * X]), int8.run({"x": X})
    want = rounded_input(seen, seen.min(), seen.max()) @ rounded_weights(W, 1)
    assert_close(np.vstack([outputs["y"], outputs["z"]]), want)


def test_a_model_of_halves():
    w, x = W.astype(np.float16), X.astype(np.float16)
    ports = [tensor("x", x.shape, np.float16)], [tensor("y", None, np.float16)]
    source = model([node("MatMul", ["x", "w"], "y")], *ports, w=w)
    got = quantized(source, [x], estimator="minmax").run({"x": x})["y"]
    want = rounded_input(np.float32(x), x.min(), x.max()) @ rounded_weights(np.float32(w), 1)
    np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-4)


def test_a_model_that_is_compiled_for_each_rank():
    source = model([node("MatMul", ["x", "w"], "y")], [tensor("x", None)], [tensor("y", None)], w=W)
    int8 = quantized(source, [X[0], X[1:]], estimator="minmax")
    want = rounded_input(X, X.min(), X.max()) @ rounded_weights(W, 1)
    assert_close(int8.run({"x": X.reshape(3, 3, 48)})["y"], want.reshape(3, 3, 40))


def chosen_range(values, **options):
    """Read back from what an identity matrix makes of huge inputs."""
    ports = [tensor("x", ["n", 2])], [tensor("y", None)]
    source = model([node("MatMul", ["x", "w"], "y")], *ports, w=np.eye(2, dtype=np.float32))
    int8 = quantized(source, np.split(values.reshape(-1, 2), 4), max_error=None, **options)
    return int8.run({"x": np.float32([[-1e6, 1e6]])})["y"][0]


HEAVY_TAILED = np.random.default_rng(0).laplace(0.5, 1, 400_000).astype(np.float32)


def test_the_percentile_estimator():
    low, high = np.percentile(HEAVY_TAILED, [1, 99])
    got = chosen_range(HEAVY_TAILED, estimator="percentile", percentile=99)
    np.testing.assert_allclose(got, [low, high], atol=(high - low) / 255)


def test_the_percentile_of_a_sparse_input_is_not_an_empty_range():
    values = np.zeros(40_000, np.float32)
    values[7] = 3
    np.testing.assert_allclose(chosen_range(values, estimator="percentile"), [0, 3], rtol=1e-6)


def test_the_mse_estimator_does_as_well_as_a_search():
    def error(low, high):
        return relative_error(rounded_input(HEAVY_TAILED, low, high), HEAVY_TAILED)

    low, high, shares = HEAVY_TAILED.min(), HEAVY_TAILED.max(), np.linspace(0.6, 1, 6)
    least = min(error(low * a, high * b) for a in shares for b in shares)
    assert error(*chosen_range(HEAVY_TAILED, estimator="mse")) < 1.005 * least < error(low, high)


def two_layers():
    """The first ignores a huge channel, which leaves few codes for the others."""
    first, x = normal(48, 48), X.copy()
    first[0], x[:, 0] = 0, 200
    nodes = [node("MatMul", ["x", "first"], "hurt"), node("MatMul", ["hurt", "w"], "y")]
    source = model(nodes, [tensor("x", ["n", 48])], [tensor("y", None)], first=first, w=W)
    return source, x, x.astype(np.float64) @ first @ W


@pytest.mark.parametrize(
    ("max_error", "in_int8"),
    [(None, [True, True]), (1, [True, True]), (0.03, [False, True]), (0, [False, False])],
)
def test_the_worst_layers_stay_in_float_to_meet_a_budget(max_error, in_int8):
    source, x, want = two_layers()
    int8 = quantized(source, [x], max_error=max_error)
    report = int8.quantization
    assert [layer.name for layer in report.layers] == ["hurt", "y"]
    assert [layer.is_int8 for layer in report.layers] == in_int8
    assert report.error == pytest.approx(relative_error(int8.run({"x": x})["y"], want), abs=1e-5)
    assert max_error is None or report.error <= max_error


def test_a_budget_spares_the_layer_that_harms_the_outputs_most():
    """The first result is mostly an offset. Its error looks small until the offset is taken off."""
    x = X + np.float32(30)
    first = 1 + normal(48, 48) / np.float32(10)
    nodes = [
        node("MatMul", ["x", "first"], "offset"),
        node("Sub", ["offset", "mean"], "centred"),
        node("MatMul", ["centred", "w"], "y"),
    ]
    weights = {"first": first, "mean": (x @ first).mean(0), "w": W}
    source = model(nodes, [tensor("x", ["n", 48])], [tensor("y", None)], **weights)
    layers = quantized(source, [x], max_error=0.015).quantization.layers
    assert [(layer.name, layer.is_int8) for layer in layers] == [("y", True), ("offset", False)]


def test_the_error_of_labels_is_the_share_that_differs():
    nodes = [node("MatMul", ["x", "w"], "p"), node("ArgMax", ["p"], "y", axis=1, keepdims=0)]
    w, x = normal(48, 40), normal(200, 48)
    w[0], x[:, 0] = 0, 200
    source = model(nodes, [tensor("x", ["n", 48])], [tensor("y", None, np.int64)], w=w)
    int8 = quantized(source, [x], max_error=None)
    share = np.mean(int8.run({"x": x})["y"] != (x @ w).argmax(1))
    assert 0 < int8.quantization.error == pytest.approx(share)
    note = quantized(source, [x]).quantization.note
    assert f"{share:.3g}, and the budget is 0.1. That is the share of its elements" in note


def test_the_default_budget_is_met_and_explained(caplog):
    source, x, want = two_layers()
    unbounded = quantized(source, [x], max_error=None).quantization
    assert unbounded.error > 0.1
    assert (unbounded.note, caplog.messages) == ("", [])

    int8 = quantized(source, [x])
    assert 0 < relative_error(int8.run({"x": x})["y"], want) <= 0.1
    assert int8.quantization.note.startswith("1 of 2 layers stayed in float. With every layer")
    assert f'output "y" has an error of {unbounded.error:.3g},' in int8.quantization.note
    assert caplog.messages == [f"<bytes>: {int8.quantization.note}"]


def detector(threshold):
    """Gives where the scores pass the threshold. In int8 they are all 0."""
    w, x = np.eye(48, dtype=np.float32), X.copy()
    w[0], x[:, 0] = 0, 1e4
    nodes = [
        node("MatMul", ["x", "w"], "scores"),
        node("Greater", ["scores", "threshold"], "passes"),
        node("NonZero", ["passes"], "found"),
    ]
    ports = [tensor("x", X.shape)], [tensor("found", None, np.int64)]
    return model(nodes, *ports, w=w, threshold=np.float32(threshold)), x


def test_an_output_that_changes_shape_keeps_its_layers_in_float_and_says_so():
    source, x = detector(1)
    int8 = quantized(source, [x])
    np.testing.assert_array_equal(int8.run({"x": x})["found"], np.nonzero((x > 1) & (x < 1e4)))
    pattern = '1 of 1 layers stayed in float, so .* no faster .* "found" .* Its shape changes'
    assert re.match(pattern, int8.quantization.note)


def test_an_output_that_the_samples_leave_empty_is_named():
    source, x = detector(100)
    assert quantized(source, [x]).quantization.note.startswith('Output "found" is empty on every')


ENDLESS = """
import graphkiln, numpy, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    x = numpy.ones((1, 48), numpy.float32)
    samples = [{"x": x, "n": numpy.array(n)} for n in (1, -1)]
    graphkiln.quantize_int8(graphkiln.compile(sys.argv[1]), samples)
except KeyboardInterrupt:
    sys.exit(7)
"""


def test_progress_shows_on_a_terminal_and_ctrl_c_ends_the_work(tmp_path):
    counting = onnx.load_from_string(count_to_n()).graph
    nodes = [*counting.node, node("MatMul", ["x", "weights"], "product")]
    ports = [*counting.input, tensor("x", [1, 48])], [*counting.output, tensor("product", None)]
    constants = {x.name: onnx.numpy_helper.to_array(x) for x in counting.initializer}
    (tmp_path / "m.onnx").write_bytes(model(nodes, *ports, weights=W, **constants))

    screen, terminal = pty.openpty()
    command = [sys.executable, "-c", ENDLESS, tmp_path / "m.onnx"]
    environment = os.environ | {"PYTHONPATH": str(Path(graphkiln.__file__).parents[1])}
    with subprocess.Popen(command, stderr=terminal, env=environment) as process:
        os.close(terminal)
        try:
            text = b""
            while b"\rrunning in float, sample 1 of 2: " not in text:
                assert select.select([screen], [], [], 60)[0], text
                text += os.read(screen, 1000)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 7
        finally:
            process.kill()
            os.close(screen)


def test_what_cannot_be_calibrated_stays_in_float():
    nodes = [
        node("MatMul", ["x", "w"], "usual"),
        node("MatMul", ["state", "w"], "only_zeros"),
        node("MatMul", ["x", "other"], "no_weights"),
    ]
    inputs = [tensor("x", X.shape), tensor("state", X.shape), tensor("other", W.shape)]
    source = model(nodes, inputs, [tensor(each.output[0], None) for each in nodes], w=W)
    int8 = graphkiln.quantize_int8(
        graphkiln.compile(source), [{"x": X, "state": 0 * X, "other": W}]
    )
    layers = {layer.name: layer.is_int8 for layer in int8.quantization.layers}
    assert layers == {"usual": True, "only_zeros": False}
    assert int8.quantization.note.endswith("The samples give 1 of them nothing but zeros.")
    outputs = int8.run({"x": X, "state": X, "other": W})
    assert_close(outputs["only_zeros"], X @ W)
    assert_close(outputs["no_weights"], X @ W)


def test_it_is_saved_pickled_and_calibrated_again(tmp_path):
    source, x, _ = two_layers()
    int8 = quantized(source, [x], max_error=0.03)
    int8.save(tmp_path / "m.kiln")
    for copy in graphkiln.load(tmp_path / "m.kiln"), pickle.loads(pickle.dumps(int8)):
        assert copy.quantization == int8.quantization
        np.testing.assert_array_equal(copy.run({"x": x})["y"], int8.run({"x": x})["y"])
    again = graphkiln.quantize_int8(copy, [{"x": X}])
    assert again.quantization == quantized(source, [X]).quantization


def test_a_file_of_version_1():
    """It holds (2 * x) @ w @ w, calibrated on inputs from -1 to 3, with "y" left in float."""
    int8 = graphkiln.load(VERSION_1)
    w, x = np.float32([[1, 0.3], [-0.7, 2]]), np.float32([[0.123, 2.5], [-4, 1.01]])
    assert_close(int8.run({"x": x})["y"], rounded_input(2 * x, -2, 6) @ rounded_weights(w, 1) @ w)
    layers = (("y", 0.5, False), ("product", 0.25, True))
    layers = tuple(graphkiln.Quantization.Layer(*layer) for layer in layers)
    assert int8.quantization == graphkiln.Quantization(0.125, layers)


def test_a_generator_may_fill_one_array_again():
    def samples(buffer):
        for row in X:
            buffer[:] = row
            yield {"x": buffer}

    exact = graphkiln.compile(dense_layer(W))
    int8 = graphkiln.quantize_int8(exact, samples(np.empty((1, 48), np.float32)))
    assert int8.quantization == quantized(dense_layer(W), X[:, None]).quantization


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([], "there are no samples"),
        ({"x": X}, "must be a list of dicts of arrays, not dict"),
        (None, "must be a list of dicts of arrays, not NoneType"),
        ([X], "sample 0 must be a dict of arrays by input name, not ndarray"),
        ([{"x": X}, {}], 'sample 1: input "x" .* is missing'),
        ([{"x": X, "z": X}], 'sample 0: there is no input "z"'),
        ([{"x": X[:, :5]}], r"sample 0: .*\[9, 5\]"),
        ([{"x": np.float64(X)}], "sample 0: .*f64"),
        ([{"x": "text"}], 'sample 0: input "x" must be f32.*, but is string'),
        ([{"x": X[:0]}], "sample 0: it has no elements"),
        ([{"x": X}, {"x": X * np.nan}], 'sample 1: input "x" holds -?nan'),
        ([{"x": X + np.inf}], 'sample 0: input "x" holds inf'),
        ([{"x": X * 0}], "nothing but zeros"),
    ],
)
def test_bad_samples(samples, message):
    with pytest.raises(graphkiln.Error, match=message):
        graphkiln.quantize_int8(graphkiln.compile(dense_layer(W), target="ref"), samples)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": "best"}, 'no estimator "best"; use minmax, percentile or mse'),
        ({"percentile": 0.99}, "above 50 and at most 100, not 0.99"),
        ({"max_error": -1}, "0 or more"),
        ({"max_error": np.nan}, "0 or more"),
        ({"max_error": "1%"}, "max_error must be a number or None"),
        ({"operators": ["relu"]}, '"relu" cannot be quantised'),
        ({"operators": []}, "no operators"),
        ({"operators": ["conv"]}, "nothing to quantise"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(graphkiln.Error, match=message):
        quantized(dense_layer(W), [X], "ref", **options)


def test_bad_models():
    with pytest.raises(graphkiln.Error, match="takes what compile returns, not str"):
        graphkiln.quantize_int8("model.onnx", [{"x": X}])
    with pytest.raises(graphkiln.Error, match="nothing to quantise"):
        graphkiln.quantize_int8(graphkiln.compile(add_relu(X.shape)), [{"a": X, "b": X}])
    nodes = [node("Log", ["x"], "log"), node("MatMul", ["log", "w"], "y")]
    source = model(nodes, [tensor("x", X.shape)], [tensor("y", None)], w=W)
    with pytest.raises(graphkiln.Error, match='sample 1: the input of layer "y" is not finite'):
        quantized(source, [abs(X), X])
