import numpy as np
import pytest

from .cases import Const, ints, one_node, rand

X = rand(3, 4, 5)
REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]


@pytest.mark.parametrize("op", ["Reduce" + name for name in REDUCTIONS])
def test_reduce(check, op):
    x = np.abs(X) if op == "ReduceLogSum" else X
    check.op(op, x, ints(-1, 0), keepdims=0)
    check.op(op, x, axes=[1], opset=11)
    check.op(op, x)


@pytest.mark.parametrize("op", ["ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceSum"])
def test_reduce_integers(check, op):
    check.op(op, rand(3, 7, dtype=np.int32), np.int64([1]))


def test_reduce_edges(check):
    check.op("ReduceSum", X, ints(), noop_with_empty_axes=1, want=X)
    check.op("ReduceSumSquare", X, noop_with_empty_axes=1, want=X * X)
    check.op("ReduceMax", rand(2, 0), ints(1), want=np.full((2, 1), -np.inf, np.float32))
    check.op("ReduceMax", rand(4, 2, dtype=bool), ints(1))
    rows = np.float32([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0]])
    check.op("ReduceLogSumExp", rows, ints(1), keepdims=0, want=np.logaddexp(*rows.T))
    check.op("ReduceMean", np.full(4000, 100, np.float16), keepdims=0, want=np.float16(100))
    check.refuses("axis 3 is out of range for rank 3", "ReduceSum", X, ints(3))


@pytest.mark.parametrize("last", [0, 1])
@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
def test_arg(check, op, last):
    check.op(op, np.round(X), axis=-1, select_last_index=last)
    check.op(op, rand(4, 3, dtype=np.int32) % 2, keepdims=0, select_last_index=last)


def test_arg_edges(check):
    check.op("ArgMax", np.float32([1, np.nan, 3, np.nan]), want=np.int64([1]))
    check.refuses("axis 0 is empty", "ArgMax", rand(0, 2))
    check.op("ArgMin", rand(0, 2, 0), want=np.zeros((1, 2, 0), np.int64))


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("axis", [{}, {"axis": 0}, {"axis": -2}])
@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
def test_softmax_family(check, op, axis, opset):
    check.op(op, np.round(X) * 40 if op == "Hardmax" else X + 200, opset=opset, **axis)


def test_log_softmax_keeps_small_terms(check):
    x = np.float32([[0, -18], [4, 4], [0, -np.inf]])
    model, feed = one_node("LogSoftmax", [x], symbolic=False)
    want = [[-np.exp(-18), -18], [-np.log(2), -np.log(2)], [0, -np.inf]]
    np.testing.assert_allclose(check.compile(model).run(feed)["y0"], want, rtol=1e-5)


def test_hardmax_of_nothing(check):
    check.op("Hardmax", rand(2, 0), want=rand(2, 0))


def batch_parameters(*shape):
    return [Const(np.abs(rand(*shape, seed=seed))) for seed in range(4)]


def test_batch_normalization(check):
    check.op("BatchNormalization", X, *batch_parameters(4), epsilon=0.1)
    check.op("BatchNormalization", rand(3, 4), *batch_parameters(4), opset=9)
    check.op("BatchNormalization", X, *batch_parameters(4, 5), spatial=0, opset=7)
    check.op(
        "BatchNormalization", X, *batch_parameters(4), training_mode=1, momentum=0.7, outputs=3
    )
    check.refuses(r'"x1" has shape \[1\]', "BatchNormalization", X, *batch_parameters(1))


@pytest.mark.parametrize("axis", [-1, 1, 0])
def test_layer_normalization(check, axis):
    scale, bias = rand(*X.shape[axis:], seed=1), rand(*X.shape[axis:], seed=2)
    check.op("LayerNormalization", X, Const(scale), bias, axis=axis, epsilon=0.01, outputs=3)
    check.op("LayerNormalization", X.astype(np.float16), scale.astype(np.float16), axis=axis)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3, 4), (4, 5)),
        ((4,), (4,)),
        ((4,), (2, 4, 5)),
        ((2, 3, 4), (4,)),
        ((2, 1, 3, 4), (5, 4, 2)),
        ((3, 0), (0, 2)),
    ],
)
def test_matmul(check, left, right):
    a, b = rand(*left), rand(*right, seed=1)
    check.op("MatMul", a, b, want=a @ b)


@pytest.mark.parametrize("bias", [(), (5,), (3, 1), (3, 5)])
def test_gemm(check, bias):
    check.op("Gemm", rand(3, 4), Const(rand(5, 4)), Const(rand(*bias)), transB=1)
    check.op("Gemm", rand(4, 3), rand(4, 5), rand(*bias), transA=1, alpha=0.5, beta=2.0)


def test_gemm_edges(check):
    a, b = rand(3, 4), rand(4, 5)
    check.op("Gemm", a, b, np.float32([np.nan]), beta=0.0, want=a @ b)
    check.op("Gemm", X, b, transA=1, opset=29, want=X.transpose(0, 2, 1) @ b)
    check.op("Gemm", np.int32([[3]]), np.int32([[4]]), alpha=0.5, want=np.int32([[6]]))
    check.refuses("must be a matrix", "Gemm", X, b)
    check.refuses("cannot broadcast", "Gemm", rand(1, 4), b, rand(3, 5))
