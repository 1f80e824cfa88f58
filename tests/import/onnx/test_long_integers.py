"""Integers keep the digits that a float would lose. The oracle is Python's own arithmetic."""

import math

import numpy as np
import pytest
from onnx import TensorProto

import graphkiln

from .cases import Const, ints, scalar

BIG = 2**60 + 1
X = np.int64([[BIG, 3 - BIG, 7], [BIG + 2, BIG + 4, -BIG]])


def wrapped(numbers, dtype):
    return (np.array(numbers, object) % 2**64).astype(np.uint64).astype(dtype)


@pytest.mark.parametrize(
    ("base", "exponent"),
    [(np.int64, np.int64), (np.int32, np.int64), (np.int64, np.uint8), (np.int32, np.int8)],
)
def test_powers_are_exact_and_wrap(check, base, exponent):
    bases = [3, -3, 31, 2, 0, -1, np.iinfo(base).max]
    exponents = [0, 1, 12, 39, 64, np.iinfo(exponent).max]
    want = wrapped([[pow(x, n, 2**64) for n in exponents] for x in bases], base)
    x, n = base(bases)[:, None], exponent(exponents)
    check.op("Pow", x, n, want=want)
    check.op("Pow", x, Const(n), want=want)
    check.op("Pow", Const(x), Const(n), want=want)


def test_negative_powers_round_toward_zero(check):
    x, n = np.int64([[1], [-1], [2], [-7]]), np.int64([-1, -2, -BIG, -(2**63)])
    want = np.int64([[1, 1, 1, 1], [-1, 1, -1, 1], [0] * 4, [0] * 4])
    check.op("Pow", x, n, want=want)
    check.op("Pow", x, Const(n), want=want)
    for exponents in (n, Const(n)):
        with pytest.raises(graphkiln.Error, match="0 to a negative power"):
            check.op("Pow", x - 2, exponents, want=want)


def test_powers_of_mixed_types(check):
    x, y = np.int64([3, -3, 2**63 - 5, 17, 2, 3, -1]), np.float32([39, 39, 1, 0.5, -1, 50, 201])
    want = np.int64([3**39, -(3**39), 2**63 - 5, 4, 0, 2**63 - 1, -1])
    check.op("Pow", x, y, want=want)
    check.op("Pow", np.int64([2**31 + 1]), scalar(2), want=np.int64([(2**31 + 1) ** 2]))
    check.op("Pow", np.float32([-1]), np.int64([2**24, 2**24 + 1]), want=np.float32([1, -1]))


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_the_sum_of_a_mean_does_not_wrap(check, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    rows = [[high, high, high - 1], [low, low, low + 1], [high, 1, 2]]
    if low < 0:
        rows += [[6, -1, -1], [-6, 1, 1], [3, -1, -1], [high, low, -4]]
    want = dtype([abs(sum(row)) // 3 * (-1 if sum(row) < 0 else 1) for row in rows])
    check.op("ReduceMean", dtype(rows), ints(1), keepdims=0, want=want)


def test_norms_round_down(check):
    # The squares of the second row add up to one less than a square.
    rows = [[2**55 + 1, 0], [2 * 30000**2, 2 * 30000], [-(2**54) - 3, 2**40], [0, 0], [3, -4]]
    want = np.int64([math.isqrt(a * a + b * b) for a, b in rows])
    check.op("ReduceL2", np.int64(rows), ints(1), keepdims=0, want=want)


def test_products(check):
    w = np.int64([[1, 0], [2, 1], [-1, 1]])
    check.op("MatMul", X, Const(w), want=X @ w)
    check.op("Gemm", X, w, X[:, :2], alpha=2.0, beta=-1.0, want=2 * X @ w - X[:, :2])
    check.op("Einsum", X, w, equation="ij,jk", want=X @ w)


def test_shrink(check):
    check.op("Shrink", X, bias=2.0, lambd=7.5, want=np.where(abs(X) > 7, X - 2 * np.sign(X), 0))


def test_other_arithmetic(check):
    check.op("Add", X, scalar(BIG, np.int64), want=X + BIG)
    check.op("Div", X, scalar(3, np.int64), want=abs(X) // 3 * np.sign(X))
    check.op("Mod", X, np.int64([10, -7, BIG]), want=X % [10, -7, BIG])
    check.op("Clip", X, None, scalar(BIG + 2, np.int64), want=np.minimum(X, BIG + 2))
    check.op("PRelu", X, ints(3), want=np.where(X < 0, 3 * X, X))
    check.op("CumSum", X, scalar(1, np.int64), want=X.cumsum(1))
    check.op("ReduceL1", X, ints(1), keepdims=0, want=abs(X).sum(1))
    check.op("ArgMax", X, axis=1, keepdims=0, want=X.argmax(1))
    check.op("Range", *map(np.array, (BIG, BIG + 7, 2)), want=BIG + np.arange(0, 7, 2))
    check.op("Cast", X, to=TensorProto.INT32, want=X.astype(np.int32))
