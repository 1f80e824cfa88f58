import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import graphkiln

from .cases import assert_same, declare, make_model, rand, run_onnxruntime

WORDS = np.array([["b", "", "zz"], ["é", "a", "b"]], object)
LISTS = {"strings": ["b", "é", "", "a"], "int64s": [7, -1, 2**62, 0], "floats": [0.5, np.nan, 0, 3]}
INPUTS = {
    "strings": WORDS,
    "int64s": np.int64([7, 2**62, 2**62 + 1, 0, -1]),
    "floats": np.float32([0.5, -np.nan, -0.0, 4]),
}


def ml_model(op, x, version=1, **attributes):
    """`x` is an array like the input, or else the input's type. The result passes an Identity."""
    if isinstance(x, np.ndarray):
        port = declare("x", x.dtype, [f"n{axis}" for axis in range(x.ndim)])
    else:
        port = helper.make_value_info("x", x)
    node = helper.make_node(op, ["x"], ["t"], domain="ai.onnx.ml", **attributes)
    model = make_model([node, helper.make_node("Identity", ["t"], ["y"])], [port], ["y"], opset=13)
    next(each for each in model.opset_import if each.domain == "ai.onnx.ml").version = version
    return model


def agrees(check, op, x, version=1, **attributes):
    check.every_size(ml_model(op, x, version, **attributes), [{"x": x}, {"x": x[:1]}])


def map_type(keys, values):
    return helper.make_map_type_proto(keys, helper.make_tensor_type_proto(values, []))


@pytest.mark.parametrize("keys", LISTS)
@pytest.mark.parametrize("values", LISTS)
def test_label_encoder(check, keys, values):
    lists = {f"keys_{keys}": LISTS[keys], f"values_{values}": LISTS[values]}
    agrees(check, "LabelEncoder", INPUTS[keys], 4, **lists)


def test_label_encoder_with_tensors_and_defaults(check):
    tensors = {"keys": [0.1, 2.0], "values": [5, 6], "default": [9]}
    tensors = {f"{k}_tensor": numpy_helper.from_array(np.array(x)) for k, x in tensors.items()}
    agrees(check, "LabelEncoder", np.float64([0.1, np.float32(0.1), 2]), 4, **tensors)
    lists = {"keys_strings": ["a"], "values_strings": ["A"]}
    agrees(check, "LabelEncoder", WORDS, 2, default_string="?", **lists)


def test_the_last_of_equal_keys_counts(check):
    x = np.int64([1, 2])
    model = ml_model("LabelEncoder", x, 4, keys_int64s=[1, 2, 1], values_int64s=[10, 20, 30])
    assert_same(check.compile(model).run({"x": x}), [np.int64([30, 20])])


@pytest.mark.parametrize("x", [WORDS, np.int64([0, 7, -1, 3, 4])])
def test_encoders_that_go_both_ways(check, x):
    agrees(check, "LabelEncoder", x, classes_strings=LISTS["strings"])
    agrees(check, "CategoryMapper", x, cats_strings=LISTS["strings"], cats_int64s=LISTS["int64s"])


def test_one_hot_encoder(check):
    agrees(check, "OneHotEncoder", WORDS, cats_strings=["a", "b", "a"])
    agrees(check, "OneHotEncoder", np.float32([1.5, -0.5, np.nan, 9]), cats_int64s=[1, 0])
    x = np.int64([[3], [1]])
    strict = check.compile(ml_model("OneHotEncoder", x, cats_int64s=[1, 3], zeros=0))
    assert_same(strict.run({"x": x}), [np.float32([[[0, 1]], [[1, 0]]])])
    with pytest.raises(graphkiln.Error, match='"x" holds a category that the model does not know'):
        strict.run({"x": x + 1})


@pytest.mark.parametrize("x", [rand(3, 4), rand(4), rand(0, 4)])
@pytest.mark.parametrize("keys", ["strings", "int64s"])
def test_zip_map(check, keys, x):
    model = ml_model("ZipMap", x, **{f"classlabels_{keys}": LISTS[keys]})
    del model.graph.node[1]  # ONNX Runtime's Identity takes no maps.
    model.graph.output[0].name = "t"
    (want,) = run_onnxruntime(model, {"x": x})
    passed_on = ml_model("ZipMap", x, **{f"classlabels_{keys}": LISTS[keys]})
    assert check.compile(passed_on).run({"x": x}) == {"y": want}


@pytest.mark.parametrize(
    ("op", "keys", "attributes"),
    [
        ("DictVectorizer", ["c", "new", "a"], {"string_vocabulary": ["a", "b", "c", "a"]}),
        ("DictVectorizer", [5, 9, -1], {"int64_vocabulary": [-1, 4, 5]}),
        ("CastMap", [5, 1, 3], {"cast_to": "TO_INT64"}),
        ("CastMap", [3, 0, 7], {"map_form": "SPARSE", "max_map": 5}),
    ],
)
def test_maps_as_inputs(check, op, keys, attributes):
    key_type = TensorProto.STRING if isinstance(keys[0], str) else TensorProto.INT64
    model = ml_model(op, map_type(key_type, TensorProto.FLOAT), **attributes)
    x = dict(zip(keys, [1.5, -2.5, 3.0], strict=True))
    check.every_size(model, [{"x": x}, {"x": {keys[0]: 4.0}}])


def test_dicts_of_other_types(check):
    kind = map_type(TensorProto.STRING, TensorProto.FLOAT)
    model = check.compile(ml_model("DictVectorizer", kind, string_vocabulary=["a", "b"]))
    assert_same(model.run({"x": {}}), [np.float32([[0, 0]])])
    assert_same(model.run({"x": {"b": 2}}), [np.float32([[0, 2]])])
    for x, message in [
        ({1: 2.0}, "must be map from string to f32.*but is map from i64"),
        ({"a": "b"}, "must have a number for each key"),
        ({"a": 1, 2: 1}, "must be str or bytes, not int"),
        (np.float32([1]), r"but is f32\[1\]"),
    ]:
        with pytest.raises(graphkiln.Error, match=message):
            model.run({"x": x})


@pytest.mark.parametrize(
    ("op", "x", "attributes", "message"),
    [
        ("LabelEncoder", WORDS, {"keys_strings": ["a"], "values_int64s": [1, 2]}, "1 keys, but 2"),
        ("LabelEncoder", WORDS, {"keys_int64s": [1], "values_int64s": [1]}, "but got strings"),
        ("LabelEncoder", rand(1), {"keys_int64s": [1], "values_int64s": [1]}, "the keys are i64"),
        ("LabelEncoder", WORDS, {"keys_strings": ["a"]}, r'"values_\.\.\." is missing'),
        ("ZipMap", rand(1, 3), {"classlabels_int64s": [1, 2]}, "the input"),
    ],
)
def test_refusals(check, op, x, attributes, message):
    with pytest.raises(graphkiln.Error, match=message):
        check.compile(ml_model(op, x, 2, **attributes)).run({"x": x})
