"""An NHWC network runs with no transposing copies, and with its epilogues fused."""

import re

import pytest

from .cases import build, rand, tf
from .listings import printed

IMAGES = rand(2, 8, 8, 16)


def conv(x, size, channels, stride=1, padding="SAME"):
    weights = rand(size, size, x.shape[3], channels) / (size * x.shape[3])
    return tf.nn.bias_add(tf.nn.conv2d(x, weights, stride, padding), rand(channels))


def norm(x):
    scale, offset, mean, variance = rand(4, x.shape[3])
    return tf.compat.v1.nn.fused_batch_norm(
        x, scale, offset, mean, variance**2 + 1, is_training=False
    )[0]


def depthwise(x):
    x = tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]])
    return tf.nn.depthwise_conv2d(x, rand(3, 3, x.shape[3], 1), [1] * 4, "VALID")


def inverted_residual(x):
    x = conv(x, 1, 16)
    y = tf.nn.relu6(norm(depthwise(tf.nn.relu6(norm(conv(x, 1, 32))))))
    return conv(x + norm(conv(y, 1, 16)), 1, 16)


def squeeze_excite(x):
    x = norm(depthwise(conv(x, 1, 32)))
    x = x * tf.sigmoid(x)
    squeezed = tf.reshape(tf.reduce_mean(x, [1, 2]), [-1, 1, 1, 32])
    gate = tf.sigmoid(conv(tf.nn.relu(conv(squeezed, 1, 16)), 1, 32))
    return norm(conv(x * gate, 1, 16))


def down_and_up(x):
    x = tf.nn.relu(conv(x, 1, 16))
    y = tf.nn.relu(conv(tf.nn.max_pool2d(x, 2, 2, "SAME"), 1, 16))
    return conv(tf.concat([x, tf.image.resize(y, tf.shape(x)[1:3])], 3), 1, 16)


NETWORKS = [
    (inverted_residual, "conv conv depthwise conv conv"),
    (squeeze_excite, "conv depthwise reduce conv conv mul conv"),
    (down_and_up, "conv max conv gather gather conv"),
]


@pytest.mark.parametrize("shape", [IMAGES.shape, [None, 8, 8, 16]])
@pytest.mark.parametrize(("network", "kernels"), NETWORKS)
def test_kernels(network, kernels, shape):
    profile = printed("perf", build(network, [IMAGES], [shape]), "-n", "1", "--all")
    assert re.findall(r"% +\S+  (\w+).*  <- ", profile) == kernels.split(), profile


@pytest.mark.parametrize("network", [network for network, _ in NETWORKS])
def test_values(check, network):
    check(network, IMAGES, shapes=[[None, None, None, 16]])
