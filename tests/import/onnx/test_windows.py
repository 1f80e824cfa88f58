import numpy as np
import pytest

from .cases import Const, one_node, rand

X = rand(2, 4, 7, 8)
WINDOWS = [
    {},
    {"pads": [1, 0, 2, 1], "strides": [2, 3]},
    {"dilations": [2, 3], "pads": [1, 1, 1, 1]},
    {"auto_pad": "SAME_UPPER", "strides": [2, 1]},
    {"auto_pad": "SAME_LOWER", "strides": [3, 1]},
    {"auto_pad": "VALID", "strides": [2, 2]},
]
ROUNDED_UP = [
    {"ceil_mode": 1, "strides": [3, 4]},
    {"ceil_mode": 1, "strides": [2, 3], "pads": [1, 1, 2, 1]},
]


@pytest.mark.parametrize("window", WINDOWS)
def test_conv(check, window):
    check.op("Conv", X, Const(rand(6, 2, 3, 2)), Const(rand(6)), group=2, **window)


def test_conv_forms(check):
    check.op("Conv", rand(1, 2, 9), rand(3, 2, 4), rand(3), pads=[2, 1])
    check.op("Conv", rand(1, 2, 3, 4, 5), Const(rand(3, 2, 2, 2, 2)), kernel_shape=[2, 2, 2])


def test_conv_errors(check):
    weights = Const(rand(6, 4, 3, 3))
    check.refuses(r'bias "x2" has shape \[1\], but must have \[6\]', "Conv", X, weights, rand(1))
    check.refuses("kernel_shape is", "Conv", X, weights, kernel_shape=[1, 1])
    check.refuses("strides .* between 1", "Conv", X, weights, strides=[0, 1])
    check.refuses("pads .* 4 entries", "Conv", X, weights, pads=[1, 1])
    check.refuses("group is 0", "Conv", X, weights, group=0)
    check.refuses("too small", "Conv", rand(1, 4, 2, 2), weights)


@pytest.mark.parametrize("window", WINDOWS + ROUNDED_UP)
def test_max_pool(check, window):
    check.op("MaxPool", X - 3, kernel_shape=[3, 2], **window)
    check.op("MaxPool", np.round(X), kernel_shape=[3, 2], outputs=2, **window)


def test_max_pool_forms(check):
    check.op("MaxPool", X, kernel_shape=[2, 2], storage_order=1, outputs=2)
    check.op("MaxPool", rand(1, 2, 9, dtype=np.int8), kernel_shape=[3], pads=[1, 1])
    check.refuses("needs batch, channel and spatial axes", "MaxPool", rand(3, 3), kernel_shape=[2])


@pytest.mark.parametrize("counted", [0, 1])
@pytest.mark.parametrize("window", WINDOWS + ROUNDED_UP)
def test_average_pool(check, window, counted):
    check.op("AveragePool", X, kernel_shape=[3, 2], count_include_pad=counted, **window)


@pytest.mark.parametrize("op", ["GlobalAveragePool", "GlobalMaxPool"])
def test_global_pools(check, op):
    check.op(op, X)
    check.op(op, rand(2, 3, 5))


@pytest.mark.parametrize("window", WINDOWS[3:5] + ROUNDED_UP)
@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
def test_padding_serves_every_size(check, op, window):
    model, _ = one_node(op, [X], symbolic=True, kernel_shape=[3, 2], **window)
    check.every_size(model, [{"x0": rand(1, 2, n, n + 1)} for n in range(3, 10)])


@pytest.mark.parametrize("p", [1, 2, 3])
def test_lp_pools(check, p):
    check.op("LpPool", X, kernel_shape=[3, 2], p=p, **ROUNDED_UP[1])
    check.op("GlobalLpPool", X, p=p)


def test_max_unpool(check):
    x, indices = rand(1, 2, 2), np.array([[[1, 2], [4, 7]]])
    check.op("MaxUnpool", x, indices, kernel_shape=[2], strides=[2])
    want = np.zeros((1, 2, 5), np.float32)
    want.flat[indices] = x
    check.op("MaxUnpool", x, indices, np.array([1, 2, 5]), kernel_shape=[2], want=want)
    check.refuses("out of range", "MaxUnpool", x, indices * 2, kernel_shape=[2], strides=[4])
