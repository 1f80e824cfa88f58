"""Tensors whose rank depends on data. One compilation serves every rank."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphkiln

from .cases import assert_same, parse, rand, run_onnxruntime

CONSTANTS = """<float nil = {0}, int64 zero = {0}, int64 one = {1}, int64[1] v0 = {0},
    int64[1] v1 = {1}, int64[1] flat = {-1}, bool yes = {1}>"""


def hits(x, name="at"):
    """The places of the positive elements of `x`: a scalar, if there is one."""
    return f"{name}_m = Greater({x}, nil) {name}_p = NonZero({name}_m) {name} = Squeeze({name}_p)"


def model_of(nodes, outputs="float[] y"):
    return parse(f"(float[n] s, float[n, 4] b) => ({outputs}) {CONSTANTS} {{ {nodes} }}")


def frame(count, n=6):
    scores = -1 - np.abs(rand(n))
    scores[1 : 1 + count] *= -1
    return {"s": scores, "b": rand(n, 4)}


FRAMES = [frame(3), frame(1), frame(0), frame(1, 2000), frame(4), frame(2, 3)]
PICKED = f"{hits('s')} p = Gather(b, at)"
SQUEEZE_IF_ONE = """m = Greater(s, nil) kept = Compress<axis = 0>(b, m) size = Shape<end = 1>(kept)
    c = Equal(size, v1)
    y = If(c) <then_branch = t () => (float[] u) { u = Squeeze(kept, v0) },
               else_branch = e () => (float[] v) { v = Identity(kept) }>"""
GRAPHS = {
    "to one rank": f"{PICKED} y = Reshape(p, flat)",
    "to the output": f"{PICKED} q = Gather(b, at) r = Exp(q) y = Add(p, r)",
    "if on a size": SQUEEZE_IF_ONE,
    "if on a value": """most = ReduceMax<keepdims = 0>(s) c = Greater(most, nil)
        y = If(c) <then_branch = t () => (float[] u) { u = Neg(b) },
                   else_branch = e () => (float[] v) { v = Identity(most) }>""",
    "axes from the rank": f"""{PICKED} shape = Shape(p) rank = Size(shape) last = Sub(rank, one)
        axes = Range(zero, rank, one) sum = ReduceSum<keepdims = 0>(p, axes)
        wider = Concat<axis = 0>(shape, v1) y = Expand(sum, wider)""",
    "two sizes": """m = Greater(s, nil) kept = Compress<axis = 0>(b, m) c = Gather(b, zero)
        k = Greater(c, nil) both = Compress<axis = 1>(kept, k) y = Squeeze(both)""",
    "two origins": f"{PICKED} t = Neg(s) {hits('t', 'other')} q = Gather(s, other)"
    " r = ReduceSum(q) y = Mul(p, r)",
    "in a branch": f"""{hits("s")} most = ReduceMax<keepdims = 0>(b) c = Greater(most, nil)
        y = If(c) <then_branch = t () => (float[] u) {{ u = Gather(b, at) }},
                   else_branch = e () => (float[] v) {{ v = Identity(s) }}>""",
    "as a trip count": f"""{PICKED} count = Size(at) none = SequenceConstruct(s)
        all = Loop(count, yes, none) <body = g (int64 i, bool on, seq(float[]) a)
                => (bool go, seq(float[]) more) {{
            go = Identity(on) q = Reshape(p, flat) more = SequenceInsert(a, q)
        }}>
        y = ConcatFromSequence<axis = 0>(all)""",
}


@pytest.mark.parametrize("name", GRAPHS)
def test_any_number_of_detections(check, name):
    check.every_size(model_of(GRAPHS[name]), FRAMES)


def test_each_iteration_has_its_own_rank(check):
    model = model_of(f"""count = Size(s)
        y = Loop(count, yes) <body = g (int64 i, bool on) => (bool go, float sum) {{
            go = Identity(on) row = Gather(b, i) {hits("row")} p = Gather(row, at)
            sum = ReduceSum<keepdims = 0>(p)
        }}>""")
    assert {0, 1, 2} <= set((FRAMES[3]["b"] > 0).sum(1))
    check.every_size(model, FRAMES)


def test_many_places_do_not_multiply(check):
    count = 24
    steps = [
        [f"t{i} = Constant<value = float {{{i / 8 - 1}}}>()" for i in range(count)],
        [f"d{i} = Sub(s, t{i})" for i in range(count)],
        [hits(f"d{i}", f"at{i}") for i in range(count)],
        [f"p{i} = Gather(b, at{i})" for i in range(count)],
        [f"q{i} = Reshape(p{i}, flat)" for i in range(count)],
        ["y = Concat<axis = 0>(" + ", ".join(f"q{i}" for i in range(count)) + ")"],
    ]  # fmt: skip
    check.every_size(model_of(" ".join(node for step in steps for node in step)), FRAMES)


def test_a_rank_that_a_later_node_cannot_take_fails_only_its_runs(check):
    model = model_of(f"{PICKED} y = Transpose<perm = [1, 0]>(p)")
    compiled = check.compile(model)
    with pytest.raises(graphkiln.Error, match="Transpose"):
        compiled.run(frame(1))
    assert_same(compiled.run(frame(2)), run_onnxruntime(model, frame(2)))
    assert compiled.outputs[0].shape[0] == 4


def test_an_element_of_a_sequence_is_taken_to_keep_its_axes(check):
    model = model_of(
        f"{PICKED} all = SequenceConstruct(p, b) y = ConcatFromSequence<axis = 0>(all)"
    )
    check.every_size(model, [frame(0), frame(3)])
    with pytest.raises(graphkiln.Error, match="sizes that depend on data are supported here only"):
        check.compile(model).run(frame(1))


def test_a_carried_value_whose_rank_varies_is_unrolled(check):
    model = model_of(f"""y = Loop(one, "", s) <body = g (int64 i, bool on, float[] v)
        => (bool go, float[] w) {{ go = Identity(on) {hits("s")} w = Gather(b, at) }}>""")
    check.every_size(model, FRAMES)


def test_threads_copies_sessions_and_buffers(check):
    model = model_of(SQUEEZE_IF_ONE)
    compiled = pickle.loads(pickle.dumps(check.compile(model)))
    assert compiled.outputs[0].shape is None
    wanted = [run_onnxruntime(model, feed) for feed in FRAMES]
    with ThreadPoolExecutor(4) as pool:
        for results, want in zip(pool.map(compiled.run, FRAMES * 8), wanted * 8, strict=True):
            assert_same(results, want)
    for feed, want in zip(FRAMES[:2], wanted, strict=False):
        assert_same(compiled.session({}).run(feed), want)
        out = np.zeros_like(want[0])
        compiled.run(feed, out={"y": out})
        np.testing.assert_array_equal(out, want[0])
    assert compiled.compile_count == 1
