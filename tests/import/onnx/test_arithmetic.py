import numpy as np
import pytest
from onnx import TensorProto

from .cases import Const, rand, scalar

SPECIAL = np.array([0, -0.0, 0.5, -2.5, 1.5, np.inf, -np.inf, np.nan], np.float32)


@pytest.mark.parametrize(
    "op",
    [
        "Abs",
        "Acos",
        "Asin",
        "Asinh",
        "Atan",
        "Atanh",
        "Ceil",
        "Cos",
        "Cosh",
        "Erf",
        "Exp",
        "Floor",
        "Neg",
        "Reciprocal",
        "Round",
        "Sigmoid",
        "Sign",
        "Sin",
        "Sinh",
        "Tan",
        "Tanh",
        "Celu",
        "Elu",
        "Gelu",
        "HardSigmoid",
        "HardSwish",
        "LeakyRelu",
        "Mish",
        "Relu",
        "Selu",
        "Shrink",
        "Softplus",
        "Softsign",
        "ThresholdedRelu",
    ],
)
def test_unary(check, op):
    check.op(op, rand(3, 7) * (0.25 if op in ("Acos", "Asin", "Atanh") else 2))


@pytest.mark.parametrize("op", ["Acosh", "Log", "Sqrt"])
def test_unary_above_one(check, op):
    check.op(op, np.abs(rand(9)) + 1)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Celu", {"alpha": 2.0}),
        ("Elu", {"alpha": 0.3}),
        ("Gelu", {"approximate": "tanh"}),
        ("HardSigmoid", {"alpha": 0.4, "beta": 0.1}),
        ("LeakyRelu", {"alpha": 1.5}),
        ("Selu", {"alpha": 2.0, "gamma": 3.0}),
        ("Shrink", {"bias": 0.25, "lambd": 1.0}),
        ("ThresholdedRelu", {"alpha": -0.5}),
    ],
)
def test_activation_attributes(check, op, attributes):
    check.op(op, rand(20), **attributes)


def test_newest_functions(check):
    x = np.abs(rand(9))
    check.op("Swish", x, alpha=2.0, opset=24, want=x / (1 + np.exp(-2 * x)))
    check.op("Expm1", x, opset=29, want=np.expm1(x))
    check.op("Log1p", x, opset=29, want=np.log1p(x))


def test_softplus_does_not_overflow(check):
    check.op("Softplus", np.float32([-200, 200]), want=np.float32([0, 200]))


def test_half_precision(check):
    check.op("Gelu", rand(20, dtype=np.float16))


def test_special_values(check):
    check.op("IsNaN", SPECIAL)
    check.op("Sign", SPECIAL, want=np.sign(SPECIAL))
    check.op("Relu", SPECIAL, want=np.maximum(SPECIAL, 0))
    for positive, negative in [(1, 1), (1, 0), (0, 1), (0, 0)]:
        check.op("IsInf", SPECIAL, detect_positive=positive, detect_negative=negative)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize(
    "op",
    [
        "Add",
        "Sub",
        "Mul",
        "Div",
        "Equal",
        "Less",
        "Greater",
        "LessOrEqual",
        "GreaterOrEqual",
        "Min",
        "Max",
    ],
)
def test_binary_broadcasts(check, op, dtype):
    check.op(op, rand(2, 1, 5, dtype=dtype), np.arange(1, 4, dtype=dtype).reshape(3, 1))


@pytest.mark.parametrize("op", ["And", "Or", "Xor"])
def test_logical_and_bitwise(check, op):
    check.op(op, rand(4, 5, dtype=bool), rand(5, dtype=bool))
    check.op("Bitwise" + op, rand(4, 5, dtype=np.int16), rand(5, dtype=np.int16))


def test_not_and_shifts(check):
    check.op("Not", rand(9, dtype=bool))
    check.op("BitwiseNot", rand(9, dtype=np.uint8))
    for direction in ("LEFT", "RIGHT"):
        check.op("BitShift", rand(4, dtype=np.uint8), np.uint8([0, 1, 3, 7]), direction=direction)


@pytest.mark.parametrize("op", ["Sum", "Mean", "Min", "Max"])
def test_variadic(check, op):
    check.op(op, rand(3))
    check.op(op, rand(2, 3), rand(3), rand(2, 1))


def test_legacy_broadcast_axis(check):
    x, y = rand(2, 3, 3), rand(3)
    check.op("Sub", x, y, broadcast=1, axis=1, opset=6, want=x - y[:, None])
    check.op("Sub", x, y, broadcast=1, opset=6, want=x - y)
    check.op("Greater", x, y, broadcast=1, axis=1, opset=1, want=x > y[:, None])
    check.refuses("does not fit at axis 2", "Add", x, rand(3, 3), broadcast=1, axis=2, opset=6)


@pytest.mark.parametrize("dtype", [np.int32, np.uint8, np.float32])
def test_mod(check, dtype):
    x = np.array([7, -7, 7, -7, 6, -6, 0]).astype(dtype)
    y = np.array([3, 3, -3, -3, -3, 3, 5]).astype(dtype)
    check.op("Mod", x, y, opset=28, want=np.mod(x, y))
    check.op("Mod", x, y, fmod=1, want=np.fmod(x, y))


@pytest.mark.parametrize("exponent", [np.float32, np.int64])
@pytest.mark.parametrize("base", [np.float32, np.int32])
def test_pow(check, base, exponent):
    check.op("Pow", np.array([[-3], [2], [7]], base), np.array([0, 1, 2, 3, 9], exponent))


def test_where(check):
    check.op("Where", rand(3, 1, dtype=bool), rand(2, 1, 8), SPECIAL)
    check.op("Where", np.array(True), rand(2, dtype=np.int64), rand(3, 1, dtype=np.int64))
    check.refuses("do not broadcast", "Where", rand(3, dtype=bool), rand(2), rand(2))


def test_clip(check):
    x = rand(4, 5)
    check.op("Clip", x, scalar(-0.5), np.array(0.25, np.float32))
    check.op("Clip", x, None, scalar(0))
    check.op("Clip", x, scalar(1), scalar(-1))
    check.op("Clip", x, min=-0.5, opset=7)
    check.op("Clip", rand(9, dtype=np.int8), scalar(-3, np.int8))


def test_prelu(check):
    x, slope = rand(2, 3, 3), rand(3)
    check.op("PRelu", x, slope)
    check.op("PRelu", x, Const(slope), opset=6, want=np.where(x < 0, x * slope[:, None], x))


def test_cast(check):
    x = rand(9) * 20
    for to in (TensorProto.INT32, TensorProto.BOOL, TensorProto.FLOAT16, TensorProto.DOUBLE):
        check.op("Cast", x, to=to)
    check.op("Cast", x, to="INT64", opset=1, want=x.astype(np.int64))
    check.op("CastLike", x, scalar(0, np.int16))
    check.refuses("COMPLEX64 is not supported", "Cast", x, to=TensorProto.COMPLEX64)
