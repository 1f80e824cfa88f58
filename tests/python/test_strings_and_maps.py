import pickle

import numpy as np
import onnx
import onnxruntime
import pytest

import graphkiln
import graphkiln.onnxruntime

HEADER = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 2]> test'
# Doubles each word, and scores it.
WORDS = onnx.parser.parse_model(f"""{HEADER} (string[n, 1] x)
    => (string[n, 1] twice, seq(map(string, float)) scores, float[n, 2] y)
    <float[2, 2] w = {{0.25, 0.75, 0.5, 0.5}}, int64[1] one = {{1}}> {{
    twice = StringConcat(x, x)
    hot = ai.onnx.ml.OneHotEncoder<cats_strings = ["a", "é"]>(x)
    rows = Squeeze(hot, one)
    y = MatMul(rows, w)
    scores = ai.onnx.ml.ZipMap<classlabels_strings = ["no", "yes"]>(y)
}}""").SerializeToString()
X = [["a"], ["é"]]
SCORES = [{"no": 0.25, "yes": 0.75}, {"no": 0.5, "yes": 0.5}]


@pytest.fixture(scope="module")
def model():
    return graphkiln.compile(WORDS)


def check(results):
    assert results["twice"].dtype == object
    assert results["twice"].tolist() == [["aa"], ["éé"]]
    assert results["scores"] == SCORES


def test_ports(model):
    assert model.inputs == (graphkiln.Port("x", np.dtype(object), ("n", 1)),)
    scores = graphkiln.Port("scores", np.dtype("f4"), ("n", 2), key_dtype=np.dtype(object))
    assert model.outputs[1] == scores


@pytest.mark.parametrize(
    "x",
    [X, np.array(X), np.array(X, object), np.char.encode(X), np.array([["é", "a"]]).T[::-1]],
    ids=["lists", "str", "object", "bytes", "strided"],
)
def test_forms_of_strings(model, x):
    check(model.run({"x": x}))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.int64([[1]]), r"must be string\[n, 1\], but is i64\[1, 1\]"),
        (["a"], r"must be string\[n, 1\], but is string\[1\]"),
        (np.array([[None]]), "must be str or bytes, not NoneType"),
        ([["a"], ["b", "c"]], "must be str or bytes, not list"),
        ([np.array(X)], "a sequence cannot hold tensors of strings"),
    ],
)
def test_bad_strings(model, x, message):
    with pytest.raises(graphkiln.Error, match=message):
        model.run({"x": x})


def test_buffers_are_for_numbers(model):
    y = np.empty((2, 2), np.float32)
    check(model.run({"x": X}, out={"y": y}))
    assert y.tolist() == [list(row.values()) for row in SCORES]
    for name, buffer, message in [
        ("twice", np.empty((2, 1), object), "must hold numbers"),
        ("twice", np.empty((2, 1), np.int64), "is strings, so it cannot go into a buffer"),
        ("scores", y, "is a map, so it cannot go into a buffer"),
    ]:
        with pytest.raises(graphkiln.Error, match=message):
            model.run({"x": X}, out={name: buffer})


def test_copies_of_the_model(model):
    check(pickle.loads(pickle.dumps(model)).run({"x": X}))
    quantised = graphkiln.quantize_int8(model, [{"x": X}]).run({"x": X})
    assert quantised["scores"] == [pytest.approx(row, abs=0.01) for row in SCORES]


def test_sessions(model):
    check(model.session({}).run({"x": X}))
    with pytest.raises(graphkiln.Error, match="a session's state is made of numbers"):
        model.session({"twice": "x"})


@pytest.mark.parametrize("x", [X, np.array(X), np.array([[np.nan], [3]], object)])
def test_as_onnxruntime(x):
    ours, theirs = (each.InferenceSession(WORDS) for each in (graphkiln.onnxruntime, onnxruntime))
    for ports in ("get_inputs", "get_outputs"):
        got, want = (
            [(p.name, p.type, p.shape) for p in getattr(s, ports)()] for s in (ours, theirs)
        )
        assert got == want
    got, want = (each.run(None, {"x": x}) for each in (ours, theirs))
    np.testing.assert_array_equal(got[0], want[0], strict=True)
    assert got[1] == want[1]
