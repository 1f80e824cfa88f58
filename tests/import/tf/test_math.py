import math

import numpy as np
import pytest

from .cases import build, feed_of, rand, tf

ops = tf.raw_ops
SPECIAL = np.float32([0, 1, -1, 0.5, -2.5, 7, np.inf, -np.inf, np.nan])


def each(names):
    """Applies several operators to the same inputs, to spare compilations."""
    operators = [getattr(ops, name) for name in names.split()]
    return lambda *inputs: [op(**dict(zip("xy", inputs, strict=False))) for op in operators]


def test_unary(check):
    names = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Erfc Exp Expm1 Floor Inv
        IsFinite IsInf IsNan Log Log1p Neg Reciprocal Rint Round Rsqrt Sigmoid Sign Sin Sinh Sqrt
        Square Tan Tanh"""
    check(each(names), SPECIAL, shapes=[[None]])


def test_binary(check):
    names = """AddV2 Sub Mul RealDiv DivNoNan MulNoNan Xdivy Xlogy Xlog1py FloorDiv TruncateDiv Mod
        FloorMod SquaredDifference Maximum Minimum Pow Equal NotEqual Less LessEqual Greater
        GreaterEqual"""
    check(each(names), SPECIAL[:, None], SPECIAL[:6], shapes=[[None, 1], [None]])


@pytest.mark.parametrize("dtype", [np.int32, np.uint8])
def test_integers(check, dtype):
    names = """Div FloorDiv FloorMod TruncateDiv BitwiseAnd BitwiseOr BitwiseXor LeftShift
        RightShift"""
    x = np.array([[-7], [-6], [0], [7], [100]]).astype(dtype)
    check(each(names), x, np.array([-2, 1, 3, 40]).astype(dtype), shapes=[[None, 1], [None]])


@pytest.mark.parametrize(
    ("dtype", "end", "tolerance"), [(np.float32, 9, 1e-5), (np.float64, 26, 1e-12)]
)
def test_erfc_is_precise_in_its_tail(check, dtype, end, tolerance):
    x = np.linspace(-3, end, 2000).astype(dtype)
    result = check.compile(build(tf.math.erfc, [x], [[None]]), 1).run(feed_of([x]))["y0"]
    np.testing.assert_allclose(result, [math.erfc(v) for v in x], rtol=tolerance)


def test_activations(check):
    names = ["Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign"]
    check(lambda x: [getattr(ops, name)(features=x) for name in names], rand(3, 9) * 20)


def test_shapes_that_do_not_broadcast_may_compare_as_unequal(check):
    def compare(x, y):
        return [op(x=x, y=y, incompatible_shape_error=False) for op in (ops.Equal, ops.NotEqual)]

    check(compare, rand(2), rand(3), shapes=[[None], [None]])
    check(compare, rand(2, 1), rand(3), shapes=[[None, None], [None]])


def test_casts(check):
    def casts(x):
        truncated = ops.Cast(x=x, DstT=tf.float16, Truncate=True)
        exact = ops.Bitcast(input=truncated, type=tf.int16)
        return [exact, *(tf.cast(x, to) for to in (tf.bool, tf.int32, tf.float16, tf.float64))]

    check(casts, np.float32([0, 1.0009, -1.0009, 2.7, -300.9]))


def test_select_takes_whole_rows_and_select_v2_broadcasts(check):
    def selects(c, x, y):
        return ops.Select(condition=c, x=x, y=y), tf.where(c, x, y)

    check(selects, [True, False, True], rand(3, 3), rand(3, 3) + 5)


def test_sums_bounds_and_biases(check):
    def several(x, bias):
        return [
            tf.add_n([x, x * x, x]),
            ops.ClipByValue(t=x, clip_value_min=-0.2, clip_value_max=0.3),
            ops.ApproximateEqual(x=x, y=x * 1.1, tolerance=0.05),
            tf.nn.bias_add(x, bias, "NHWC"),
            tf.nn.bias_add(x, bias, "NCHW"),
        ]

    runs = [[rand(n, 3, 2, 3), rand(3)] for n in (2, 5)]
    check.every_size(several, [[None, 3, 2, 3], [3]], runs)


def test_shapes_must_agree(check):
    check.refuses("the bias", tf.nn.bias_add, rand(2, 3), rand(1))
    check.refuses("input 1", lambda x, y: tf.add_n([x, y]), rand(3), rand(1))
    check.refuses("the condition", tf.compat.v1.where, [True], rand(2, 3), rand(2, 3))


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_integer_powers_are_exact_and_wrap(check, dtype):
    check(tf.pow, dtype([[3], [-31], [2], [0]]), dtype([0, 1, 12, 39, 127]))
    check.refuses("negative powers", tf.pow, dtype([2, 2]), dtype([1, -1]))
