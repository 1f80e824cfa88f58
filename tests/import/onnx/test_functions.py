"""Functions that a model defines for itself."""

import numpy as np
import onnx
import pytest

import graphkiln

from .cases import assert_same, rand

X = rand(2, 3)


def function(text, opset=21, fields=""):
    return f'<domain: "my", {fields} opset_import: ["" : {opset}, "my" : 1]> {text}'


def model(body, *functions):
    header = '<ir_version: 10, opset_import: ["" : 21, "my" : 1]>'
    graph = f"test (float[2, 3] x) => (float[] y) {{ {body} }}"
    return onnx.parser.parse_model("\n".join([header, graph, *functions]))


def run(check, *parts):
    return check.compile(model(*parts)).run({"x": X})


def leaky(x, alpha):
    return np.where(x < 0, x * np.float32(alpha), x)


@pytest.mark.parametrize(
    ("declared", "given", "alpha"),
    [("a: float = 0.5", "<a = 0.25>", 0.25), ("a: float = 0.5", "", 0.5), ("a", "", 0.01)],
)
def test_attributes_pass_through_nested_calls(check, declared, given, alpha):
    outer = function(f"Outer <{declared}> (x) => (y) {{ y = my.Inner <b: float = @a> (x) }}")
    inner = function("Inner <b> (x) => (y) { y = LeakyRelu <alpha: float = @b> (x) }")
    assert_same(run(check, f"y = my.Outer {given} (x)", outer, inner), [leaky(X, alpha)])


def test_overloads(check):
    plain = function("F (x) => (y) { y = Abs(x) }")
    other = function("F (x) => (y) { y = Neg(x) }", fields='overload: "minus",')
    assert_same(run(check, "t = my.F(x) y = my.F:minus(t)", plain, other), [-abs(X)])


def test_a_function_has_its_own_opset(check):
    old = function("F (x) => (y) { y = Clip <min = 0.0> (x) }", opset=6)
    assert_same(run(check, "y = my.F(x)", old), [np.maximum(X, 0)])


def test_inputs_and_outputs_that_are_left_out(check):
    clip = function("F (x, low, high) => (y, more) { y = Clip(x, low, high) more = Neg(low) }")
    body = "zero = Constant <value_float = 0.0> () t = my.F(x, , zero) y = my.F(t)"
    assert_same(run(check, body, clip), [np.minimum(X, 0)])


def test_a_graph_that_is_passed_in_sees_the_names_of_its_caller(check):
    choose = function("""F <yes> (x) => (y) {
        always = Constant <value = bool {1}> ()
        y = If (always) <then_branch: graph = @yes, else_branch = no () => (r) { r = Neg(x) }>
    }""")
    body = "t = Neg(x) y = my.F <yes = g () => (float[] r) { r = Relu(x) }> (t)"
    assert_same(run(check, body, choose), [np.maximum(X, 0)])


def chain(length, calls):
    bodies = [f"F{i} (x) => (y) {{ {calls.format(f'my.F{i + 1}')} }}" for i in range(length)]
    return [*bodies, f"F{length} (x) => (y) {{ y = Neg(x) }}"]


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        (["F0 (x) => (y) { y = my.F0(x) }"], "function my.F0 calls itself"),
        (chain(100, "y = {}(x)"), "nested more than 64 deep"),
        (chain(40, "t = {0}(x) y = {0}(t)"), "with its functions inlined, it has over"),
        (["F0 (a) => (y) { y = Neg(x) }"], r'node "y/y" \(Neg, opset 21\): nothing defines "x"'),
        (["F0 (x) => (y) { y = Mystery(x) }"], "unsupported operator: Mystery"),
        (["F0 () => (y) { y = Constant <value_int = 1> () }"], "the node has 1 inputs"),
        (2 * ["F0 (x) => (y) { y = Neg(x) }"], 'defines function "F0" twice'),
    ],
)
def test_refusals(check, functions, message):
    with pytest.raises(graphkiln.Error, match=message):
        check.compile(model("y = my.F0(x)", *map(function, functions)))
