"""Quantised operators. Codes must equal those of ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from .cases import Const, assert_same, floats, one_node, parse, rand, run_onnxruntime, scalar

U8, I8 = np.uint8, np.int8


def codes(*shape, dtype=U8, seed=0):
    return np.random.default_rng([seed, *shape]).integers(0, 256, shape).astype(dtype)


def scales(*shape):
    return np.abs(rand(*shape)) / 50 + np.float32(0.01)


def quantised(*shape, scale=0.037, zero=121, dtype=U8):
    return codes(*shape, dtype=dtype, seed=zero), scalar(scale), scalar(zero, dtype)


def in_microsoft(model):
    model.graph.node[0].domain = "com.microsoft"
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


def check_microsoft(check, op, *operands, **attributes):
    for symbolic in (False, True):
        model, feed = one_node(op, operands, symbolic=symbolic, **attributes)
        assert_same(check.compile(in_microsoft(model)).run(feed), run_onnxruntime(model, feed))


@pytest.mark.parametrize("dtype", [U8, I8, np.uint16, np.int16])
def test_quantize_rounds_ties_to_even_and_saturates(check, dtype):
    halves = np.arange(-600, 600, dtype=np.float32) / 2
    x = np.append(halves * np.float32(0.1), np.array([1e9, -1e9], np.float32))
    check.op("QuantizeLinear", x, scalar(0.1), scalar(3, dtype))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_per_axis(check, axis):
    x = rand(2, 3, 19)
    scale, zero = scales(x.shape[axis]), codes(x.shape[axis])
    check.op("QuantizeLinear", x, scale, zero, axis=axis)
    check.op("DequantizeLinear", codes(*x.shape), scale, zero, axis=axis)


@pytest.mark.parametrize("size", [8, 7])
def test_blocked(check, size):
    scale, zero = scales(3, 2, 5), codes(3, 2, 5)
    check.op("QuantizeLinear", rand(3, size, 5), scale, zero, block_size=4)
    check.op("DequantizeLinear", codes(3, size, 5), scale, block_size=4)


def test_halves_and_defaults(check):
    check.op("QuantizeLinear", rand(500, dtype=np.float16), scalar(0.013, np.float16))
    check.op("DequantizeLinear", codes(50), scalar(0.013, np.float16))
    check.op("DequantizeLinear", np.array([2**30 + 1, -7], np.int32), floats(0.3), opset=10)
    check.op("QuantizeLinear", rand(0, 3), scalar(0.1))


def test_precision_rounds_the_quotient(check):
    x, zero = np.array([100.51], np.float32), scalar(0, U8)
    for precision, want in [(TensorProto.FLOAT, 101), (TensorProto.FLOAT16, 100)]:
        options = {"precision": precision, "opset": 23, "want": np.array([want], U8)}
        check.op("QuantizeLinear", x, scalar(1), zero, **options)


def test_parameters_that_do_not_fit(check):
    x = rand(2, 4)
    check.refuses('"x1"', "QuantizeLinear", x, Const(scales(3)))
    check.refuses('"x1"', "QuantizeLinear", x, Const(scales(2, 3)), block_size=2)
    check.refuses("zero point is u8", "QuantizeLinear", x, scalar(1), scalar(0, U8), output_dtype=3)
    check.refuses("no type for quantised numbers", "DequantizeLinear", x, scalar(1))


@pytest.mark.parametrize("x", [rand(7, 33), np.abs(rand(9)), -np.abs(rand(9)), rand(3) * 0])
def test_dynamic_quantize(check, x):
    check.op("DynamicQuantizeLinear", x, outputs=3)


def test_a_dynamically_quantised_layer_serves_every_size(check):
    model = parse("""(float[n, 40] x, int8[40, 9] w) => (y) {
        q, scale, zero = DynamicQuantizeLinear(x)
        sum = MatMulInteger(q, w, zero)
        real = Cast<to = 1>(sum)
        y = Mul(real, scale)
    }""")
    w = codes(40, 9, dtype=I8) // 2
    check.every_size(model, [{"x": rand(n, 40), "w": w} for n in (3, 1, 17)])


def test_integer_products_are_exact(check):
    a, w = np.full((3, 2000), 255, U8), np.full((2000, 5), 255, U8)
    rows, columns = np.arange(3, dtype=U8), np.arange(5, dtype=U8)
    want = (a.astype(np.int32) - rows[:, None]) @ (w.astype(np.int32) - columns)
    check.op("MatMulInteger", a, Const(w), Const(rows), Const(columns), want=want)


def test_conv_integer_pads_with_the_zero_point(check):
    x, w = codes(1, 4, 6, 7), Const(codes(6, 2, 3, 3))
    check.op("ConvInteger", x, w, scalar(99, U8), scalar(7, U8), pads=[1, 2, 0, 1], group=2)


def test_qlinear_products(check):
    result = scalar(0.21), scalar(117, U8)
    w = Const(codes(40, 33)), Const(scales(33)), Const(codes(33) // 8 + 112)
    check.op("QLinearMatMul", *quantised(2, 9, 40), *w, *result)
    w = Const(codes(8, 4, 3, 3)), Const(scales(8)), Const(np.full(8, 130, U8))
    bias = Const(rand(8, dtype=np.int32) * 100)
    check.op("QLinearConv", *quantised(1, 4, 9, 9), *w, *result, bias, pads=[1, 1, 1, 1])


def test_microsoft_products(check):
    a, a_scale, a_zero = quantised(5, 40)
    w, scale, zero = Const(codes(40, 7)), Const(scales(7)), Const(codes(7))
    check_microsoft(check, "MatMulIntegerToFloat", a, w, a_scale, scale, a_zero, zero, rand(7))
    check_microsoft(check, "DynamicQuantizeMatMul", rand(2, 5, 40), w, scale, zero, rand(7))
    gemm = a, a_scale, a_zero, Const(codes(7, 40)), scale, zero, rand(7, dtype=np.int32)
    check_microsoft(check, "QGemm", *gemm, transB=1, alpha=0.7)
    check_microsoft(check, "QGemm", *gemm, scalar(0.3), scalar(100, U8), transB=1, alpha=0.7)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zero", ["none", "packed"])
def test_matmul_n_bits(check, bits, zero):
    depth, columns, blocks = 40, 30, 3
    w, scale = codes(columns, blocks, 2 * bits), Const(scales(columns, blocks))
    zeros = Const(codes(columns, -(-blocks * bits // 8))) if zero == "packed" else None
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": 16}
    x = rand(2, 3, depth)
    check_microsoft(
        check, "MatMulNBits", x, Const(w), scale, zeros, None, Const(rand(columns)), **sizes
    )
    check_microsoft(check, "MatMulNBits", x, w, scale, zeros, **sizes)


def test_matmul_n_bits_with_float_zero_points_and_shuffled_rows(check):
    operands = rand(3, 32), Const(codes(5, 2, 8)), Const(scales(5, 2))
    sizes = {"K": 32, "N": 5, "bits": 4, "block_size": 16}
    check_microsoft(check, "MatMulNBits", *operands, Const(rand(5, 2) + 8), **sizes)
    groups = Const(np.arange(32, dtype=np.int32) % 2)
    check_microsoft(check, "MatMulNBits", *operands, None, groups, **sizes)


@pytest.mark.parametrize("dtype", [U8, I8])
def test_the_qlinear_family(check, dtype):
    x = quantised(2, 3, 8, 6, dtype=dtype)
    y = quantised(2, 3, 8, 6, scale=0.0513, zero=77, dtype=dtype)
    result = scalar(0.0431), scalar(100, dtype)
    unit = scalar(1 / 256), scalar(np.iinfo(dtype).min, dtype)
    check_microsoft(check, "QLinearAdd", *x, *y, *result)
    check_microsoft(check, "QLinearMul", *x, *y, scalar(0.31), result[1])
    check_microsoft(check, "QLinearSigmoid", *x, *unit)
    check_microsoft(check, "QLinearLeakyRelu", *x, *result, alpha=0.2)
    check_microsoft(check, "QLinearConcat", *result, *x, *y, axis=-2)
    check_microsoft(check, "QLinearWhere", rand(6, dtype=bool), *x, *y, *result)
    for last in (0, 1):
        check_microsoft(check, "QLinearGlobalAveragePool", *x, *result, channels_last=last)
        window = {"kernel_shape": [2, 3], "pads": [0, 1, 1, 0], "channels_last": last}
        check_microsoft(check, "QLinearAveragePool", *x, *result, **window)
    for version in (11, 13):
        model, feed = one_node("QLinearSoftmax", [*x, *unit], symbolic=False, axis=2)
        model.graph.node[0].attribute.append(helper.make_attribute("opset", version))
        assert_same(check.compile(in_microsoft(model)).run(feed), run_onnxruntime(model, feed))


@pytest.mark.parametrize("function", ["Sigmoid", "Round", "Neg"])
def test_quantize_after_a_function_of_one_operand(check, function):
    model = parse(f"""(float[3, 5] x) => (uint8[3, 5] y) <float s = {{0.03}}, uint8 z = {{128}}> {{
        f = {function}(x)
        y = QuantizeLinear(f, s, z)
    }}""")
    check.every_size(model, [{"x": rand(3, 5)}])
