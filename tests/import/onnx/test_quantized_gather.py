"""GatherBlockQuantized, against numpy and ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper

from .cases import Const, assert_same, parse, rand, run_onnxruntime
from .quantized import integers, packed

OP, MS = "GatherBlockQuantized", {"domain": "com.microsoft"}
INDICES = np.array([[0, 18, 3], [-1, -19, 16]])


def blocks_of(shape, axis, block):
    return [-(-size // block) if index == axis else size for index, size in enumerate(shape)]


def dequantized(quants, scales, zeros, axis, block):
    def stretched(x):
        each = np.broadcast_to(np.asarray(x).astype(np.float64), scales.shape)
        return each.take(np.arange(quants.shape[axis]) // block, axis)

    real = (quants.astype(np.float64) - stretched(zeros)) * stretched(scales)
    return real.astype(scales.dtype)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(
    ("bits", "shape", "dtype"),
    [
        (2, (19, 48), np.float32),
        (4, (19, 48), np.float32),
        (4, (19, 40), np.float16),
        (4, (19, 18), np.float32),
        (4, (19, 2, 48), np.float32),
        (8, (19, 36), np.float32),
    ],
)
def test_bytes(check, bits, shape, dtype, has_zeros):
    axis = len(shape) - 1
    blocks = blocks_of(shape, axis, 16)
    quants, scales = integers(np.uint8, *shape) >> 8 - bits, rand(*blocks, dtype=dtype)
    zeros = integers(np.uint8, *blocks) >> 8 - bits if has_zeros else 1 << bits - 1
    want = dequantized(quants, scales, zeros, axis, 16)[INDICES]
    options = {"bits": bits, "block_size": 16, "quantize_axis": axis, **MS}
    for stored in (Const, np.asarray):
        operands = [stored(packed(quants, bits)), INDICES, stored(scales)]
        operands += [stored(packed(zeros, bits))] if has_zeros else []
        check.op(OP, *operands, want=want, **options)
    check.op(OP, *operands, **options)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("gathered", "quantized"), [(0, 2), (0, 0), (2, 0), (1, -2), (-1, 1)])
def test_nibbles_along_any_axes(check, dtype, gathered, quantized):
    quants = integers(dtype, 19, 21, 35)
    blocks = blocks_of(quants.shape, quantized % 3, 16)
    scales, zeros = rand(*blocks), integers(dtype, *blocks)
    options = {"gather_axis": gathered, "quantize_axis": quantized, "block_size": 16, **MS}
    operands = Const(quants), INDICES.astype(np.int32), Const(scales)
    want = dequantized(quants, scales, zeros, quantized, 16).take(INDICES, gathered)
    check.op(OP, *operands, Const(zeros), want=want, **options)
    check.op(OP, *operands, **options)


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
@pytest.mark.parametrize("block", [0, 16])
def test_small_floats(check, dtype, block):
    quants, scales = rand(19, 40).astype(dtype), rand(19, 3 if block else 1)
    want = dequantized(quants, scales, 0, 1, block or 40)[INDICES]
    check.op(OP, Const(quants), INDICES, Const(scales), block_size=block, want=want, **MS)


@pytest.mark.parametrize("stored", [Const, np.asarray])
@pytest.mark.parametrize(
    "indices",
    [
        np.array([[19, 2, -20, 31, 2**63 - 1, -(2**63)]]),
        np.array([[2**31 - 1, -(2**31), -3]], np.int32),
        np.array(7),
        np.zeros((2, 0), np.int64),
    ],
    ids=["i64", "i32", "scalar", "empty"],
)
def test_an_index_that_is_out_of_range_gives_zeros(check, stored, indices):
    quants, scales = integers(np.uint8, 19, 32), rand(19, 2)
    scales[[0, -1]] = np.inf
    is_inside = (indices >= -19) & (indices < 19)
    with np.errstate(invalid="ignore"):
        rows = dequantized(quants, scales, 128, 1, 16)[np.where(is_inside, indices, 0)]
    want = np.where(is_inside[..., None], rows, 0)
    check.op(OP, stored(quants), indices, stored(scales), bits=8, block_size=16, want=want, **MS)


@pytest.mark.parametrize("level", [0, 4])
def test_a_table_that_is_also_the_head(check, level):
    model = parse(f"""(int64[b, n] ids) => (x, y) <int64[2] rows = {{37, 32}}> {{
        table = Reshape(w, rows)
        x = com.microsoft.GatherBlockQuantized <block_size = 32> (table, ids, scales)
        y = com.microsoft.MatMulNBits <K = 64, N = 37, block_size = 32, accuracy_level = {level}>
            (x, w, scales)
    }}""")
    constants = {"w": integers(np.uint8, 37, 2, 16), "scales": rand(37, 2) / 16}
    model.graph.initializer.extend(numpy_helper.from_array(x, k) for k, x in constants.items())
    compiled = check.compile(model)
    for ids in (np.array([[36]]), np.arange(36).reshape(2, 18)):
        got, (x, y) = compiled.run({"ids": ids}), run_onnxruntime(model, {"ids": ids})
        assert_same({"x": got["x"]}, [x])
        np.testing.assert_allclose(got["y"], y, atol=0.05 if level else 1e-5)
    assert compiled.compile_count == 1


def test_bad_operands_and_attributes(check):
    table, scales = Const(integers(np.uint8, 19, 16)), Const(rand(19, 2))

    def refuses(message, *operands, **attributes):
        operands = operands or (table, INDICES, scales)
        check.refuses(message, OP, *operands, **{"block_size": 16, **attributes}, **MS)

    refuses("bits is 3, but must be 2, 4 or 8", bits=3)
    refuses("block_size cannot be -16", block_size=-16)
    refuses("cannot gather along the axis that is packed", gather_axis=1)
    refuses("axis", gather_axis=2)
    refuses("axis", quantize_axis=-3)
    refuses("the indices must be integers", table, rand(2), scales)
    refuses(r"\[19, 3\]", table, INDICES, Const(rand(19, 3)))
    refuses("the zero points", table, INDICES, scales, Const(integers(np.uint8, 19, 2)))
    refuses("f32 is no type for quantised numbers", Const(rand(19, 32)), INDICES, scales)
    refuses("out of range for rank 0", Const(integers(np.uint8)), INDICES, scales)


@pytest.mark.parametrize("role", ["scales", "zero points"])
def test_parameters_of_the_wrong_type(check, role):
    operands = [integers(np.uint8, 19, 8), INDICES, rand(19, 1), integers(np.uint8, 19, 1)]
    operands[2 if role == "scales" else 3] = integers(np.int8, 19, 1)
    check.refuses(f"the {role} must be .*i8", OP, *operands, block_size=16, **MS)


def test_every_index_is_outside_an_empty_table(check):
    check.op(OP, np.zeros((0, 16), np.uint8), INDICES, rand(0, 2), block_size=16, **MS)
