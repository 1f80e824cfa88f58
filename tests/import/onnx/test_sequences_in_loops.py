"""Sequences whose length only a run tells. One compilation serves every length."""

import numpy as np
import pytest

import graphkiln

from .cases import assert_same, parse, rand, run_onnxruntime

CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 back = {-1},
    int64[1] first = {0}, int64[1] v1 = {1}, float nil = {0}, bool yes = {1}>"""

# The positive elements of `row`, of which there may be none.
POSITIVE = "mask = Greater(row, nil) kept = Compress(row, mask)"


def looping(body, start="start = SequenceEmpty()", after="", outputs="seq(float[]) all"):
    """For each `row` of `x`, the body turns the sequence `s` into `next`."""
    return parse(f"""(float[n, m] x) => ({outputs}) {CONSTANTS} {{
        rows = SplitToSequence<keepdims = 0>(x)
        count = SequenceLength(rows)
        top = SequenceAt(rows, zero)
        {start}
        all = Loop(count, yes, start) <body = step (int64 i, bool on, seq(float[]) s)
                => (bool go, seq(float[]) next) {{
            go = Identity(on)
            row = SequenceAt(rows, i)
            {body}
        }}>
        {after}
    }}""")


def tables(*shapes):
    return [{"x": rand(*shape)} for shape in shapes or [(1, 3), (2, 1), (7, 4), (40, 3)]]


def assert_runs(check, model, feeds, compilations=1):
    compiled = check.compile(model)
    for feed in feeds:
        for got, want in zip(
            compiled.run(feed).values(), run_onnxruntime(model, feed), strict=True
        ):
            assert isinstance(got, list) == isinstance(want, list)
            got_list, want_list = (got, want) if isinstance(got, list) else ([got], [want])
            assert_same(dict(enumerate(got_list)), want_list)
    assert compiled.compile_count == compilations


APPEND = "next = SequenceInsert(s, row)"
ONE = "start = SequenceConstruct(top)"
IF_POSITIVE = """sum = ReduceSum<keepdims = 0>(row) up = Greater(sum, nil)
    next = If(up) <then_branch = t () => (seq(float[]) a) {{ {} }},
                   else_branch = e () => (seq(float[]) b) {{ {} }}>"""
BODIES = {
    "append": (APPEND, "start = SequenceEmpty()"),
    "after a start": (APPEND, ONE),
    "after other sizes": (
        APPEND,
        "big = Concat<axis = 0>(top, top) start = SequenceConstruct(big)",
    ),
    "after a split": (APPEND, "start = Identity(rows)"),
    "twice": ("t = SequenceInsert(s, row) u = Neg(row) next = SequenceInsert(t, u)", ONE),
    "at the length": ("end = SequenceLength(s) next = SequenceInsert(s, row, end)", ONE),
    "ragged": (f"{POSITIVE} next = SequenceInsert(s, kept)", ONE),
    "from the last": ("l = SequenceAt(s, back) t = Add(l, row) next = SequenceInsert(s, t)", ONE),
    "from an earlier one": (
        f"{POSITIVE} h = Div(i, two) l = SequenceAt(s, h) t = Concat<axis = 0>(l, kept)"
        " next = SequenceInsert(s, t)",
        ONE,
    ),
    "sometimes": (IF_POSITIVE.format("a = SequenceInsert(s, row)", "b = Identity(s)"), ONE),
    "either": (
        IF_POSITIVE.format(
            "t1 = SequenceInsert(s, row) a = SequenceInsert(t1, top)",
            f"{POSITIVE} b = SequenceInsert(s, kept)",
        ),
        "start = SequenceEmpty()",
    ),
    "nested": (
        """next = Loop(i, yes, s) <body = inner (int64 j, bool c, seq(float[]) t)
                => (bool d, seq(float[]) u) {
            d = Identity(c) l = SequenceAt(t, back) r = SequenceAt(rows, j) v = Max(l, r)
            w = Sub(v, row) u = SequenceInsert(t, w)
        }>""",
        ONE,
    ),
    "prepend": ("next = SequenceInsert(s, row, zero)", ONE),
    "prepend ragged": (f"{POSITIVE} next = SequenceInsert(s, kept, zero)", ONE),
    "replace": (
        f"{POSITIVE} t = SequenceErase(s, i) next = SequenceInsert(t, kept, i)",
        "start = Identity(rows)",
    ),
    "slide": ("t = SequenceErase(s, zero) next = SequenceInsert(t, row)", ONE),
    "untouched": ("next = Identity(s)", ONE),
}


@pytest.mark.parametrize("name", BODIES)
def test_what_a_body_does_to_a_sequence(check, name):
    after = (
        "y = ConcatFromSequence<axis = 0>(all) k = SequenceLength(all) z = SequenceAt(all, back)"
    )
    model = looping(*BODIES[name], after, "seq(float[]) all, float[] y, int64 k, float[] z")
    assert_runs(check, model, tables())


@pytest.mark.parametrize(("axis", "new_axis"), [(0, 1), (-1, 1), (1, 0)])
def test_joining_elements_of_one_shape(check, axis, new_axis):
    body = "column = Unsqueeze(row, v1) square = Mul(column, row) next = SequenceInsert(s, square)"
    after = f"y = ConcatFromSequence<axis = {axis}, new_axis = {new_axis}>(all)"
    assert_runs(check, looping(body, after=after, outputs="float[] y"), tables())


def test_a_counted_loop_keeps_the_sizes_of_the_inputs(check):
    model = looping(APPEND, after="y = ConcatFromSequence<axis = 0, new_axis = 1>(all)",
                    outputs="float[] y, seq(float[]) all")  # fmt: skip
    compiled = check.compile(model)
    assert [port.shape for port in compiled.outputs] == [("n", "m"), ("m",)]
    np.testing.assert_array_equal(compiled.run({"x": rand(3000, 2)})["y"], rand(3000, 2))


@pytest.mark.parametrize("axis", [0, 1])
def test_repeat_interleave_as_pytorch_writes_it(check, axis):
    shape = ("times, v1", "v1, times")[axis]
    model = parse(f"""(float[a, b] x, int64[n] r) => (float[] y) {CONSTANTS} {{
        n = Shape(r)
        ones = ConstantOfShape<value = int64[1] {{1}}>(n)
        counts = SplitToSequence(r, ones)
        parts = SplitToSequence<axis = {axis}>(x, ones)
        start = SequenceEmpty()
        all = Loop(n, yes, start) <body = step (int64 i, bool on, seq(float[]) s)
                => (bool go, seq(float[]) next) {{
            go = Identity(on) times = SequenceAt(counts, i) part = SequenceAt(parts, i)
            shape = Concat<axis = 0>({shape}) more = Expand(part, shape)
            next = SequenceInsert(s, more)
        }}>
        y = ConcatFromSequence<axis = {axis}>(all)
    }}""")
    compiled = check.compile(model)
    for n in (1, 5, 1100):
        x, r = np.moveaxis(rand(n, 3), 0, axis).copy(), (np.arange(n) + 2) % 4
        assert_same(compiled.run({"x": x, "r": r}), [np.repeat(x, r, axis)])
    assert compiled.compile_count == 1


def test_two_sequences_until_the_data_say_stop(check):
    model = parse(f"""(float[n] x) => (seq(float[]) a, seq(float[]) b, float[] sums) {CONSTANTS} {{
        none = SequenceEmpty()
        a, last, b, sums = Loop("", yes, none, x, none)
            <body = step (int64 i, bool on, seq(float[]) s, float[] row, seq(float[]) t)
                => (bool go, seq(float[]) s2, float[] less, seq(float[]) t2, float sum) {{
            {POSITIVE} unit = Cast<to = 1>(one) less = Sub(kept, unit)
            sum = ReduceSum<keepdims = 0>(kept) go = Greater(sum, nil)
            s2 = SequenceInsert(s, sum) t2 = SequenceInsert(t, less)
        }}>
    }}""")
    assert_runs(check, model, [{"x": rand(n) * 5} for n in (1, 6, 2000)])


def test_parts_of_any_sizes(check):
    model = parse(f"""(float[a, b] x, int64[n] sizes) => (seq(float[]) y, seq(float[]) pairs,
                      float[] z, float[] last) {CONSTANTS} {{
        parts = SplitToSequence<axis = 1>(x, sizes)
        y = SequenceMap(parts) <body = g (float[] p) => (float[] q) {{ q = Neg(p) }}>
        pairs = SplitToSequence(x, two)
        rest = SequenceErase(parts, zero)
        z = ConcatFromSequence<axis = 1>(rest)
        last = SequenceAt(pairs, back)
    }}""")
    feeds = [
        {"x": rand(rows, sum(sizes)), "sizes": np.int64(sizes)}
        for rows, sizes in [(3, [1, 2]), (4, [2, 0, 5, 1])]
    ]
    assert_runs(check, model, feeds)
    for sizes, message in [([1, 1], "add up to 2, but axis 1 has 3"), ([4, -1], "negative")]:
        with pytest.raises(graphkiln.Error, match=message):
            check.compile(model).run({"x": rand(2, 3), "sizes": np.int64(sizes)})


@pytest.mark.parametrize(
    ("body", "after", "message"),
    [
        ("ragged", "y = ConcatFromSequence<axis = 0, new_axis = 1>(all)", "sizes 1 and 3 on"),
        ("ragged", "far = Add(count, one) y = SequenceAt(all, far)", "position 3 is out of range"),
        ("append", "y = SequenceAt(all, two)", "out of range"),
        ("sometimes", "t = SequenceErase(all, zero) u = SequenceErase(t) v = SequenceErase(u)"
         " y = ConcatFromSequence<axis = 0>(v)", "the sequence is empty"),
    ],
)  # fmt: skip
def test_faults_that_only_a_run_shows(check, body, after, message):
    with pytest.raises(graphkiln.Error, match=message):
        model = check.compile(looping(*BODIES[body], after, "float[] y"))
        model.run({"x": np.float32([[1, 2, 3], [4, -1, -1]])})


def test_elements_of_different_ranks_are_unrolled(check):
    body = "l = SequenceAt(s, back) t = Unsqueeze(l, first) next = SequenceInsert(s, t)"
    assert_runs(check, looping(body, ONE), tables((1, 2), (3, 2), (3, 4)), compilations=2)


def test_a_list_that_shapes_the_graph_is_unrolled(check):
    model = parse(f"""(float[1, 1, n] x) => (float[] y) {CONSTANTS} {{
        start = SequenceEmpty<dtype = 7>()
        all = Loop(two, yes, start) <body = step (int64 i, bool on, seq(int64[]) s)
            => (bool go, seq(int64[]) next) {{ go = Identity(on) next = SequenceInsert(s, i) }}>
        axes = ConcatFromSequence<axis = 0, new_axis = 1>(all)
        y = Squeeze(x, axes)
    }}""")
    assert_runs(check, model, tables((1, 1, 2), (1, 1, 1)))


COUNTING = """start = SequenceEmpty<dtype = 7>()
    all = Loop(two, yes, start) <body = step (int64 i, bool on, seq(int64[]) s)
        => (bool go, seq(int64[]) next) { go = Identity(on) next = SequenceInsert(s, i) }>
    list = ConcatFromSequence<axis = 0, new_axis = 1>(all)"""


def branching(then):
    """The sum of `x` chooses between `then`, which may use the list [0, 1], and a sum."""
    return parse(f"""(float[2, 3, n] x) => (float[] y) {CONSTANTS} {{
        {COUNTING}
        sum = ReduceSum<keepdims = 0>(x) up = Greater(sum, nil)
        y = If(up) <then_branch = t () => (float[] a) {{ {then} }},
                    else_branch = e () => (float[] b) {{ b = ReduceSum(x, first) }}>
    }}""")


POSITIVE_X = np.abs(rand(2, 3, 2000))


def test_a_list_that_shapes_a_branch_is_unrolled(check):
    model = branching("a = ReduceSum(x, list)")
    assert_runs(check, model, [{"x": np.sign(POSITIVE_X)}, {"x": -POSITIVE_X}])


def test_what_no_attempt_can_know_fails_only_the_runs_of_its_branch(check):
    model = branching("r = RandomUniform<shape = [1]>() k = Cast<to = 7>(r) a = ReduceSum(x, k)")
    compiled = check.compile(model)
    assert_same(compiled.run({"x": -POSITIVE_X}), [-POSITIVE_X.sum(0, keepdims=True)])
    with pytest.raises(graphkiln.Error, match="must be known"):
        compiled.run({"x": POSITIVE_X})


def test_a_fault_that_unrolling_shows_is_the_one_reported(check):
    model = parse(f"""(float[3] x) => (float[] y) {CONSTANTS} {{
        {COUNTING} y = ReduceSum(x, list)
    }}""")
    with pytest.raises(graphkiln.Error, match="axis 1"):
        check.compile(model)
