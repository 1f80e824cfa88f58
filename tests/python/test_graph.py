import pickle
import re

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import graphkiln
from graphkiln import Error, Graph

X = np.random.default_rng(0).standard_normal((4, 6), np.float32)


def with_input(opset=None):
    graph = Graph(opset)
    return graph, graph.input("x", np.float32, ("n", 6))


def agrees_with_onnxruntime(graph, **feed):
    onnx.checker.check_model(onnx.load_from_string(graph.to_bytes()), full_check=True)
    expected = onnxruntime.InferenceSession(graph.to_bytes()).run(None, feed)
    for source in (graph, graph.to_bytes()):
        for got, want in zip(graphkiln.compile(source).run(feed).values(), expected, strict=True):
            if want.dtype.kind == "f":
                np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)
            else:
                np.testing.assert_array_equal(got, want, strict=True)


def test_one_compilation_serves_all_sizes():
    graph, x = with_input()
    left, right = graph.op("Split", x, axis=1, num_outputs=2, outputs=2)
    graph.output("y", graph.op("Max", left, right, np.float32(0)))
    assert (left.dtype, left.shape) == (np.float32, ("n", 3))
    model = graphkiln.compile(graph)
    for rows in (X, X[:1]):
        expected = np.maximum(rows[:, :3], rows[:, 3:]).clip(0)
        np.testing.assert_array_equal(model.run({"x": rows})["y"], expected)
    assert model.compile_count == 1


def test_every_kind_of_attribute_makes_a_valid_file():
    graph, x = with_input(21)
    results = [
        graph.op("LeakyRelu", x, alpha=2),
        graph.op("Transpose", x, perm=(1, 0)),
        graph.op("Cast", x, to=np.int32),
        graph.op("ArgMax", x, axis=np.int64(1), keepdims=False),
        graph.op("Gelu", x, approximate="tanh"),
        graph.op("Clip", x, None, np.float32(0.5)),
        graph.op("ConstantOfShape", np.array([2]), value=np.array([7], np.int8)),
        graph.op("Constant", value_floats=[1, 2]),
        graph.op("Scaler", x, domain="ai.onnx.ml", scale=[2], offset=[0.5]),
        graph.op("MatMul", x, np.arange(6 * 2000, dtype=np.float32).reshape(6, -1) / 1e4),
    ]
    for index, result in enumerate(results):
        graph.output(f"y{index}", result)
    agrees_with_onnxruntime(graph, x=X)


def test_constants_of_strings_and_of_half_bytes():
    graph = Graph(21)
    words = graph.op("Gather", np.array(["a", "né"]), graph.input("i", np.int64, [3]))
    graph.output("words", words)
    steps = np.array([-8, 7, 1], ml_dtypes.int4)
    graph.output("real", graph.op("DequantizeLinear", steps, np.float32(0.5)))
    results = graphkiln.compile(graph).run({"i": np.array([1, 0, 1])})
    assert (results["words"].tolist(), results["real"].tolist()) == (
        ["né", "a", "né"],
        [-4, 3.5, 0.5],
    )


def test_a_loop_with_a_branch_that_uses_outer_values():
    graph, x = with_input(21)
    body = graph.subgraph()
    count, goes_on = body.input("count", np.int64, ()), body.input("goes_on", bool, ())
    total = body.input("total", np.float32, ("n", 6))
    yes, no = body.subgraph(), body.subgraph()
    yes.output("y", yes.op("Add", total, x))
    no.output("y", no.op("Neg", total))
    is_early = body.op("Less", count, np.int64(2))
    body.output("goes_on", goes_on)
    body.output("total", body.op("If", is_early, then_branch=yes, else_branch=no))
    graph.output("y", graph.op("Loop", graph.input("times", np.int64, ()), None, x, body=body))
    got = graphkiln.compile(graph).run({"x": X, "times": np.array(3)})["y"]
    np.testing.assert_array_equal(got, -(X + X + X))


def test_a_branch_that_is_never_taken_need_not_fit():
    graph, x = with_input()
    yes, no = graph.subgraph(), graph.subgraph()
    yes.output("y", yes.op("Squeeze", x, np.array([1])))
    no.output("y", x)
    graph.output("y", graph.op("If", np.False_, then_branch=yes, else_branch=no))
    np.testing.assert_array_equal(graphkiln.compile(graph).run({"x": X})["y"], X)


def test_constants_are_copied_and_the_model_outlives_the_graph(tmp_path):
    graph, x = with_input()
    weights = np.ones((6, 3000), np.float32)
    graph.output("y", graph.op("MatMul", x, weights))
    weights[:] = 0
    model = graphkiln.compile(graph)
    del graph, x
    model.save(tmp_path / "model.kiln")
    for each in (model, graphkiln.load(tmp_path / "model.kiln"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(each.run({"x": X})["y"][:, 7], X.sum(1), rtol=1e-5)


def test_what_only_a_run_can_tell_is_left_to_it():
    graph, x = with_input()
    summed = graph.op("ReduceSum", x, graph.input("axes", np.int64, [1]), keepdims=0)
    graph.output("y", graph.op("Neg", summed))
    graph.output("x", x)
    model = graphkiln.compile(graph)
    assert summed.shape is None
    for axis in (0, 1):
        results = model.run({"x": X, "axes": np.array([axis])})
        np.testing.assert_allclose(results["y"], -X.sum(axis), rtol=1e-5)
        np.testing.assert_array_equal(results["x"], X)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda g, x: g.op("Rellu", x), "Rellu.*not supported"),
        (lambda g, x: g.op("Softmax", x, axes=0), 'no attribute "axes".*"axis"'),
        (lambda g, x: g.op("Softmax", x, axis=0.5), '"axis" must be an integer'),
        (lambda g, x: g.op("Softmax", x, axis=2, name="mine"), 'node "mine".*axis 2'),
        (lambda g, x: g.op("Softmax", x, axis={}), 'attribute "axis" cannot be'),
        (lambda g, x: g.op("Add", x, x, axis=0), '"axis" only before opset 7'),
        (lambda g, x: Graph(9).op("Split", num_outputs=2), "only from opset 18"),
        (lambda g, x: g.op("Relu", x, x), "2 inputs, but takes at most 1"),
        (lambda g, x: g.op("Relu", x, outputs=2), "output 1"),
        (lambda g, x: g.op("Relu", x, outputs=0), "from 1 to"),
        (lambda g, x: g.op("Add", x), "input 1 is missing"),
        (lambda g, x: g.op("Add", x, np.zeros(5, np.float32)), "Add.*6.*5"),
        (lambda g, x: g.op("Add", x, np.float64(1)), "f32.*f64"),
        (lambda g, x: g.op("Add", x, 1), "must be a numpy value"),
        (lambda g, x: g.op("Split", x, np.array([3, 4]), axis=1, outputs=2), "add up to 7"),
        (lambda g, x: g.op("Relu", with_input()[1]), "another graph"),
        (lambda g, x: g.op("Relu", g.subgraph().op("Neg", x)), "another graph"),
        (lambda g, x: g.op("If", np.True_, then_branch=g, else_branch=g), "subgraph"),
        (lambda g, x: g.input("x", np.int8, ()), '"x" is taken'),
        (lambda g, x: g.input("z", np.int8, [-1]), "-1 is no size"),
        (lambda g, x: g.input("z", np.complex64, [1]), "an element type"),
        (lambda g, x: g.output("x", g.op("Neg", x)), '"x" is taken'),
        (lambda g, x: g.output("y", None), "has no value"),
        (lambda g, x: Graph(99), "no opset 99"),
        (lambda g, x: graphkiln.compile(g), "no outputs"),
        (lambda g, x: graphkiln.compile(g.subgraph()), "a subgraph is no model"),
    ],
)
def test_a_mistake_is_reported_at_its_call_and_leaves_the_graph_usable(mistake, message):
    graph, x = with_input()
    with pytest.raises(Error, match=message):
        mistake(graph, x)
    graph.output("y", graph.op("Abs", x))
    assert not onnx.load_from_string(graph.to_bytes()).graph.initializer
    np.testing.assert_array_equal(graphkiln.compile(graph).run({"x": X})["y"], abs(X))


def test_no_attribute_of_the_standard_is_taken_for_a_mistake():
    for schema in onnx.defs.get_all_schemas_with_history():
        if schema.domain not in ("", "ai.onnx.ml") or schema.since_version > 29:
            continue
        graph = Graph({schema.domain: schema.since_version})
        unknown = [graph.input("x", np.float32, None)] * min(schema.max_input, 30)
        attributes = dict.fromkeys(schema.attributes, 1)
        try:
            graph.op(schema.name, *unknown, domain=schema.domain, **attributes)
        except Error as error:
            assert not re.search("no attribute|at most|only (from|before)", str(error))
