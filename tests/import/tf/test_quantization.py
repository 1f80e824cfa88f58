"""Real quantised types. The operators that only imitate them are in test_nn.py."""

import numpy as np
import pytest

import graphkiln

from .cases import Checker, assert_same, build, rand, tf

ops = tf.raw_ops
PLAIN = {
    tf.quint8: np.uint8,
    tf.qint8: np.int8,
    tf.quint16: np.uint16,
    tf.qint16: np.int16,
    tf.qint32: np.int32,
}
MODES = ["MIN_COMBINED", "MIN_FIRST", "SCALED"]
RANGES = [(-1.3, 2.1), (0.5, 0.5), (-3.0, 0.25), (0.0, 0.0)]


def levels(dtype):
    limits = np.iinfo(PLAIN[dtype])
    last = min(limits.max, 2**31 - 128)  # TensorFlow overflows beyond it
    return np.linspace(limits.min, last, 12).astype(PLAIN[dtype]).reshape(4, 3)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", PLAIN)
def test_dequantize(mode, dtype):
    def function(q):
        return [
            tf.quantization.dequantize(tf.bitcast(q, dtype), *ends, mode, narrow_range=narrow)
            for ends in RANGES
            for narrow in (False, True)
        ]

    Checker("ref")(function, levels(dtype))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", [tf.quint8, tf.qint8, tf.quint16, tf.qint16])
def test_quantize(mode, dtype):
    def function(x):
        results = [
            tf.quantization.quantize(x, *ends, dtype, mode, narrow_range=narrow)
            for ends in RANGES
            for narrow in (False, True)
        ]
        return [(tf.bitcast(q, PLAIN[dtype]), low, high) for q, low, high in results]

    Checker("ref")(function, rand(40) * 2)


@pytest.mark.parametrize("rounding", ["HALF_AWAY_FROM_ZERO", "HALF_TO_EVEN"])
def test_ties(check, rounding):
    def function(x):
        q = tf.quantization.quantize(x, -128, 127, tf.qint8, "SCALED", rounding)[0]
        return tf.bitcast(q, tf.int8)

    check(function, np.float32([-2.5, -1.5, -0.5, 0.49999997, 0.5, 1.5, 2.5]), shapes=[[None]])


@pytest.mark.parametrize("mode", ["MIN_COMBINED", "SCALED"])
def test_there_and_back_with_a_range_for_each_channel(check, mode):
    def function(x):
        ends = tf.reduce_min(x, [0, 2]), tf.reduce_max(x, [0, 2])
        quantized = tf.quantization.quantize(x, *ends, tf.qint8, mode, axis=1)
        return tf.quantization.dequantize(*quantized, mode, axis=1)

    check(function, rand(2, 3, 5), shapes=[[None] * 3])


def test_weights_behind_a_dequantize(check):
    def function(x):
        weights = tf.constant(levels(tf.quint8), tf.quint8)
        return x @ tf.quantization.dequantize(weights, -1.3, 2.1, "MIN_FIRST")

    check(function, rand(2, 4), shapes=[[None, 4]])


def test_a_range_that_is_backwards():
    function = lambda x, end: tf.quantization.quantize(x, end, -end, tf.qint8)[1]  # noqa: E731
    Checker("ref").refuses("must not be less", function, rand(3), np.float32(1))


@pytest.mark.parametrize("range_given", [False, True])
def test_the_first_quantize_and_dequantize(range_given):
    """TensorFlow no longer runs it, and replaced it with V2."""

    def function(x):
        options = {"num_bits": 4, "range_given": range_given, "name": "q"}
        return ops.QuantizeAndDequantizeV2(input=x, input_min=-1.0, input_max=0.7, **options)

    x = rand(20)
    graph = build(function, [x], [[20]])
    old = graph.graph.as_graph_def()
    [node] = (node for node in old.node if node.name == "q")
    node.op, node.input[:] = "QuantizeAndDequantize", ["x0"]
    node.attr["input_min"].f, node.attr["input_max"].f = -1, 0.7
    assert_same(graphkiln.compile(old.SerializeToString(), "ref").run({"x0": x}), graph.run(x))
