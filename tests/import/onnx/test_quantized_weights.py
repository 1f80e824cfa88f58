"""Products of floats and quantised weights, which stay packed on the cpu target."""

import re

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

from .cases import Checker, assert_same, rand, run_onnxruntime
from .quantized import integers, layer

DEPTH, COLUMNS = 72, 200


def scales(*shape, dtype=np.float32):
    return np.asarray(np.abs(rand(*shape)) / 500 + 0.001, dtype)


@pytest.fixture
def packed_bits(profile):
    """The width of the codes of each product in a model that keeps them packed."""
    return lambda model: {int(bits) for bits in re.findall(r"(\d)-bit matmul", profile(model))}


@pytest.mark.parametrize(
    ("bits", "block", "has_zeros"), [(4, 32, True), (4, 16, False), (8, 128, True), (2, 16, False)]
)
def test_matmul_n_bits(packed_bits, bits, block, has_zeros):
    blocks = -(-DEPTH // block)
    constants = {
        "w": integers(np.uint8, COLUMNS, blocks, block * bits // 8),
        "scale": scales(COLUMNS, blocks),
    }
    if has_zeros:
        constants["zero"] = integers(np.uint8, COLUMNS, -(-blocks * bits // 8))
    sizes = {"K": DEPTH, "N": COLUMNS, "bits": bits, "block_size": block}
    node = helper.make_node(
        "MatMulNBits", ["x", *constants], ["y"], domain="com.microsoft", **sizes
    )
    model = layer([node], constants, ("batch", "rows", DEPTH))
    assert packed_bits(model) == {max(bits, 4)}
    Checker("cpu").every_size(model, [{"x": rand(*n, DEPTH)} for n in [(1, 1), (3, 1), (2, 20)]])


@pytest.mark.parametrize(
    ("dtype", "is_transposed", "block", "has_zeros"),
    [
        (np.int8, False, "tensor", False),
        (np.uint8, True, "channel", True),
        (np.int8, False, "channel", True),
        (ml_dtypes.int4, False, 24, False),
        (ml_dtypes.int4, False, 32, True),
        (ml_dtypes.uint4, True, 32, True),
    ],
)
def test_dequantize_linear(packed_bits, dtype, is_transposed, block, has_zeros):
    order = slice(None, None, -1 if is_transposed else 1)
    if block in ("tensor", "channel"):
        sizes, how = [COLUMNS] if block == "channel" else [], {"axis": int(not is_transposed)}
    else:
        sizes = [-(-DEPTH // block), COLUMNS][order]
        how = {"axis": int(is_transposed), "block_size": block}
    constants = {"w": integers(dtype, *[DEPTH, COLUMNS][order]), "scale": scales(*sizes)}
    if has_zeros:
        constants["zero"] = integers(dtype, *sizes)
    product = helper.make_node("MatMul", ["x", "real"], ["y"])
    if is_transposed:
        product = helper.make_node("Gemm", ["x", "real"], ["y"], transB=1, alpha=0.5)
    dequantize = helper.make_node("DequantizeLinear", list(constants), ["real"], **how)
    model = layer([dequantize, product], constants, ("rows", DEPTH))
    assert packed_bits(model) == {ml_dtypes.iinfo(dtype).bits}
    Checker("cpu").every_size(model, [{"x": rand(n, DEPTH)} for n in (1, 3, 40)])


def test_an_f16_model(packed_bits):
    constants = {"w": integers(ml_dtypes.int4, DEPTH, COLUMNS)}
    constants["scale"] = scales(5, COLUMNS, dtype=np.float16)
    nodes = [
        helper.make_node("DequantizeLinear", ["w", "scale"], ["real"], axis=0, block_size=16),
        helper.make_node("MatMul", ["x", "real"], ["y"]),
    ]
    model = layer(nodes, constants, ("rows", DEPTH), np.float16)
    feed = {"x": rand(2, DEPTH, dtype=np.float16)}
    assert packed_bits(model) == {4}
    assert_same(Checker("cpu").compile(model).run(feed), run_onnxruntime(model, feed))
