"""Decoding, the order of nodes, cuts, and what is wrong with a model as a whole."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import graphkiln

from .cases import Checker, assert_same, declare, make_model, parse, rand

REF = Checker("ref")
X = rand(3)
CHAIN = """(float[3] x, float[3] other) => (float[3] y) <float[3] w = {1, 2, 3}> {
    negated = Neg(x)
    scaled = Mul(negated, w)
    y = Add(scaled, other)
}"""


def refused(model, message, **options):
    with pytest.raises(graphkiln.Error, match=message):
        REF.compile(model, **options)


def holding(tensor):
    return make_model([helper.make_node("Identity", ["w"], ["y"])], [], ["y"], [tensor])


def names(ports):
    return [port.name for port in ports]


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    "dtype", ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
)
def test_tensor_encodings(dtype, raw):
    array = rand(2, 3, dtype=dtype)
    if array.dtype.kind in "iu":
        array[0, :2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    code = helper.np_dtype_to_tensor_dtype(array.dtype)
    tensor = helper.make_tensor("w", code, array.shape, array.tobytes() if raw else array, raw)
    np.testing.assert_array_equal(REF.compile(holding(tensor)).run({})["y"], array, strict=True)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            {"dims": [3], "float_data": [1, 2]},
            r"shape \[3\] has 3 elements, but there is data for 2",
        ),
        ({"dims": [2**39], "raw_data": b"1234"}, "there is data for 1"),
        ({"dims": [2**40, 2**40]}, ""),
        ({"dims": [-1]}, ""),
        ({"data_location": TensorProto.EXTERNAL}, "external data has no valid location"),
        ({"data_type": TensorProto.STRING, "dims": [2**39]}, "there are 0 strings"),
        ({"data_type": TensorProto.COMPLEX64}, "element type COMPLEX64 is not supported"),
        ({"data_type": 99}, "element type 99 is unknown"),
    ],
)
def test_bad_tensors(fields, message):
    tensor = TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT, **fields})
    refused(holding(tensor), f'tensor "w": .*{message}')


def test_declared_sizes():
    inputs = [declare("x", np.float32, ["n", -1, None, 0, 2])]
    model = REF.compile(make_model([helper.make_node("Shape", ["x"], ["y"])], inputs, ["y"]))
    assert_same(model.run({"x": rand(3, 4, 5, 0, 2)}), [np.int64([3, 4, 5, 0, 2])])
    assert model.inputs[0].shape[0] == "n"
    assert model.inputs[0].shape[3:] == (0, 2)


def test_initializers_are_not_inputs():
    model = parse(CHAIN)
    model.graph.input.append(declare("w", np.float32, [3]))
    assert names(REF.compile(model).inputs) == ["x", "other"]


def test_nodes_out_of_order():
    model = parse(CHAIN)
    model.graph.node.reverse()
    assert_same(REF.compile(model).run({"x": X, "other": X}), [X - X * np.float32([1, 2, 3])])


def test_a_deep_graph_in_reverse():
    depth = 20001
    nodes = [helper.make_node("Neg", [f"v{i}"], [f"v{i + 1}"]) for i in reversed(range(depth))]
    model = make_model(nodes, [declare("v0", np.float32, [3])], [f"v{depth}"])
    assert_same(REF.compile(model).run({"v0": X}), [-X])


def test_what_no_output_needs_is_ignored():
    model = parse("(float[3] x) => (float[3] y) { y = Neg(x) unused = Mystery(text, nowhere) }")
    model.graph.initializer.append(numpy_helper.from_array(np.array(["a"]), "text"))
    assert_same(REF.compile(model).run({"x": X}), [-X])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a = Add(x, y) y = Neg(a)", "cycle through node"),
        ("y = Neg(y)", 'cycle through node "y"'),
        ("y = Add(x, z)", 'node "y" reads "z", which nothing defines'),
        ("z = Neg(x)", 'nothing defines output "y"'),
        ("y = Neg(x) y = Abs(x)", 'defines "y" a second time'),
        ("y = Add(x)", r'node "y" \(Add, opset 21\): input 1 is missing'),
        ("y = Softmax <axis = 1.5> (x)", 'attribute "axis" must be an integer'),
    ],
)
def test_bad_graphs(body, message):
    refused(parse(f"(float[3] x) => (float[3] y) {{ {body} }}"), message)


def test_unsupported_operators_are_listed_at_once():
    model = parse(
        """(float[3] x) => (float[3] y) {
        a = Foo(x)
        b = Foo(a)
        c = vendor.Relu(b)
        d = Mish(c)
        y = Nest <body = inner () => (float[3] r) { r = Bar(d) }> ()
    }""",
        opset=13,
    )
    listed = (
        r'unsupported operators: Bar \(node "r"\), Foo \(node "a" and 1 more\), '
        r'Mish at opset 13 \(node "d"\), Nest \(node "y"\), vendor.Relu \(node "c"\)'
    )
    refused(model, listed)


@pytest.mark.parametrize(
    ("operator", "reason"),
    [
        ("ImageDecoder", "decoding images"),
        ("ai.onnx.preview.training.Adam", "training"),
    ],
)
def test_what_is_left_out_by_design(operator, reason):
    model = parse(f"(float[3] x) => (float[3] y) {{ y = {operator}(x) }}")
    refused(model, rf'{operator} \(node "y"; {reason} is not supported\)')


def test_a_future_opset():
    refused(parse(CHAIN, opset=1000), "opset 1000 is not supported")


def test_cut_outputs():
    model = REF.compile(parse(CHAIN), outputs=["negated"])
    assert names(model.inputs) == ["x"]
    assert_same(model.run({"x": X}), [-X])


def test_cut_inputs():
    model = parse(CHAIN)
    cut = REF.compile(model, inputs=["negated"], outputs=["scaled"])
    assert_same(cut.run({"negated": rand(2, 3)}), [rand(2, 3) * np.float32([1, 2, 3])])
    model.graph.value_info.append(declare("negated", np.float32, [3]))
    assert REF.compile(model, inputs=["negated", "other"]).inputs[0].shape == (3,)


def test_bad_cuts():
    model = parse(CHAIN)
    refused(model, 'no tensor "scale"; the nearest names are "scaled"', outputs=["scale"])
    refused(model, 'the outputs also need "other"', inputs=["scaled"])
    refused(model, 'input "x" is listed twice', inputs=["x", "x", "other"])


def test_nesting_is_bounded():
    def field(number, content):
        size, prefix = len(content), bytearray([number << 3 | 2])
        while size > 127:
            prefix.append(size & 127 | 128)
            size >>= 7
        return bytes([*prefix, size]) + content

    graph = b""
    for _ in range(2000):
        graph = field(1, field(5, field(6, graph)))  # a node, its attribute, and that one's graph
    header = onnx.ModelProto(ir_version=8, opset_import=[helper.make_opsetid("", 13)])
    with pytest.raises(graphkiln.Error, match="nested more than 64 deep"):
        graphkiln.compile(header.SerializeToString() + field(7, graph), target="ref")


def test_every_truncation_is_refused():
    model = parse(CHAIN)
    del model.opset_import[1:]  # the model is whole without a domain that it does not use
    data = model.SerializeToString()
    for size in range(1, len(data)):
        with pytest.raises(graphkiln.Error, match="cut short"):
            graphkiln.compile(data[:size], target="ref")


def test_damage_is_refused_or_harmless():
    data = parse("""(float[1, 1, n, 4] x) => (float[?, ?] y)
        <float[1, 1, 2, 2] w = {1, 2, 3, 4}, int64[2] s = {0, -1}, float[4] k = {1, 1, 2, 2}> {
        c = Conv <pads = [1, 1, 0, 0], strides = [2, 1]> (x, w)
        r = Resize <mode = "linear"> (c, , k)
        a, b = Split <axis = 3, num_outputs = 2> (r)
        y = Reshape(b, s)
    }""").SerializeToString()
    refusals = 0
    for place in range(len(data)):
        for bit in (1, 4, 128):
            damaged = bytearray(data)
            damaged[place] ^= bit
            try:
                graphkiln.compile(bytes(damaged), target="ref")
            except graphkiln.Error:
                refusals += 1
    assert refusals > len(data)
