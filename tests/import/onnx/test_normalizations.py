import numpy as np
import pytest

from .cases import Const, one_node, rand

X = rand(2, 6, 3, 4)
SCALE, BIAS = rand(6), rand(6, seed=1)


def group_norm(x, groups, scale=SCALE, bias=BIAS):
    rows = x.astype(np.float64).reshape(len(x), groups, -1)
    rows = (rows - rows.mean(2, keepdims=True)) / np.sqrt(rows.var(2, keepdims=True) + 1e-5)
    return (rows.reshape(x.shape) * scale[:, None, None] + bias[:, None, None]).astype(x.dtype)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_instance_and_group_normalization(check, dtype):
    x, scale, bias = (a.astype(dtype) for a in (X, SCALE, BIAS))
    check.op("InstanceNormalization", x, scale, bias, want=group_norm(x, 6, scale, bias))
    check.op("GroupNormalization", x, scale, bias, num_groups=2, want=group_norm(x, 2, scale, bias))


def test_group_normalization_forms(check):
    want = group_norm(X, 3, SCALE[:3].repeat(2), BIAS[:3].repeat(2))
    check.op("GroupNormalization", X, SCALE[:3], BIAS[:3], num_groups=3, opset=18, want=want)
    check.op("GroupNormalization", X[:0], SCALE, BIAS, num_groups=3, want=X[:0])
    check.refuses("cannot form 4 groups", "GroupNormalization", X, SCALE, BIAS, num_groups=4)


def test_microsoft_group_norms(check):
    how = {"groups": 3, "domain": "com.microsoft"}
    parameters = Const(SCALE), Const(BIAS)
    y = group_norm(X, 3)
    check.op(
        "GroupNorm", X, *parameters, activation=1, channels_last=0, want=y / (1 + np.exp(-y)), **how
    )
    x = np.moveaxis(X, 1, -1)
    for skip in (rand(*x.shape, seed=2), rand(2, 6)):
        total = x + (skip if skip.ndim == 4 else skip[:, None, None]) + SCALE
        want = [np.moveaxis(group_norm(np.moveaxis(total, -1, 1), 3), 1, -1), total]
        check.op(
            "SkipGroupNorm", x, *parameters, skip, SCALE, activation=0, outputs=2, want=want, **how
        )


def test_batch_normalization_trains_by_its_outputs_before_opset_14(check):
    mean, variance = X.mean((0, 2, 3)), X.var((0, 2, 3))
    y = (X - mean[:, None, None]) / np.sqrt(variance[:, None, None] + 1e-5)
    one, zero = np.ones(6, np.float32), np.zeros(6, np.float32)
    want = [y, 0.1 * mean, 0.9 + 0.1 * variance, mean, variance]
    check.op("BatchNormalization", X, one, zero, zero, one, opset=9, outputs=5, want=want)


def test_batch_normalization_near_a_large_mean(check):
    scale, bias, mean, variance = np.float32([[3000.3], [0.01], [1000.1], [1]])
    x = np.float32([[1000.1], [1000.1001], [1000.0999]])
    want = (x.astype(np.float64) - mean) / np.sqrt(1 + 1e-5) * scale + bias
    parameters = map(Const, (scale, bias, mean, variance))
    check.op("BatchNormalization", x, *parameters, want=want.astype(np.float32))


def test_equal_elements_are_their_own_mean(check):
    x = np.full((2, 1, 41), 1024, np.float32)
    scale = np.ones(41, np.float32)
    check.op("LayerNormalization", x, scale, epsilon=1e-12, want=np.zeros_like(x))
    model, feed = one_node("AveragePool", [x], symbolic=False, kernel_shape=[41])
    np.testing.assert_array_equal(check.compile(model).run(feed)["y0"], 1024)


def test_lrn(check):
    check.op("LRN", X, size=5, alpha=0.7, beta=0.6, bias=2.0)
    squares = X**2 + np.pad(X[:, 1:] ** 2, [(0, 0), (0, 1), (0, 0), (0, 0)])
    check.op("LRN", X, size=2, alpha=2.0, want=X / (1 + squares) ** 0.75)


def test_lp_normalization(check):
    x = np.array([[3, -4], [0, 0]], np.float32)
    check.op("LpNormalization", x, want=x / 5)
    check.op("LpNormalization", x, p=1, want=x / 7)
    check.refuses("p is 3", "LpNormalization", x, p=3)


def test_mean_variance_normalization(check):
    want = (X - X.mean((1, 3), keepdims=True)) / X.std((1, 3), keepdims=True)
    check.op("MeanVarianceNormalization", X, axes=[1, -1], want=want)
