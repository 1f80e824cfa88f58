"""What ONNX Runtime's quantisers and its optimiser write in com.microsoft, against ONNX Runtime.

Signed weights stay within 7 bits, beyond which its sums saturate on some processors.
"""

import numpy as np
import pytest

from tests.cli.conftest import Program

from .cases import Checker, Const, one_node, rand, run_onnxruntime, scalar

MS = {"domain": "com.microsoft"}


def quants(dtype, *shape, seed=0):
    low, high = (-60, 60) if dtype == np.int8 else (0, 256)
    return np.random.default_rng([seed, *shape]).integers(low, high, shape).astype(dtype)


def scales(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(2e-3, 4e-3, shape).astype(np.float32)


def lstm_operands(dtype, directions, per_column):
    steps, hidden = 5, 16
    shape = (directions, 4 * hidden) if per_column else (directions,)
    zero_point = Const(np.full(shape, 0 if dtype == np.int8 else 117, dtype))
    return [
        rand(steps, 2, 12),
        *(Const(quants(dtype, directions, depth, 4 * hidden)) for depth in (12, hidden)),
        Const(rand(directions, 8 * hidden)),
        None,
        *(rand(directions, 2, hidden, seed=i) for i in range(2)),
        Const(rand(directions, 3 * hidden)),
        *(Const(scales(*shape)), zero_point, Const(scales(*shape, seed=1)), zero_point),
    ]


@pytest.mark.parametrize(
    ("dtype", "direction", "per_column"),
    [(np.int8, "forward", False), (np.uint8, "reverse", True), (np.int8, "bidirectional", True)],
)
def test_dynamic_quantize_lstm(check, dtype, direction, per_column):
    operands = lstm_operands(dtype, 2 if direction == "bidirectional" else 1, per_column)
    check.op("DynamicQuantizeLSTM", *operands, hidden_size=16, direction=direction, outputs=3, **MS)


def test_lstm_refusals(check):
    operands = lstm_operands(np.int8, 1, False)
    operands[8] = Const(scales(1, 5))
    check.refuses('"x8"', "DynamicQuantizeLSTM", *operands, hidden_size=16, **MS)
    operands[1] = rand(1, 12, 64)
    check.refuses("u8 or i8", "DynamicQuantizeLSTM", *operands, hidden_size=16, **MS)


def attention_operands(dtype, per_column):
    shape = (48,) if per_column else ()
    return [
        quants(np.uint8, 2, 5, 16),
        Const(quants(dtype, 16, 48)),
        Const(rand(48)),
        np.array(0.01, np.float32),
        Const(scales(*shape)),
        np.array([[1, 1, 1, 0, 0], [1] * 5], np.int32),
        np.array(120, np.uint8),
        Const(quants(dtype, *shape, seed=1)),
    ]


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("per_column", [False, True])
def test_qattention(check, dtype, per_column):
    check.op("QAttention", *attention_operands(dtype, per_column), num_heads=2, **MS)


def test_qattention_with_a_past_and_no_zero_points(check):
    operands = *attention_operands(np.int8, False)[:5], None, None, None, rand(2, 2, 2, 3, 8)
    check.op("QAttention", *operands, num_heads=2, unidirectional=1, scale=0.1, outputs=2, **MS)


@pytest.mark.parametrize("has_segments", [False, True])
def test_qembed_layer_normalization(check, has_segments):
    def five(make):
        return [Const(make(i)) if has_segments or i != 2 else None for i in range(5)]

    ids = np.array([[1, 4, 2], [0, 3, 3]], np.int32)
    shapes = (5, 8), (6, 8), (2, 8), (8,), (8,)
    operands = (
        *(ids, ids % 2 if has_segments else None),
        *five(lambda i: quants(np.uint8, *shapes[i], seed=i)),
        np.array([[1, 1, 0], [1, 1, 1]], np.int32),
        *five(lambda i: scales(seed=i)),
        *five(lambda i: quants(np.uint8, seed=i)),
    )
    check.op("QEmbedLayerNormalization", *operands, epsilon=1e-5, outputs=2, **MS)


def bnb4(rows, depth, columns, block, quant_type):
    packed = quants(np.uint8, (depth * columns + 1) // 2)
    maxima = scales(-(-depth * columns // block)) * 50
    attributes = {"K": depth, "N": columns, "block_size": block, "quant_type": quant_type}
    return (rand(2, rows, depth), Const(packed), Const(maxima)), attributes | MS


@pytest.mark.parametrize("quant_type", [0, 1])
@pytest.mark.parametrize(
    "sizes", [(1, 128, 40, 64), (9, 48, 50, 32), (2, 37, 41, 16), (3, 8, 3, 64)]
)
def test_matmul_bnb4(check, sizes, quant_type):
    operands, attributes = bnb4(*sizes, quant_type)
    check.op("MatMulBnb4", *operands, **attributes)


@pytest.mark.parametrize("rows", [1, 9])
def test_bnb4_at_each_width_of_vectors(max_isa, rows):
    operands, attributes = bnb4(rows, 96, 37, 32, 1)
    Checker("cpu").op("MatMulBnb4", *operands, **attributes)


def test_bnb4_transposed_and_fed(check):
    (x, packed, maxima), attributes = bnb4(3, 64, 64, 32, 1)
    # ONNX Runtime ignores transB.
    identity = np.eye(64, dtype=np.float32)
    model, feed = one_node("MatMulBnb4", [identity, packed, maxima], symbolic=False, **attributes)
    want = x @ run_onnxruntime(model, feed)[0].T
    check.op("MatMulBnb4", x, packed, maxima, transB=0, want=want, **attributes)
    check.op("MatMulBnb4", x, packed.array, maxima.array, **attributes)


def test_bnb4_refusals(check):
    operands, attributes = bnb4(1, 32, 8, 16, 1)
    check.refuses("quant_type is 2", "MatMulBnb4", *operands, **attributes | {"quant_type": 2})
    check.refuses("absmax", "MatMulBnb4", *operands, **attributes | {"block_size": 32})
    check.refuses("B has", "MatMulBnb4", *operands, **attributes | {"N": 2**30})


def test_weights_stay_quantized(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def lowered(op, operands, attributes):
        model, _ = one_node(op, operands, symbolic=False, **attributes | MS)
        return Program().printed("read", model.SerializeToString(), "--target", "cpu")

    assert "weight_only_matmul" in lowered("MatMulBnb4", *bnb4(1, 96, 64, 64, 0))
    attention = lowered("QAttention", attention_operands(np.int8, True), {"num_heads": 2})
    lstm = lowered("DynamicQuantizeLSTM", lstm_operands(np.int8, 1, True), {"hidden_size": 16})
    for text in (attention, lstm):
        assert "integer_product" in text
        assert "= matmul" not in text


@pytest.mark.parametrize("channels_last", [0, 1])
def test_qlinear_conv(check, channels_last):
    x = quants(np.uint8, *((2, 7, 6, 4) if channels_last else (2, 4, 7, 6)))
    weights = Const(quants(np.int8, 6, 2, 3, 3)), Const(scales(6)), Const(np.zeros(6, np.int8))
    operands = x, scalar(0.02), scalar(9, np.uint8), *weights, scalar(0.03), scalar(99, np.uint8)
    attributes = {"group": 2, "pads": [1, 0, 1, 1], "channels_last": channels_last}
    check.op("QLinearConv", *operands, Const(rand(6, dtype=np.int32)), **attributes, **MS)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_nhwc_max_pool(check, dtype):
    attributes = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 0], "ceil_mode": 1}
    check.op("NhwcMaxPool", quants(dtype, 2, 8, 7, 5), **attributes, **MS)


def test_other_products(check):
    check.op("MatMulInteger16", *(rand(4, 4, dtype=np.int16, seed=i) * 99 for i in (0, 1)), **MS)
    x, w, bias = rand(2, 3, 4), rand(4, 5), rand(5)
    check.op("TransposeMatMul", x, w.T.copy(), transB=1, alpha=0.5, **MS)
    y = x @ w + bias
    want = (y / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3)))).astype(np.float32)
    check.op("GemmFastGelu", x, w, bias, want=want, **MS)
