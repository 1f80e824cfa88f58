"""Files as TensorFlow's converter writes them."""

import functools

import numpy as np
import pytest
import tensorflow as tf

from ..onnx.cases import rand
from .cases import Oracle, assert_close

IMAGE = rand(1, 12, 12, 8)


def convert(function, x, **settings):
    traced = tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec(x.shape))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced])
    for name, value in settings.items():
        setattr(converter.target_spec if name.startswith("supported") else converter, name, value)
    return converter.convert()


def network(x):
    x = tf.nn.relu6(tf.nn.conv2d(x, rand(3, 3, 8, 16) / 8, 2, "SAME") + rand(16))
    x += tf.nn.depthwise_conv2d(x, rand(3, 3, 16, 1) / 3, [1] * 4, "SAME")
    return tf.reduce_mean(x, [1, 2]) @ rand(16, 80)


def samples():
    return ([rand(*IMAGE.shape, seed=seed)] for seed in range(4))


SMALLER = {"optimizations": [tf.lite.Optimize.DEFAULT]}
CALIBRATED = SMALLER | {"representative_dataset": samples}
WIDE = tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
FLAVOURS = {  # With tolerances that allow a quantised layer to differ by a step.
    "f16": (SMALLER | {"supported_types": [tf.float16]}, 1e-5),
    "dynamic": (SMALLER, 0.02),
    "int8": (CALIBRATED, 0.02),
    "int16": (CALIBRATED | {"supported_ops": [WIDE]}, 5e-4),
}


@functools.cache
def converted_network(flavour):
    return convert(network, IMAGE, **FLAVOURS[flavour][0])


def run(check, file, x):
    model = check.compile(file)
    feed = {model.inputs[0].name: x}
    return feed, model.run(feed)


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_a_network_in_each_flavour(check, flavour):
    file = converted_network(flavour)
    feed, results = run(check, file, IMAGE)
    assert_close(results, Oracle(file).run(feed), FLAVOURS[flavour][1])


def test_a_spectrogram(check):
    file = convert(lambda x: tf.abs(tf.signal.stft(x, 24, 10, 32)), rand(100))
    feed, results = run(check, file, rand(100))
    assert_close(results, Oracle(file).run(feed))


def test_flex_operators(check):
    def function(x):
        return tf.math.erf(tf.math.cumprod(tf.roll(x, 2, 1), 1, exclusive=True))

    operators = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
    file = convert(function, rand(3, 5), supported_ops=operators)
    assert b"FlexCumprod" in file
    assert_close(run(check, file, rand(3, 5))[1], [np.asarray(function(rand(3, 5)))])
