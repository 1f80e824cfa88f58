import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from .cases import floats, ints, parse, rand, scalar

X = rand(2, 3, 4)


@pytest.mark.parametrize("shape", [(4, 6), (0, -1), (-1,), (2, 0, 2, -1), (1, -1, 0)])
def test_reshape(check, shape):
    check.op("Reshape", X, ints(*shape))
    check.op("Reshape", X, np.int64(shape))


def test_reshape_edges(check):
    check.op("Reshape", rand(0, 4), np.int64([4, 0]), allowzero=1)
    check.op("Reshape", rand(0, 3, 4), ints(0, -1), want=rand(0, 12))
    check.op("Reshape", rand(1, 1), ints())
    check.op("Reshape", X, shape=[0, -1], opset=1, want=X.reshape(2, 12))
    check.refuses("one -1", "Reshape", X, ints(-1, -1))
    check.refuses("negative", "Reshape", X, ints(-2, -12))
    check.refuses(r"cannot reshape \[2, 3, 4\] to \[5, -1\]", "Reshape", X, ints(5, -1))


def test_reshape_to_sizes_from_data(check):
    model = parse("""(float[2, 3, 4] x, float[3] s) => (float[?, ?, ?] y) {
        sizes = Cast <to = 7> (s)
        y = Reshape(x, sizes)
    }""")
    shapes = [(4, 3, 2), (0, -1, 2), (-1, 0, 1)]
    check.every_size(model, [{"x": X, "s": np.float32(shape)} for shape in shapes])


def test_shape_arithmetic_serves_every_size(check):
    model = parse("""(float[n, m, 6] x) => (float[?, ?, ?] y)
        <int64[1] zero = {0}, int64[1] two = {2}, int64[1] rest = {-1}, int64 one = {1}> {
        shape = Shape(x)
        first = Slice(shape, zero, two)
        product = ReduceProd(first)
        second = Gather(shape, one)
        listed = Unsqueeze(second, zero)
        sizes = Concat <axis = 0> (rest, listed, two)
        r = Reshape(x, sizes)
        count = Cast <to = 1> (product)
        y = Div(r, count)
    }""")
    check.every_size(model, [{"x": rand(n, m, 6)} for n, m in [(2, 3), (1, 1), (5, 2)]])


@pytest.mark.parametrize(("reduction", "first"), [("none", 1), ("add", 0), ("mul", 1)])
def test_sizes_assigned_into_a_table(check, reduction, first):
    model = parse(f"""(float[n, m] x) => (float[?, ?] y)
        <int64[2] table = {{{first}, {first}}}, int64[2, 1] places = {{-1, 0}}> {{
        shape = Shape(x)
        sizes = ScatterND <reduction = "{reduction}"> (table, places, shape)
        y = Reshape(x, sizes)
    }}""")
    check.every_size(model, [{"x": rand(n, m)} for n, m in [(2, 3), (1, 1), (5, 2)]])
    if reduction == "none":
        assert check.compile(model).outputs[0].shape == ("m", "n")


@pytest.mark.parametrize("axis", [0, 1, 3, -1, -3])
def test_flatten(check, axis):
    check.op("Flatten", X, axis=axis)


def test_squeeze_and_unsqueeze(check):
    x = rand(1, 3, 1)
    check.op("Squeeze", x)
    check.op("Squeeze", x, np.int64([-1]))
    check.op("Squeeze", x, axes=[0], opset=11)
    check.op("Unsqueeze", x, ints(-1, 1))
    check.op("Unsqueeze", x, axes=[0, 4], opset=11)
    check.refuses("its size is 3", "Squeeze", x, ints(1))
    check.refuses("repeat axis 0", "Unsqueeze", x, ints(0, -5))
    check.refuses('"axes" is missing', "Unsqueeze", x)


@pytest.mark.parametrize(
    "bounds", [{}, {"start": -2}, {"start": -9, "end": 1}, {"start": 2, "end": 1}]
)
def test_shape(check, bounds):
    check.op("Shape", X, **bounds)


def test_size_identity_and_dropout(check):
    check.op("Size", X)
    check.op("Identity", X)
    check.op("Dropout", X, scalar(0.5), outputs=2)
    check.op("Dropout", X, scalar(0), scalar(True, bool), want=X)
    check.op("Dropout", X, opset=7, outputs=2, want=[X, np.ones_like(X)])


@pytest.mark.parametrize(
    "value",
    [
        {"value": numpy_helper.from_array(X)},
        {"value_float": 1.5},
        {"value_int": -(2**62) - 1},
        {"value_floats": [1.0, 2.5]},
        {"value_ints": [3, 4]},
    ],
)
def test_constant(check, value):
    check.op("Constant", **value)


def test_constant_of_shape(check):
    check.op("ConstantOfShape", ints(2, 3))
    check.op("ConstantOfShape", ints())
    check.op("ConstantOfShape", np.int64([3, 0]), value=numpy_helper.from_array(np.int32([7])))
    check.refuses("negative", "ConstantOfShape", np.int64([3, -1]))


def test_constant_fill(check):
    def fill(*operands, want, **attributes):
        check.op("ConstantFill", *operands, opset=8, want=want, **attributes)

    fill(shape=[2, 3], value=4.0, dtype=TensorProto.INT64, want=np.full((2, 3), 4, np.int64))
    fill(X, want=np.zeros_like(X))
    fill(X, extra_shape=[2], value=1.0, dtype=TensorProto.BOOL, want=np.ones((2, 3, 4, 2), bool))
    fill(
        np.int64([3, 1]),
        input_as_shape=1,
        extra_shape=[2],
        value=1.5,
        want=np.full((3, 1, 2), 1.5, np.float32),
    )
    check.refuses("given twice", "ConstantFill", X, shape=[2], opset=8)
    check.refuses("no input", "ConstantFill", shape=[2], extra_shape=[2], opset=8)
    check.refuses("no input", "ConstantFill", input_as_shape=1, opset=8)
    check.refuses("list of integers", "ConstantFill", floats(2), input_as_shape=1, opset=8)


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.float32])
@pytest.mark.parametrize("bounds", [(1, 10, 4), (10, 4, -2), (3, 3, 1), (5, 1, 1)])
def test_range(check, bounds, dtype):
    check.op("Range", *(scalar(bound, dtype) for bound in bounds))
    check.op("Range", *(np.array(bound, dtype) for bound in bounds))


def test_range_needs_a_step(check):
    for dtype in (np.int64, np.float32):
        check.refuses("step", "Range", *(np.array(bound, dtype) for bound in (0, 4, 0)))
