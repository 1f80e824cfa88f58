import re

import pytest

from .cases import assert_same, build, rand, tf
from .listings import printed

ops = tf.raw_ops
IMAGES = rand(2, 7, 8, 4)
VOLUMES = rand(2, 4, 5, 6, 2)
EXPLICIT = [[0, 0], [1, 0], [0, 1], [0, 0]]


@pytest.mark.parametrize("padding", ["SAME", "VALID", EXPLICIT])
def test_convolutions(check, padding):
    def convolutions(x):
        return [
            tf.nn.conv2d(x, rand(3, 2, 4, 5), [2, 3], padding),
            tf.nn.conv2d(x, rand(2, 3, 2, 6), 1, padding, dilations=[2, 1]),
            tf.nn.depthwise_conv2d(x, rand(3, 3, 4, 2), [1, 2, 2, 1], padding),
            tf.nn.max_pool2d(x, [3, 2], 2, padding),
        ]

    check(convolutions, IMAGES)


def test_one_compilation_serves_every_size(check):
    def network(x):
        y = tf.nn.avg_pool2d(tf.nn.conv2d(x, rand(3, 3, 2, 4), 2, "SAME"), 3, 2, "SAME")
        return tf.nn.conv2d_transpose(y, rand(4, 3, 2, 4), tf.shape(x), 4, "SAME")

    runs = [[rand(n, h, w, 2)] for n, h, w in [(1, 9, 12), (3, 6, 7), (1, 1, 2)]]
    check.every_size(network, [[None, None, None, 2]], runs)


def test_channels_first(check):
    """Not every build of TensorFlow runs NCHW on a CPU, so NHWC is the oracle."""

    def network(x, layout):
        strides = [1, 2, 1, 1] if layout == "NHWC" else [1, 1, 2, 1]
        x = tf.nn.conv2d(x, rand(3, 2, 4, 3), strides, "SAME", layout)
        x = tf.compat.v1.nn.fused_batch_norm(
            x, rand(3), rand(3), rand(3), rand(3) ** 2, data_format=layout, is_training=False
        )[0]
        return tf.nn.avg_pool2d(x, [2, 3], strides, "SAME", layout)

    def transposed(x):
        return tf.transpose(network(tf.transpose(x, [0, 3, 1, 2]), "NCHW"), [0, 2, 3, 1])

    want = build(lambda x: network(x, "NHWC"), [IMAGES], [IMAGES.shape]).run(IMAGES)
    compiled = check.compile(build(transposed, [IMAGES], [IMAGES.shape]), 1)
    assert_same(compiled.run({"x0": IMAGES}), want)


def test_three_dimensions(check):
    def windows(x):
        strides = [1, 2, 1, 3, 1]
        y = tf.nn.conv3d(x, rand(2, 3, 2, 2, 3), strides, "SAME")
        return [
            tf.nn.conv3d_transpose(y, rand(2, 3, 2, 2, 3), tf.shape(x), strides, "SAME"),
            ops.Conv(
                input=x, filter=rand(2, 2, 2, 3), strides=[1] * 4, padding="SAME", batch_dims=2
            ),
            tf.nn.max_pool3d(x, 2, strides, "SAME"),
            tf.nn.avg_pool3d(x, 3, strides, "SAME"),
            tf.extract_volume_patches(x, [1, 2, 2, 3, 1], strides, "SAME"),
        ]

    check(windows, VOLUMES)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_other_windows(check, padding):
    def windows(x):
        size, strides, rates = [1, 3, 2, 1], [1, 2, 2, 1], [1, 2, 3, 1]
        weights = rand(3, 2, 4, 2)
        y = tf.nn.depthwise_conv2d(x, weights, strides, padding)
        return [
            tf.nn.depthwise_conv2d_backprop_input(tf.shape(x), weights, y, strides, padding),
            ops.MaxPoolV2(input=x, ksize=size, strides=strides, padding=padding),
            tf.nn.max_pool_with_argmax(x, size, strides, padding),
            tf.nn.max_pool_with_argmax(x, size, strides, padding, include_batch_in_index=True),
            tf.image.extract_patches(x, size, strides, rates, padding),
            tf.nn.dilation2d(x, rand(3, 2, 4), strides, padding, "NHWC", rates),
        ]

    check(windows, IMAGES)


def test_space_and_batch(check):
    def moves(x):
        return [
            tf.space_to_batch(x, [3, 2], [[1, 1], [0, 2]]),
            tf.batch_to_space(x, [2], [[1, 2]]),
            ops.BatchToSpace(
                input=ops.SpaceToBatch(input=x, paddings=[[1, 0], [0, 0]], block_size=2),
                crops=[[0, 3], [1, 0]],
                block_size=2,
            ),
        ]

    check(moves, IMAGES)


def in_blocks(middle, block=(2, 3)):
    """What TensorFlow writes for a dilated convolution with SAME padding."""

    def function(x):
        sizes = tf.shape(x)[1 : 1 + len(block)]
        paddings, crops = tf.required_space_to_batch_paddings(sizes, block, [[n, n] for n in block])
        return tf.batch_to_space(middle(tf.space_to_batch(x, block, paddings)), block, crops)

    return function


def conv(x, strides=1, padding="VALID"):
    return tf.nn.conv2d(x, rand(3, 3, 4, 4), strides, padding)


DILATED = {
    "plain": in_blocks(conv),
    "depthwise": in_blocks(lambda x: tf.nn.depthwise_conv2d(x, rand(3, 3, 4, 1), [1] * 4, "VALID")),
    "bias": in_blocks(lambda x: tf.nn.relu(tf.nn.bias_add(conv(x), rand(4)))),
    "pool": in_blocks(lambda x: tf.nn.avg_pool2d(x, 3, 1, "VALID")),
    "conv1d": lambda x: in_blocks(lambda y: tf.nn.conv1d(y, rand(3, 4, 5), 1, "VALID"), [3])(
        x[:, 0]
    ),
}

NOT_DILATED = {
    "strided": in_blocks(lambda x: conv(x, strides=2)),
    "padded": in_blocks(lambda x: conv(x, padding="SAME")),
    "bias by block": in_blocks(lambda x: conv(x) + rand(12, 1, 1, 1)),
    "transposed": in_blocks(lambda x: tf.transpose(conv(x), [0, 2, 1, 3])),
    "other block": lambda x: tf.batch_to_space(
        conv(tf.space_to_batch(x, [2, 3], [[0, 1], [0, 1]])), [3, 2], [[0, 0], [0, 0]]
    ),
}


@pytest.mark.parametrize("name", DILATED)
def test_a_window_between_blocks_is_dilated(check, name):
    runs = [[IMAGES], [rand(1, 12, 6, 4)], [rand(3, 2, 1, 4)]]
    check(DILATED[name], IMAGES, shapes=[IMAGES.shape])
    check.every_size(DILATED[name], [[None, None, None, 4]], runs)


@pytest.mark.parametrize("shape", [IMAGES.shape, [None, None, None, 4]])
@pytest.mark.parametrize("name", DILATED)
def test_a_dilated_window_needs_no_padded_copy(name, shape):
    text = printed("read", build(DILATED[name], [IMAGES], [shape]), "--stage", "simplify")
    assert re.search(r"dilation=\[[12], 3\]", text)
    assert not re.search(r"= pad\b", text)


@pytest.mark.parametrize("name", NOT_DILATED)
def test_what_is_no_dilated_window_stays(check, name):
    check(NOT_DILATED[name], IMAGES, shapes=[IMAGES.shape])


def test_refusals(check):
    check.refuses("has 3 channels, but the weights take 4", conv, rand(1, 5, 5, 3))
    check.refuses("the input is too small", conv, rand(1, 1, 5, 4))
    check.refuses(
        "no multiple of the block's 2", lambda x: tf.space_to_batch(x, [2], [[0, 0]]), IMAGES
    )
    check.refuses(
        "must be 1 for the batch and the channels",
        lambda x: ops.MaxPool(input=x, ksize=[2, 1, 1, 1], strides=[1] * 4, padding="SAME"),
        IMAGES,
    )
