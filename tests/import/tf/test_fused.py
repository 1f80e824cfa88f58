"""Grappler's fused operators, against the operators that they replace."""

import numpy as np
import pytest

import graphkiln

from .cases import Checker, assert_same, build, feed_of, rand, tf

X, FILTER, BIAS = rand(2, 6, 5, 3), rand(3, 3, 3, 4), rand(4)
STATISTICS = [rand(4, seed=1), BIAS, rand(4, seed=2), np.abs(rand(4, seed=3))]
WINDOW = {"strides": [1, 2, 2, 1], "padding": "SAME"}
ACTIVATIONS = {
    "Relu": tf.nn.relu,
    "Relu6": tf.nn.relu6,
    "Elu": tf.nn.elu,
    "LeakyRelu": lambda x: tf.nn.leaky_relu(x, 0.3),
    "Tanh": tf.tanh,
    "Sigmoid": tf.sigmoid,
    "GeluExact": tf.nn.gelu,
    "GeluApproximate": lambda x: tf.nn.gelu(x, approximate=True),
    "_MklSwish": lambda x: x * tf.sigmoid(x),
    "_MklFusedMish": lambda x: x * tf.tanh(tf.nn.softplus(x)),
    "_FusedHardSwish": lambda x: x * tf.nn.relu6(x + 3) / 6,
}


def run(op, arrays, target="ref", **attributes):
    """Runs a graph of one node. Python has no function that adds these."""
    graph = build(lambda *inputs: inputs[0], arrays, [x.shape for x in arrays]).graph.as_graph_def()
    node = graph.node[-1]
    node.op, node.input[:] = op, feed_of(arrays)
    for name, value in attributes.items():
        attribute = node.attr[name]
        if isinstance(value, list):
            is_text = isinstance(value[0], str)
            attribute.list.s.extend(text.encode() for text in value if is_text)
            attribute.list.i.extend([] if is_text else value)
        else:
            field = {str: "s", bool: "b", float: "f"}[type(value)]
            setattr(attribute, field, value.encode() if field == "s" else value)
    return graphkiln.compile(graph.SerializeToString(), target).run(feed_of(arrays))


def batch_norm(x):
    return tf.compat.v1.nn.fused_batch_norm(x, *STATISTICS, 0.01, is_training=False)[0]


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_product_with_a_bias_and_an_activation(name):
    x, weights = rand(5, 3) * 3, rand(4, 3)
    options = {"fused_ops": ["BiasAdd", name], "leakyrelu_alpha": 0.3, "transpose_b": True}
    wanted = ACTIVATIONS[name](x @ weights.T + BIAS)
    assert_same(run("_FusedMatMul", [x, weights, BIAS], **options), [wanted])


def test_a_convolution_with_a_batch_norm(check):
    options = {"fused_ops": ["FusedBatchNorm", "Relu"], "epsilon": 0.01, **WINDOW}
    wanted = tf.nn.relu(batch_norm(tf.nn.conv2d(X, FILTER, **WINDOW)))
    assert_same(run("_FusedConv2D", [X, FILTER, *STATISTICS], check.target, **options), [wanted])


def test_a_convolution_with_a_residual_and_channels_first():
    residual, first = rand(2, 6, 5, 4), lambda x: np.transpose(x, [0, 3, 1, 2])
    options = {"strides": [1] * 4, "padding": "SAME", "data_format": "NCHW"}
    arrays = [first(X), FILTER, BIAS, first(residual)]
    wanted = tf.nn.relu(tf.nn.conv2d(X, FILTER, 1, "SAME") + BIAS + residual)
    results = run("_FusedConv2D", arrays, fused_ops=["BiasAdd", "Add", "Relu"], **options)
    assert_same(results, [first(wanted)])


def test_depthwise_and_3d_convolutions():
    bias = rand(12)
    results = run("_FusedDepthwiseConv2dNative", [X, FILTER, bias], fused_ops=["BiasAdd"], **WINDOW)
    assert_same(results, [tf.nn.depthwise_conv2d(X, FILTER, **WINDOW) + bias])

    window = {"strides": [1] * 5, "padding": "VALID"}
    options = {"fused_ops": ["BiasAdd"], "data_format": "NDHWC", **window}
    results = run("_FusedConv3D", [X[None], FILTER[None], BIAS], **options)
    assert_same(results, [tf.nn.conv3d(X[None], FILTER[None], **window) + BIAS])


def test_a_batch_norm_with_a_side_input():
    x, side = rand(2, 3, 3, 4), rand(2, 3, 3, 4, seed=1)
    options = {"activation_mode": "Relu", "epsilon": 0.01, "is_training": False}
    results = run("_FusedBatchNormEx", [x, *STATISTICS, side], **options)
    assert_same(results, [tf.nn.relu(batch_norm(x) + side)])


def test_the_operators_of_onednn():
    x, scale, mask = rand(2, 3, 4), rand(1), rand(2, 1, 3)
    options = {"fused_ops": ["Mul", "Add"], "adj_y": True}
    results = run("_MklFusedBatchMatMulV2", [x, x, scale, mask], **options)
    assert_same(results, [x @ x.swapaxes(1, 2) * scale + mask])

    standard = (x - x.mean(2, keepdims=True)) / np.sqrt(x.var(2, keepdims=True) + 1e-3)
    assert_same(run("_MklLayerNorm", [x, STATISTICS[0], BIAS]), [standard * STATISTICS[0] + BIAS])
    assert_same(run("_MklSwish", [x]), [x * tf.sigmoid(x)])


def test_a_chain_of_unary_operators():
    results = run("_UnaryOpsComposition", [X], op_names=["Abs", "Sqrt", "Neg"])
    assert_same(results, [-np.sqrt(np.abs(X))])


@pytest.mark.parametrize(("mode", "corners"), [("REFLECT", True), ("SYMMETRIC", False)])
def test_padding_and_resizing_in_a_convolution(mode, corners):
    def function(x):
        options = {"paddings": [[0, 0], [1, 2], [2, 0], [0, 0]], "filter": FILTER, "mode": mode}
        resized = tf.raw_ops.FusedResizeAndPadConv2D(
            input=x, size=[9, 4], resize_align_corners=corners, **options, **WINDOW
        )
        return resized, tf.raw_ops.FusedPadConv2D(input=x, **options, **WINDOW)

    Checker("ref")(function, X[:1])  # TensorFlow repeats the first image of a batch


@pytest.mark.parametrize(
    ("fused_ops", "message"),
    [(["BiasAdd", "Requantize"], '"Requantize" is not supported'), (["Relu"], "has 3 inputs")],
)
def test_what_is_refused(fused_ops, message):
    with pytest.raises(graphkiln.Error, match=message):
        run("_FusedConv2D", [X, FILTER, BIAS], fused_ops=fused_ops, **WINDOW)
