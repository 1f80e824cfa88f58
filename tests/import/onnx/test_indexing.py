"""Scatters, gathers by lists of positions, and running totals."""

import numpy as np
import pytest

from .cases import Const, ints, parse, rand, scalar

X = rand(3, 4, 5)


def below(limit, *shape):
    return np.random.default_rng(1).integers(-limit, limit, shape)


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "min", "max"])
def test_scatters(check, reduction):
    check.op("ScatterElements", X, below(4, 2, 6, 3), rand(2, 6, 3), axis=1, reduction=reduction)
    check.op("ScatterND", X, below(3, 2, 4, 2), rand(2, 4, 5), reduction=reduction)


def test_scatter_edges(check):
    check.op("Scatter", X, below(3, 1, 4, 5).astype(np.int32), rand(1, 4, 5), opset=9)
    check.op("ScatterND", X, below(3, 0, 1), rand(0, 4, 5), want=X)
    check.op("ScatterND", X, ints(1, 2, 3), rand())
    check.op("ScatterND", X, below(1, 2, 0), np.stack([X, X]), reduction="add", want=X + X + X)
    check.refuses("out of range", "ScatterND", X, ints(3), rand(4, 5))
    check.refuses("updates has shape", "ScatterND", X, ints(0), rand(4, 4))
    check.refuses("has only 4", "ScatterElements", X, below(3, 1, 5, 5), rand(1, 5, 5))


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64])
def test_an_integer_mean_rounds_down_and_does_not_overflow(check, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    data, updates = np.array([high, low, 7], dtype), np.array([high, high - 1, low + 1], dtype)
    want = np.array([high - 1, low, 7], dtype)
    check.op("ScatterElements", data, ints(0, 0, 1), updates, reduction="mean", opset=29, want=want)


def test_gather_nd(check):
    check.op("GatherND", X, below(3, 2, 6, 2), opset=11)
    check.op("GatherND", X, below(4, 3, 2, 1), batch_dims=1)
    check.op("GatherND", X, below(5, 3, 4, 1), batch_dims=2)
    check.op("GatherND", X, below(3, 0, 2), want=rand(0, 5))
    check.refuses("address 4 axes", "GatherND", X, ints(0, 0, 0, 0))


def test_tensor_scatter(check):
    update, starts = rand(3, 2, 5), np.array([0, 3, 6])
    want = X.copy()
    want[np.arange(3)[:, None], (starts[:, None] + [0, 1]) % 4] = update
    check.op("TensorScatter", X, update, starts, mode="circular", opset=24, want=want)
    check.refuses("out of range", "TensorScatter", X, update, starts, opset=24)


def test_reverse_sequence(check):
    check.op("ReverseSequence", X, np.array([3, 0, 1, 2]))
    check.op("ReverseSequence", X, ints(4, 2, 1), batch_axis=0, time_axis=1)
    check.refuses("out of range", "ReverseSequence", X, np.array([4, 0, 1, 2]))


@pytest.mark.parametrize("exclusive", [0, 1])
@pytest.mark.parametrize("reverse", [0, 1])
def test_cum_sum(check, exclusive, reverse):
    for x, axis in [(X, 1), (X, -1), (rand(2, 0), 1), (rand(1, 3, dtype=np.int32), 0)]:
        check.op("CumSum", x, scalar(axis, np.int32), exclusive=exclusive, reverse=reverse)


@pytest.mark.parametrize("axis", [0, 1])
def test_log_cum_sum_exp(check, axis):
    x = np.array([[-np.inf, -np.inf, -900], [-np.inf, 900, 900], [np.inf, np.inf, 0]], np.float32)
    check.op("LogCumSumExp", x, axis=axis, opset=29, want=np.logaddexp.accumulate(x, axis))


def test_a_half_precision_total_keeps_growing(check):
    x = np.ones((3000, 2), np.float16)
    want = np.cumsum(x, 0, np.float32).astype(np.float16)
    check.op("CumSum", x, Const(np.array(0)), want=want)


def test_one_compilation_serves_every_size(check):
    model = parse("""(float[n, c] x, int64[m, 1] rows) => (float[n, c] y) <int64 axis = {0}> {
        taken = GatherND(x, rows)
        totals = CumSum <exclusive = 1, reverse = 1> (taken, axis)
        y = ScatterND <reduction = "add"> (x, rows, totals)
    }""")
    sizes = [(3, 4, 5), (1, 1, 1), (9, 40, 2)]
    check.every_size(model, [{"x": rand(n, c), "rows": below(n, m, 1)} for n, c, m in sizes])
