import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import graphkiln
from tests import small_models as models
from tests.small_models import node, tensor

X = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture(params=["cpu", "ref"])
def target(request):
    return request.param


@pytest.mark.parametrize("dtype", [*"?bhiqBHIQefd", ml_dtypes.bfloat16])
def test_every_element_type(target, dtype):
    model = graphkiln.compile(models.identity([3, 4], dtype), target=target)
    y = model.run({"x": X.astype(dtype)})["y"]
    assert model.inputs[0].dtype == y.dtype == dtype
    assert y.tobytes() == X.astype(dtype).tobytes()


@pytest.mark.parametrize(
    "x",
    [
        np.asfortranarray(X),
        X[::-1, ::-1],
        np.tile(X, 2)[:, ::2],
        np.broadcast_to(X[0], (3, 4)),
        X.astype(">f4"),
        np.frombuffer(X.tobytes(), np.float32).reshape(3, 4),
        np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(3, 4),
    ],
    ids=["fortran", "reversed", "strided", "broadcast", "big-endian", "read-only", "unaligned"],
)
def test_any_layout(x):
    y = graphkiln.compile(models.add_relu([3, 4])).run({"b": X, "a": x})["y"]
    np.testing.assert_array_equal(y, x + X)


@pytest.mark.parametrize("x", [np.float32(7), np.zeros((0, 2), np.float32)])
def test_scalars_and_empty_arrays(target, x):
    y = graphkiln.compile(models.identity(x.shape), target=target).run({"x": x})["y"]
    np.testing.assert_array_equal(y, x, strict=True)


def test_results_are_in_order_and_share_no_memory(target):
    nodes = [
        node("Identity", ["x"], "same"),
        node("Identity", ["w"], "constant"),
        node("Neg", ["x"], "negated"),
        node("Identity", ["negated"], "again"),
    ]
    expected = {"same": X, "negated": -X, "constant": 2 * X, "again": -X}
    outputs = [tensor(name, [3, 4]) for name in expected]
    model = graphkiln.compile(
        models.model(nodes, [tensor("x", [3, 4])], outputs, w=2 * X), target=target
    )
    x = X.copy()
    first = model.run({"x": x})
    assert list(first) == list(expected)
    for mark, result in enumerate(first.values()):
        result[...] = mark
    second = model.run({"x": x})
    del model
    for mark, name in enumerate(expected):
        assert (first[name] == mark).all()
        np.testing.assert_array_equal(second[name], expected[name])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"a": X}, 'input "b" (f32[n, 4]) is missing; the model takes "a", "b"'),
        ({"a": X, "b": X, "c": X}, 'there is no input "c"; the model takes "a", "b"'),
        ({"a": X, "b": X.astype(float)}, '"b" must be f32[n, 4], but is f64[3, 4]; convert it'),
        ({"a": X[0], "b": X}, 'input "a" must be f32[n, 4], but is f32[4]'),
        ({"a": X, "b": X.T}, 'input "b" must be f32[n, 4], but is f32[4, 3]'),
        ({"a": X, "b": X[:2]}, "sum_node"),
        ({"a": X, "b": X.astype(complex)}, 'input "b" has element type complex128'),
        ({"a": X, "b": "text"}, "but is string"),
        ({"a": X, "b": X.tolist()}, 'input "b[0]" must be an array, not list'),
        ({"a": X, "b": None}, 'input "b" must be f32[n, 4], but is absent'),
        ({"a": X, "b": [X]}, 'input "b" must be f32[n, 4], but is a sequence'),
        ({0: X}, "must be a str, not 0"),
        ({"\udcff": X}, "there is no input"),
        ([X, X], "a dict of arrays by input name, not list"),
    ],
)
def test_bad_inputs(inputs, message):
    model = graphkiln.compile(models.add_relu(["n", 4]))
    with pytest.raises(graphkiln.Error, match=r"^<bytes>: ") as caught:
        model.run(inputs)
    assert message in str(caught.value)
    np.testing.assert_array_equal(model.run({"a": X, "b": X})["y"], 2 * X)


def test_needs_ml_dtypes_only_for_bf16():
    script = f"""
import sys
sys.modules["ml_dtypes"] = None
import graphkiln
graphkiln.compile({models.identity([1], np.float16)!r})
try:
    graphkiln.compile({models.identity([1], ml_dtypes.bfloat16)!r})
except graphkiln.Error as error:
    print(error)
"""
    folder = Path(graphkiln.__file__).parent.parent
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True)
    assert "pip install ml_dtypes" in printed
