"""Arrays of other libraries as inputs, and the caller's buffers as outputs."""

import array
import tracemalloc

import ml_dtypes
import numpy as np
import onnx
import pytest

import graphkiln
from tests import small_models as models
from tests.small_models import node, tensor

X = np.arange(12, dtype=np.float32).reshape(3, 4)


class Foreign:
    """An array that speaks only DLPack."""

    def __init__(self, values, device=1):
        self.values, self.device = values, device

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device, 0


class OldForeign(Foreign):
    def __dlpack__(self):
        return self.values.__dlpack__()


def read_only(values):
    return np.frombuffer(values.tobytes(), values.dtype).reshape(values.shape)


@pytest.fixture(params=["cpu", "ref"])
def target(request):
    return request.param


@pytest.fixture(scope="module")
def adder():
    return graphkiln.compile(models.add_relu(["n", 4]))


@pytest.mark.parametrize("wrap", [np.asarray, Foreign, OldForeign, memoryview])
def test_dense_arrays_are_not_copied(adder, wrap):
    x, y = np.ones((2**16, 4), np.float32), np.zeros((2**16, 4), np.float32)
    buffer = wrap(y)
    tracemalloc.start()
    results = adder.run({"a": wrap(x), "b": wrap(x)}, out={"y": buffer})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert results["y"] is buffer
    assert (y == 2).all()
    assert peak < x.nbytes / 2
    with pytest.raises(graphkiln.Error, match='output "y" overlaps input "a"'):
        adder.run({"a": wrap(y), "b": x}, out={"y": y})


@pytest.mark.parametrize("wrap", [Foreign, memoryview])
@pytest.mark.parametrize("x", [np.asfortranarray(X), X[::-1, ::-1], read_only(X), X[:0]])
def test_foreign_inputs_in_any_layout(adder, wrap, x):
    np.testing.assert_array_equal(adder.run({"a": wrap(x), "b": x})["y"], 2 * x, strict=True)


@pytest.mark.parametrize("dtype", "?bhiqBHIQefd")
def test_every_type_through_dlpack(dtype):
    model = graphkiln.compile(models.identity([], dtype), target="ref")
    x = np.array(3).astype(dtype)
    np.testing.assert_array_equal(model.run({"x": Foreign(x)})["y"], x, strict=True)


@pytest.mark.parametrize("x", [b"\1\2", bytearray([1, 2]), array.array("B", [1, 2])])
def test_pythons_own_buffers(x):
    assert graphkiln.compile(models.identity([2], np.uint8)).run({"x": x})["y"].tolist() == [1, 2]


@pytest.mark.slow
def test_torch_tensors_of_a_type_that_numpy_lacks():
    import torch

    model = graphkiln.compile(models.identity([4, 3], ml_dtypes.bfloat16))
    x, y = torch.from_numpy(X).bfloat16().T, torch.zeros(4, 3, dtype=torch.bfloat16)
    model.run({"x": x}, out={"y": y})
    assert y.tolist() == X.T.tolist()


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (Foreign(X, device=10), "it is in a device's memory"),
        (Foreign(X.astype(np.complex64)), "DLPack's type 5, of 64 bits"),
        (Foreign(X.astype(complex)), "DLPack's type 5, of 128 bits"),
    ],
)
def test_bad_foreign_inputs(adder, x, message):
    with pytest.raises(graphkiln.Error, match=f'input "a" .*{message}'):
        adder.run({"a": x, "b": X})


@pytest.mark.parametrize("given", [slice(None), slice(0, None, 2), slice(1, None, 2)])
def test_each_kind_of_result_reaches_its_buffer_and_no_further(target, given):
    nodes = [
        node("Identity", ["x"], "same"),
        node("Identity", ["w"], "constant"),
        node("Neg", ["x"], "negated"),
        node("Identity", ["negated"], "again"),
        node("Flatten", ["negated"], "flat", axis=0),
        node("MatMul", ["negated", "v"], "product"),
        node("NonZero", ["x"], "found"),
    ]
    expected = {
        "same": X,
        "constant": 2 * X,
        "negated": -X,
        "again": -X,
        "flat": -X.reshape(1, 12),
        "product": -X @ X.T,
        "found": np.array(X.nonzero()),
    }
    outputs = [tensor(name, None, value.dtype) for name, value in expected.items()]
    source = models.model(nodes, [tensor("x", [3, 4])], outputs, w=2 * X, v=X.T)
    model = graphkiln.compile(source, target=target)
    rooms = {name: np.full(y.size + 2, 77, y.dtype) for name, y in list(expected.items())[given]}
    out = {name: room[1:-1].reshape(expected[name].shape) for name, room in rooms.items()}

    results = model.run({"x": X}, out=out)
    model.run({"x": X + 1})
    assert list(results) == list(expected)
    assert all(results[name] is buffer for name, buffer in out.items())
    assert all(room[0] == room[-1] == 77 for room in rooms.values())
    for name, result in results.items():
        np.testing.assert_array_equal(result, expected[name], strict=True)
        result[...] = 99


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ({"y": X[:2].copy()}, 'output "y" is f32[3, 4], but the buffer for it is f32[2, 4]'),
        ({"y": X.T.copy()}, "the buffer for it is f32[4, 3]"),
        ({"y": X.astype(np.int32)}, "the buffer for it is i32[3, 4]"),
        ({"y": read_only(X)}, 'the buffer for output "y" is read-only'),
        ({"y": Foreign(read_only(X))}, "is read-only"),
        ({"y": X.tobytes()}, "is read-only"),
        ({"y": np.asfortranarray(X)}, "must be C-contiguous"),
        ({"y": X.astype(">f4")}, "native byte order"),
        ({"y": X.tolist()}, "must be an array, not list"),
        ({"y": 1.0}, "cannot be used as an array"),
        ({"z": X.copy()}, 'there is no output "z"; the model gives "y"'),
        ({0: X.copy()}, "the name of an output must be a str, not 0"),
        (X.copy(), "a dict of arrays by output name, not ndarray"),
    ],
)
def test_bad_buffers(adder, out, message):
    with pytest.raises(graphkiln.Error, match=r"^<bytes>: ") as caught:
        adder.run({"a": X, "b": X}, out=out)
    assert message in str(caught.value)
    np.testing.assert_array_equal(adder.run({"a": X, "b": X})["y"], 2 * X)


def test_buffers_may_touch_but_not_overlap():
    model = graphkiln.compile(models.add_relu([2]), outputs=["sum", "y"])
    room = np.float32([1, -2, 0, 0, 0, 0])
    inputs = {"a": room[:2], "b": room[:2]}
    with pytest.raises(graphkiln.Error, match='output "sum" overlaps input "a"'):
        model.run(inputs, out={"sum": room[1:3]})
    with pytest.raises(graphkiln.Error, match='output "y" overlaps that for "sum"'):
        model.run(inputs, out={"sum": room[2:4], "y": room[3:5]})
    model.run(inputs, out={"sum": room[2:4], "y": room[4:]})
    assert room.tolist() == [1, -2, 2, -4, 2, 0]


def test_a_sequence_takes_no_buffer_but_the_output_after_it_does():
    nodes = [node("SequenceConstruct", ["x", "x"], "both"), node("Neg", ["x"], "y")]
    both = onnx.helper.make_tensor_sequence_value_info("both", onnx.TensorProto.FLOAT, None)
    model = graphkiln.compile(models.model(nodes, [tensor("x", [3, 4])], [both, tensor("y", None)]))
    y = np.zeros_like(X)
    np.testing.assert_array_equal(model.run({"x": X}, out={"y": y})["both"], [X, X])
    np.testing.assert_array_equal(y, -X)
    with pytest.raises(graphkiln.Error, match='output "both" is a sequence'):
        model.run({"x": X}, out={"both": y})
