import numpy as np
import pytest

import graphkiln

from .cases import assert_same, parse, rand, run_onnxruntime

YES, NO = np.array(True), np.array(False)


def count(number):
    return np.array(number, np.int64)


def run_each(check, model, feeds):
    """Compares each run with ONNX Runtime, and tells how many compilations they took."""
    compiled = check.compile(model)
    for feed in feeds:
        assert_same(compiled.run(feed), run_onnxruntime(model, feed))
    return compiled.compile_count


def branches(inputs, yes, no, before="", after="y = Identity(z)"):
    return parse(f"""({inputs}) => (float[] y) {{
        {before}
        z = If(c) <then_branch = yes () => (float[] a) {{ {yes} }},
                   else_branch = no () => (float[] b) {{ {no} }}>
        {after}
    }}""")


def test_branches_of_different_sizes_share_a_compilation(check):
    model = branches(
        "bool c, float[n, 2] x", "a = Concat<axis = 0>(x, x)", "b = Neg(x)", after="y = Exp(z)"
    )
    check.every_size(model, [{"c": c, "x": rand(n, 2)} for c in (YES, NO) for n in (1, 3)])


def test_nested_branches_read_the_outermost_graph(check):
    inner = """a = If(d) <then_branch = p () => (float[] u) { u = Mul(x, w) },
                          else_branch = q () => (float[] v) { v = Identity(w) }>"""
    model = branches(
        "bool c, bool d, float[2] x",
        inner,
        "b = Identity(x)",
        before="w = Constant<value = float[2] {2, 3}>()",
    )
    check.every_size(model, [{"c": c, "d": d, "x": rand(2)} for c in (YES, NO) for d in (YES, NO)])


def test_a_condition_on_sizes_specialises_on_its_answer_alone(check):
    model = branches(
        "float[n] x",
        "a = Squeeze(x)",
        "b = Neg(x)",
        before="size = Size(x) one = Constant<value = int64 {1}>() c = Equal(size, one)",
    )
    assert run_each(check, model, [{"x": rand(n)} for n in (1, 2, 3, 1, 4)]) == 2


@pytest.mark.parametrize("declared", ["3", "n"])
def test_an_error_in_a_branch_fails_only_the_runs_that_take_it(check, declared):
    wrong = "shape = Constant<value = int64[1] {4}>() a = Reshape(x, shape)"
    compiled = check.compile(branches(f"bool c, float[{declared}] x", wrong, "b = Neg(x)"))
    for _ in range(2):
        assert_same(compiled.run({"c": NO, "x": rand(3)}), [-rand(3)])
        with pytest.raises(graphkiln.Error, match=r"Reshape.*cannot reshape \[3\] to \[4\]"):
            compiled.run({"c": YES, "x": rand(3)})


def test_a_branch_that_the_first_run_would_fail_serves_later_runs(check):
    partial = "shape = Constant<value = int64[1] {4}>() a = Reshape(x, shape)"
    model = branches("bool c, float[] x", partial, "b = Neg(x)")
    assert run_each(check, model, [{"c": NO, "x": rand(3)}, {"c": YES, "x": rand(4)}]) == 1


def test_branches_of_different_ranks_specialise_on_an_input(check):
    model = branches("bool c, float[3] x", "a = ReduceSum<keepdims = 0>(x)", "b = Neg(x)")
    assert run_each(check, model, [{"c": c, "x": rand(3)} for c in (YES, NO, YES)]) == 2


def test_branches_of_different_types_are_refused_on_data(check):
    on_data = "most = ReduceMax<keepdims = 0>(x) c = Cast<to = 9>(most)"
    with pytest.raises(graphkiln.Error, match=r'differ in rank or type.*elements of input "x"'):
        check.compile(branches("float[5000] x", "a = Cast<to = 7>(x)", "b = Neg(x)", on_data))


def loop(body, inputs="int64 m, float[n] x", operands='m, "", x', go="go = Identity(on)"):
    """The body turns `v` into `next`, and stacks `row`."""
    return parse(f"""({inputs}) => (float[] last, float[] rows) {{
        last, rows = Loop({operands}) <body = step (int64 i, bool on, float[] v)
            => (bool go, float[] next, float[] row) {{ {body} {go} }}>
    }}""")


def test_a_counted_loop_serves_every_count_and_size(check):
    model = loop("f = Cast<to = 1>(i) next = Add(v, f) row = Mul(v, x)")
    check.every_size(model, [{"m": count(m), "x": rand(n)} for m, n in [(1, 2), (5, 3), (2, 1)]])
    for trips in (0, -1):
        results = check.compile(model).run({"m": count(trips), "x": rand(3)})
        assert_same(results, [rand(3), np.zeros((0, 3), np.float32)])


def test_a_loop_ends_on_its_condition(check):
    model = loop(
        "next = Add(v, v) row = Identity(v)",
        "bool c, float[n] x, float limit",
        '"", c, x',
        "most = ReduceMax<keepdims = 0>(next) go = Less(most, limit)",
    )
    x = np.float32([1, 0.5])
    feeds = [{"c": YES, "x": x, "limit": np.array(top, np.float32)} for top in (1, 7, 30, 2000)]
    check.every_size(model, feeds)
    results = check.compile(model).run(feeds[0] | {"c": NO})
    assert_same(results, [x, np.zeros((0, 2), np.float32)])


def test_a_carried_value_may_grow(check):
    model = loop("next = Concat<axis = 0>(v, x) row = ReduceSum(next)")
    check.every_size(model, [{"m": count(m), "x": rand(n)} for m, n in [(1, 2), (4, 3), (2, 1)]])


def test_slices_of_different_shapes_cannot_be_stacked(check):
    compiled = check.compile(loop("next = Concat<axis = 0>(v, x) row = Identity(v)"))
    assert_same(compiled.run({"m": count(1), "x": rand(2)}), [np.tile(rand(2), 2), rand(2)[None]])
    with pytest.raises(graphkiln.Error, match=r"iteration 1 gives shape \[4\].*earlier \[2\]"):
        compiled.run({"m": count(2), "x": rand(2)})


def test_the_iteration_number_may_be_carried(check):
    model = parse("""(int64 m, int64 x) => (int64 last, int64[] rows) {
        last, rows = Loop(m, "", x) <body = step (int64 i, bool on, int64 v)
            => (bool go, int64 next, int64 row) {
            go = Identity(on) next = Identity(i) row = Identity(v)
        }>
    }""")
    results = check.compile(model).run({"m": count(4), "x": count(9)})
    assert_same(results, [count(3), count([9, 0, 1, 2])])


def test_an_inner_loop_counts_to_the_outer_iteration(check):
    model = loop("""next = Loop(i, "", v) <body = inner (int64 j, bool t, float[] w)
                        => (bool u, float[] sum) { u = Identity(t) sum = Add(w, x) }>
                    row = Neg(next)""")
    check.every_size(model, [{"m": count(m), "x": rand(n)} for m, n in [(1, 2), (4, 3)]])


def test_a_loop_that_changes_a_rank_is_unrolled(check):
    model = loop("axes = Constant<value = int64[1] {0}>() next = Unsqueeze(v, axes) row = Neg(x)")
    results = check.compile(model).run({"m": count(2), "x": rand(3)})
    assert_same(results, [rand(3)[None, None], -np.stack([rand(3)] * 2)])
    with pytest.raises(graphkiln.Error, match="must keep its element type and rank"):
        check.compile(model).run({"m": count(5000), "x": rand(3)})


def test_an_endless_loop_is_refused(check):
    with pytest.raises(graphkiln.Error, match="no trip count"):
        check.compile(loop("next = Neg(v) row = Neg(v)", "float[2] x", '"", "", x'))


SCAN_BODY = """body = step (float[2] s, float[2] a, float[2] b) => (float[2] t, float[2] row) {
    t = Add(s, a) row = Mul(t, b)
}"""


def test_scan_follows_axes_and_directions(check):
    model = parse(f"""(float[2] s0, float[n, 2] x, float[2, n] z) => (float[] s1, float[] y) {{
        s1, y = Scan(s0, x, z) <num_scan_inputs = 2, scan_input_axes = [0, -1],
            scan_input_directions = [1, 0], scan_output_axes = [1], scan_output_directions = [1],
            {SCAN_BODY}>
    }}""")
    check.every_size(model, [{"s0": rand(2), "x": rand(n, 2), "z": rand(2, n)} for n in (1, 4)])
    with pytest.raises(graphkiln.Error, match="have lengths 3 and 4"):
        check.compile(model).run({"s0": rand(2), "x": rand(3, 2), "z": rand(2, 4)})


def test_the_first_scan_has_a_length_for_each_member_of_a_batch(check):
    text = f"""(int64[k] lengths, float[k, 2] s0, float[k, n, 2] x) => (float[] s1, float[] y) {{
        s1, y = Scan(lengths, s0, x, x) <num_scan_inputs = 2, directions = [0, 1], {SCAN_BODY}>
    }}"""
    feeds = [
        {"lengths": count(lengths), "s0": rand(len(lengths), 2), "x": rand(len(lengths), 4, 2)}
        for lengths in ([4, 2, 1], [3])
    ]
    check.every_size(parse(text, opset=8), feeds)


def test_an_error_that_rests_on_an_assumption_waits_for_a_run(check):
    compiled = check.compile(
        parse("""(float[n, m] x) => (float[] y) {
            shape = Constant<value = int64[2] {4, 0}>() y = Reshape<allowzero = 1>(x, shape)
        }""")
    )
    assert_same(compiled.run({"x": rand(0, 3)}), [rand(4, 0)])
    with pytest.raises(graphkiln.Error, match="cannot reshape"):
        compiled.run({"x": rand(2, 3)})

    shared_name = parse("""(float[n] x, float[n] z) => (float[] y) {
        twice = Concat<axis = 0>(x, x) y = MatMul(twice, z)
    }""")
    results = check.compile(shared_name).run({"x": rand(2), "z": rand(4)})
    assert_same(results, [np.tile(rand(2), 2) @ rand(4)])


def test_a_model_that_no_input_fits_fails_to_compile(check):
    model = parse("""(float[n, 3] x, float[m, 3] z, float[4, 5] w) => (float[] y) {
        sum = Add(x, z) y = MatMul(sum, w)
    }""")
    with pytest.raises(graphkiln.Error, match="inner sizes differ"):
        check.compile(model)


@pytest.mark.parametrize("others", ["w, x", "w"])
def test_branches_may_give_sequences(check, others):
    model = parse(f"""(bool c, float[2] x, float[3] w) => (float[] y) {{
        all = If(c) <then_branch = yes () => (seq(float[]) a) {{ a = SequenceConstruct(x, x) }},
                     else_branch = no () => (seq(float[]) b) {{ b = SequenceConstruct({others}) }}>
        y = ConcatFromSequence<axis = 0>(all)
    }}""")
    feeds = [{"c": c, "x": rand(2), "w": rand(3)} for c in (YES, NO, YES)]
    assert run_each(check, model, feeds) == 1
