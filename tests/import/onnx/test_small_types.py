"""The storage-only element types, against ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper, numpy_helper

import graphkiln

from .cases import Const, declare, ints, make_model, one_node, parse

FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
FLOATS = [*FLOAT8, "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"]
INTEGERS = ["int4", "uint4", "int2", "uint2"]
POWER = "float8_e8m0fnu"
ALL = [*FLOATS, POWER, *INTEGERS]


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def every_value(dtype):
    info = ml_dtypes.iinfo if dtype in INTEGERS else ml_dtypes.finfo
    return np.arange(2 ** info(dtype).bits, dtype=np.uint8).view(dtype)


def around_every_tie(dtype):
    values = every_value(dtype).astype(np.float32)
    values = np.unique(values[np.isfinite(values)])
    values = np.append(values, 2 * values[-1] - values[-2])
    ties = (values[1:] + values[:-1]) / 2
    far = np.array([-0.0, 1e-30, -1e-30, 1e9, -3e38, np.inf, -np.inf, np.nan], np.float32)
    return np.concatenate([values, ties, np.nextafter(ties, 1e9), np.nextafter(ties, -1e9), far])


def run(check, op, *operands, opset=28, **attributes):
    model, feed = one_node(op, operands, symbolic=True, opset=opset, **attributes)
    return check.compile(model).run(feed)["y0"]


def assert_same_bits(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert got.tobytes() == want.tobytes()


@pytest.mark.parametrize("dtype", ALL)
def test_every_value_widens(check, dtype):
    x = every_value(dtype)
    got, want = run(check, "Cast", x, to=code("float32")), x.astype(np.float32)
    numbers = ~np.isnan(want)
    assert_same_bits(got[numbers], want[numbers])
    assert np.isnan(got[~numbers]).all()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("saturate", [0, 1])
def test_narrowing_rounds_to_even(check, dtype, saturate):
    x = around_every_tie(dtype)
    limit = float(ml_dtypes.finfo(dtype).max) if saturate else np.inf
    want = np.clip(x, -limit, limit).astype(dtype)
    assert_same_bits(run(check, "Cast", x, to=code(dtype), saturate=saturate), want)


def test_infinity_saturates_in_fnuz_only_from_opset_24(check):
    x = np.array([np.inf, 1e9], np.float32)
    for opset, want in [(23, [np.nan, 240]), (24, [240, 240])]:
        got = run(check, "Cast", x, to=code("float8_e4m3fnuz"), opset=opset)
        np.testing.assert_array_equal(got.astype(np.float32), want)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_narrow_integers_wrap_from_integers_only(check, dtype):
    x = np.arange(-20, 21)
    assert_same_bits(run(check, "Cast", x, to=code(dtype)), x.astype(dtype))
    limits = ml_dtypes.iinfo(dtype)
    want = np.where((x >= limits.min) & (x <= limits.max), x, 0).astype(dtype)
    assert_same_bits(run(check, "Cast", x + np.sign(x) / 2, to=code(dtype)), want)


@pytest.mark.parametrize(
    ("mode", "saturate", "exponents"),
    [
        ("up", 1, [0, 0, 1, 127, 128, 128, 254, 254, 255]),
        ("down", 1, [0, 0, 0, 127, 127, 127, 254, 254, 255]),
        ("nearest", 0, [255, 0, 1, 127, 127, 128, 255, 255, 255]),
    ],
)
def test_rounding_to_powers_of_two(check, mode, saturate, exponents):
    x = np.array([0, 2.0**-127, 1.5 * 2.0**-127, 1, 1.25, 1.5, 3e38, np.inf, np.nan], np.float32)
    got = run(check, "Cast", x, to=code(POWER), round_mode=mode, saturate=saturate)
    assert got.view(np.uint8).tolist() == exponents


@pytest.mark.parametrize("dtype", ALL)
def test_stored_tensors_are_unpacked(check, dtype):
    x = np.resize(every_value(dtype)[1:], 7)
    for tensor in numpy_helper.from_array(x, "x"), helper.make_tensor("x", code(dtype), [7], x):
        model = make_model([helper.make_node("Identity", ["x"], ["y"])], [], ["y"], [tensor])
        assert_same_bits(check.compile(model).run({})["y"], x)


def test_packed_data_of_the_wrong_length(check):
    tensor = numpy_helper.from_array(np.zeros(7, "int4"), "x")
    tensor.raw_data = b"\0\0\0"
    model = make_model([helper.make_node("Identity", ["x"], ["y"])], [], ["y"], [tensor])
    with pytest.raises(graphkiln.Error, match="takes 4 bytes, but there are 3"):
        check.compile(model)


@pytest.mark.parametrize("dtype", ["float8_e5m2", "int4"])
def test_they_are_moved_and_selected(check, dtype):
    x = every_value(dtype)[:12].reshape(3, 4)
    mask = np.arange(4) % 2 == 0
    assert_same_bits(run(check, "Transpose", x), x.T)
    assert_same_bits(run(check, "Gather", x, ints(2, 0)), x[[2, 0]])
    assert_same_bits(run(check, "Concat", x, x, axis=1), np.hstack([x, x]))
    assert_same_bits(run(check, "Where", mask, x, Const(x[1, 1:2])), np.where(mask, x, x[1, 1:2]))


@pytest.mark.parametrize("op", ["Neg", "Sqrt", "ReduceMax"])
def test_they_have_no_arithmetic(check, op):
    check.refuses("cast or dequantise it first", op, np.ones(3, "float8_e5m2"))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_bitcast_keeps_every_bit(check, dtype):
    bits = np.arange(2**16, dtype=np.uint16)
    assert_same_bits(run(check, "BitCast", bits, to=code(dtype)), bits.view(dtype))
    assert_same_bits(run(check, "BitCast", bits.view(dtype), to=code("uint16")), bits)


def test_bitcast_needs_equal_widths(check):
    check.refuses("the 4 bits of i4 as u8", "BitCast", np.ones(3, "int4"), to=2, opset=26)


def test_a_cast_through_a_small_float_is_kept(check):
    nodes = [
        helper.make_node("Cast", ["x"], ["small"], to=code("float8_e5m2"), saturate=0),
        helper.make_node("Cast", ["small"], ["y"], to=code("int32")),
    ]
    model = check.compile(make_model(nodes, [declare("x", "uint8", [2])], ["y"]))
    assert model.run({"x": np.array([9, 11], np.uint8)})["y"].tolist() == [8, 12]


def test_halves_are_rounded_only_where_the_model_casts():
    model = parse("""(float16[n] x) => (kept, rounded) {
        sum = ReduceSum(x)
        kept = Log(sum)
        wide = Cast<to = 1>(x)
        wide_sum = ReduceSum(wide)
        narrow = Cast<to = 10>(wide_sum)
        rounded = Log(narrow)
    }""")
    results = graphkiln.compile(model.SerializeToString()).run({"x": np.float16([1, 2**-12])})
    assert results["kept"] == np.float16(np.log1p(2**-12))
    assert results["rounded"] == 0
