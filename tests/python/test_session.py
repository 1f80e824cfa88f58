"""Sessions, against plain runs whose outputs are fed back."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import graphkiln

MIB = 1 << 20
NUMBERS = np.random.default_rng(0)
# A prompt, single tokens, and longer pieces. A cache outgrows its room several times.
TOKENS = (5, 1, 1, 2, 59, 1, 1, 1, 70, 1, 3, 100, 1, 130, 1)


@pytest.fixture(
    params=["cpu", "guarded cpu", "ref", pytest.param("opencl", marks=pytest.mark.slow)]
)
def target(request, monkeypatch):
    monkeypatch.setenv("GRAPHKILN_GUARD_PAGES", str(int("guarded" in request.param)))
    return request.param.split()[-1]


def compiled(text, target="cpu", **options):
    header = '<ir_version: 10, opset_import: ["" : 24, "com.microsoft" : 1]>'
    source = onnx.parser.parse_model(f"{header} test {text}").SerializeToString()
    return graphkiln.compile(source, target, **options)


@pytest.fixture(autouse=True)
def same_numbers_in_any_order():
    NUMBERS.bit_generator.state = np.random.PCG64(0).state


def normal(*shape):
    return NUMBERS.standard_normal(shape, np.float32)


def assert_equal(got, want):
    assert got.keys() == want.keys()
    for name in want:
        np.testing.assert_array_equal(got[name], want[name], err_msg=name, strict=True)


class Twins:
    """A session, and the state that plain runs have come to on the same inputs."""

    def __init__(self, model, links):
        self.model, self.links = model, links
        self.session, self.state = model.session(links), {}

    def run(self, **feed):
        want = self.model.run(self.state | feed)
        state = {name: want.pop(output) for output, name in self.links.items()}
        got = self.session.run(feed)
        assert list(got) == list(want)
        assert_equal(got, want)
        self.state = state
        self.check_state()
        return got

    def check_state(self):
        assert_equal(self.session.state(), self.state)


APPEND = """(float[b, p, 3] past, float[b, n, 3] x) => (y, present) {
    present = Concat <axis = 1> (past, x)
    y = ReduceMax <keepdims = 0> (present)
}"""


def appending(target="cpu", **options):
    twins = Twins(compiled(APPEND, target, **options), {"present": "past"})
    twins.run(past=normal(2, 4, 3), x=normal(2, 1, 3))
    return twins


@pytest.mark.parametrize("axis", [0, 1, 2, -1])
def test_a_cache_grows_along_any_axis(target, axis):
    def shape(length):
        return [length if index == axis % 4 else size for index, size in enumerate((2, 3, 5, 4))]

    past, x = (", ".join(map(str, shape(length))) for length in "pn")
    text = f"""(float[{past}] past, float[{x}] x) => (y, present) <int64[1] axes = {{{axis}}}> {{
        rows = Neg(x)
        present = Concat <axis = {axis}> (past, rows)
        y = ReduceSum(present, axes)
    }}"""
    twins = Twins(compiled(text, target), {"present": "past"})
    twins.run(past=normal(*shape(0)), x=normal(*shape(1)))
    for count in TOKENS:
        twins.run(x=normal(*shape(count)))
    assert twins.model.compile_count == 1


@pytest.mark.parametrize(
    ("outputs", "nodes"),
    [
        ("present, y", "present = Concat <axis = 1> (past, x) y = Identity(present)"),
        ("y, present", "present = Concat <axis = 1> (past, x) y = Identity(present)"),
        ("present, y", "present = Concat <axis = 1> (past, x) y = Identity(past)"),
        ("present, y", "present = Concat <axis = 1> (past, x) y = Neg(past)"),
        ("present, y", "present = Concat <axis = 1> (past, x) y = Shape(past)"),
        ("present, y", "present = Concat <axis = 1> (past, x) y = Flatten(present)"),
        ("present, y", "present = Concat <axis = 1> (past, x) y = Transpose(present)"),
        ("present, y", "present = Concat <axis = 1> (past, x) y = Softmax <axis = 1> (present)"),
        ("present, y", "present = Concat <axis = 1> (past, x) y = MatMul(present, w)"),
        ("present, y", "present = Concat <axis = 1> (past, x) y = Concat <axis = 1> (present, x)"),
        ("present, y", "present = Concat <axis = 1> (past, x) y = Concat <axis = 1> (past, x, x)"),
        ("present, y", "present = Concat <axis = 1> (past, x) v, y = TopK <axis = 1> (present, k)"),
        ("present, y", "y = Neg(x) present = Concat <axis = 1> (past, y)"),
        ("present, y", "y = MatMul(x, w) present = Concat <axis = 1> (past, y, x)"),
        ("present, y", "y = Neg(x) present = Concat <axis = 1> (x, past)"),
        ("present, y", "y = Concat <axis = 1> (past, x) present = Neg(y)"),
        ("present, y", "y = Concat <axis = 1> (past, x) present = Slice(y, back, end, k)"),
        (
            "present, y",
            """present = Concat <axis = 1> (past, x) top = ReduceMax <keepdims = 0> (x)
            c = Less(top, two) y = If (c) <then_branch = a () => (r) { r = Neg(present) },
                                           else_branch = b () => (r) { r = Identity(present) }>""",
        ),
    ],
)
def test_whatever_else_reads_a_cache(outputs, nodes):
    text = f"""(float[b, p, 3] past, float[b, n, 3] x) => ({outputs})
        <float[3, 3] w = {{1, 2, 3, 4, 5, 6, 7, 8, 9}}, float two = {{2}}, int64[1] k = {{1}},
         int64[1] back = {{-7}}, int64[1] end = {{9999}}> {{ {nodes} }}"""
    twins = Twins(compiled(text), {"present": "past"})
    results = [twins.run(past=normal(2, 2, 3), x=normal(2, 1, 3))["y"]]
    results += [twins.run(x=normal(2, count, 3))["y"] for count in TOKENS]
    for y in results:
        y[...] = 0
    twins.check_state()


@pytest.mark.parametrize(
    "links",
    [
        {"a2": "a", "b2": "b", "c2": "c"},
        {"a2": "a", "b2": "b"},
        {"a2": "a", "c2": "c"},
        {"b2": "b"},
        {"a2": "b", "b2": "a", "c2": "c"},
        {"a2": "b", "b2": "a"},
        {"a2": "x"},
        {},
    ],
    ids=str,
)
def test_any_outputs_may_be_state(links):
    """`a` and `b` are of one length, and `c` of another."""
    model = compiled("""(float[2, p, 3] a, float[2, p, 3] b, float[2, q, 3] c, float[2, n, 3] x,
        float[2, m, 3] z) => (a2, y, b2, c2) {
        a2 = Concat <axis = 1> (a, x)
        doubled = Add(x, x)
        b2 = Concat <axis = 1> (b, doubled)
        c2 = Concat <axis = 1> (c, z)
        difference = Sub(a2, b2)
        columns = Transpose <perm = [0, 2, 1]> (c2)
        y = MatMul(difference, columns)
    }""")
    twins, p, q = Twins(model, links), 0, 2
    for step, count in enumerate(TOKENS):
        sizes = {"a": p, "b": p, "c": q, "x": count, "z": 9}
        given = [name for name in sizes if step == 0 or name not in links.values()]
        twins.run(**{name: normal(2, sizes[name], 3) for name in given})
        p, q = (1 if "x" in links.values() else p + count), q + 9


@pytest.mark.parametrize("dtype", ["float16", "int64", "uint8", "bool"])
def test_caches_of_other_types(dtype):
    text = f"""({dtype}[2, p] past, {dtype}[2, n] x) => (y, present) {{
        present = Concat <axis = 1> (past, x)
        y = Cast <to = 1> (present)
    }}"""
    twins = Twins(compiled(text), {"present": "past"})
    twins.run(past=np.zeros((2, 0), dtype), x=np.ones((2, 1), dtype))
    for count in TOKENS:
        twins.run(x=np.abs(normal(2, count) * 3).round().astype(dtype))


def scattering(mode, target="cpu"):
    text = f"""(float[2, 2, 12, 4] past, float[2, 2, n, 4] x, int64[2] at) => (y, present) {{
        present = TensorScatter <mode = "{mode}"> (past, x, at)
        y = Attention(x, present, present)
    }}"""
    twins = Twins(compiled(text, target), {"present": "past"})
    twins.run(past=normal(2, 2, 12, 4), x=normal(2, 2, 3, 4), at=np.array([0, 2]))
    return twins


@pytest.mark.parametrize(("mode", "last"), [("linear", 9), ("circular", 40)])
def test_tensor_scatter(target, mode, last):
    twins = scattering(mode, target)
    for at in range(last):
        twins.run(x=normal(2, 2, 1 + at % 3, 4), at=np.array([at, last - at]))


@pytest.mark.parametrize(
    "attention",
    [
        """Attention <q_num_heads = 2, kv_num_heads = 2, is_causal = 1>
            ({x}, {x}, v, "", {keys}, {values})""",
        """com.microsoft.MultiHeadAttention <num_heads = 2, unidirectional = 1>
            ({x}, {x}, v, "", "", "", {keys}, {values})""",
    ],
    ids=["Attention", "MultiHeadAttention"],
)
def test_two_layers_of_attention(target, attention):
    past = "float[b, 2, p, 8]"
    text = f"""(float[b, n, 16] x, {past} k0, {past} v0, {past} k1, {past} v1)
        => (y, next_k0, next_v0, next_k1, next_v1) {{
        v = Tanh(x)
        h, next_k0, next_v0 = {attention.format(x="x", keys="k0", values="v0")}
        y, next_k1, next_v1 = {attention.format(x="h", keys="k1", values="v1")}
    }}"""
    names = ["k0", "v0", "k1", "v1"]
    twins = Twins(compiled(text, target), {f"next_{name}": name for name in names})
    twins.run(x=normal(2, 3, 16), **dict.fromkeys(names, normal(2, 2, 0, 8)))
    for count in TOKENS[: 9 if target == "ref" else None]:
        twins.run(x=normal(2, count, 16))
    assert twins.model.compile_count == 1


def test_attention_whose_past_holds_keys_and_values():
    text = """(float[b, n, 8] x, float[8, 24] w, float[24] bias, float[2, b, 2, p, 4] past)
        => (y, present) {
        y, present = com.microsoft.Attention <num_heads = 2, unidirectional = 1>
            (x, w, bias, "", past)
    }"""
    twins, weights = Twins(compiled(text), {"present": "past"}), normal(8, 24)
    twins.run(x=normal(2, 3, 8), w=weights, bias=weights[0], past=normal(2, 2, 2, 0, 4))
    for count in TOKENS:
        twins.run(x=normal(2, count, 8), w=weights, bias=weights[0])
    assert twins.model.compile_count == 1


class GroupQuery(Twins):
    """Past an entry's length, a session may keep old rows where a plain run has zeros."""

    def __init__(self, target, form="q, k, v", dtype="float"):
        model = compiled(
            f"""({dtype}[b, n, 64] x, {dtype}[b, 2, p, 8] pk, {dtype}[b, 2, p, 8] pv, int32[b] last,
                 int32 total, {dtype}[400, 4] cos, {dtype}[400, 4] sin) => (y, keys, values)
                <int64[3] sizes = {{32, 16, 16}}> {{
            q, k, v = Split <axis = 2> (x, sizes)
            y, keys, values = com.microsoft.GroupQueryAttention <num_heads = 4, kv_num_heads = 2,
                do_rotary = 1> ({form}, pk, pv, last, total, cos, sin)
        }}""",
            target,
        )
        super().__init__(model, {"keys": "pk", "values": "pv"})
        self.dtype = model.inputs[0].dtype
        self.tables = {name: self.normal(400, 4) for name in ("cos", "sin")}

    def normal(self, *shape):
        return normal(*shape).astype(self.dtype)

    def feed(self, count, ends):
        lengths = {"last": np.int32(ends) - 1, "total": np.int32(max(ends))}
        return {"x": self.normal(len(ends), count, 64), **lengths, **self.tables}

    def step(self, count, ends, room=None):
        self.ends = ends
        pasts = () if room is None else ("pk", "pv")
        self.run(**self.feed(count, ends), **{x: self.normal(len(ends), 2, room, 8) for x in pasts})

    def check_state(self):
        def filled(state):
            is_filled = np.arange(state["pk"].shape[2]) < np.array(self.ends)[:, None]
            return {name: np.where(is_filled[:, None, :, None], x, 0) for name, x in state.items()}

        assert_equal(filled(self.session.state()), filled(self.state))


@pytest.mark.parametrize(("form", "room"), [("q, k, v", 0), ('x, "", ""', 0), ("q, k, v", 390)])
def test_group_query_attention(target, form, room):
    twins = GroupQuery(target, form)
    twins.step(2, [2], room)
    for count in TOKENS[: 9 if target == "ref" else None]:
        twins.step(count, [twins.ends[0] + count])
    assert twins.model.compile_count == 1


@pytest.mark.parametrize("dtype", ["float", "float16"])
@pytest.mark.parametrize("room", [0, 100])
def test_group_query_attention_after_padded_prompts(target, room, dtype):
    twins = GroupQuery(target, dtype=dtype)
    twins.step(60, [7, 60, 1], room)
    for _ in range(70 if target == "cpu" else 3):
        twins.step(1, [end + 1 for end in twins.ends])


def test_group_query_attention_goes_back_to_a_shorter_length(target):
    twins = GroupQuery(target)
    twins.step(20, [20], room=0)
    for count, end in [(1, 21), (1, 9), (4, 13), (30, 40), (3, 3), (1, 4)]:
        twins.step(count, [end])


def test_what_lies_past_the_length_of_a_shared_buffer_is_not_read(target):
    twins = GroupQuery(target)
    twins.ends, unwritten = [3, 5], np.full((2, 2, 40, 8), np.nan, np.float32)
    assert np.isfinite(twins.run(**twins.feed(5, [3, 5]), pk=unwritten, pv=unwritten)["y"]).all()
    twins.step(1, [4, 6])


def test_a_recurrent_state(target):
    text = """(float[n, 1, 3] x, float[1, 16, 3] w, float[1, 16, 4] r, float[2, 1, 4] state,
               float[2, 1, 3] context) => (y, next_state, next_context)
        <int64[1] back = {-2}, int64[1] end = {9999}> {
        joined = Concat <axis = 0> (context, x)
        next_context = Slice(joined, back, end)
        h, c = Split <num_outputs = 2> (state)
        y, next_h, next_c = LSTM <hidden_size = 4> (joined, w, r, "", "", h, c)
        next_state = Concat <axis = 0> (next_h, next_c)
    }"""
    twins = Twins(compiled(text, target), {"next_state": "state", "next_context": "context"})
    weights = {"w": normal(1, 16, 3), "r": normal(1, 16, 4)}
    twins.run(x=normal(4, 1, 3), state=normal(2, 1, 4), context=normal(2, 1, 3), **weights)
    for count in (4, 1, 7, 4):
        twins.run(x=normal(count, 1, 3), **weights)


@pytest.mark.parametrize(
    "nodes",
    [
        "a2 = Identity(a) b2 = Identity(b)",
        "a2 = Identity(b) b2 = Identity(a)",
        "a2 = Identity(x) b2 = Identity(a)",
        "a2 = Transpose(a) b2 = Add(a, b)",
        "a2 = Add(a, x) b2 = Identity(a2)",
        "a2 = Identity(w) b2 = Sub(b, a)",
        "a2 = Identity(x) b2 = ScatterElements(b, at, a)",
    ],
)
def test_a_state_that_is_only_moved_is_no_ones_array(target, nodes):
    text = f"""(float[2, 2] a, float[2, 2] b, float[2, 2] x) => (a2, b2, y)
        <float[2, 2] w = {{1, 2, 3, 4}}, int64[2, 2] at = {{1, 0, 0, 1}}>
        {{ {nodes} y = Identity(a) }}"""
    twins = Twins(compiled(text, target), {"a2": "a", "b2": "b"})
    for names in ("abx", "x", "x", "ax", "x", "bx", "x"):
        feed = {name: normal(2, 2) for name in names}
        for array in [*twins.run(**feed).values(), *feed.values()]:
            array[...] = np.nan
        twins.check_state()


def test_a_state_whose_values_decide_a_shape():
    text = """(int64[p] past, int64[1] x) => (y, present) {
        present = Concat <axis = 0> (past, x)
        y = ConstantOfShape(present)
    }"""
    twins = Twins(compiled(text), {"present": "past"})
    twins.run(past=np.array([2]), x=np.array([3]))
    for size in (1, 4, 2):
        y = twins.run(x=np.array([size]))["y"]
    assert y.shape == (2, 3, 1, 4, 2)


def test_a_state_that_is_given_replaces_the_old_one(target):
    twins = appending(target)
    for batch, past in [(2, 200), (2, 0), (5, 3), (1, 70), (0, 2), (2, 1)]:
        twins.run(past=normal(batch, past, 3), x=normal(batch, 1, 3))
        for count in (1, 0, 80):
            twins.run(x=normal(batch, count, 3))


def test_a_part_of_the_state_can_be_given(target):
    twins = GroupQuery(target)
    twins.step(70, [70], room=0)
    for end, name in enumerate(["pk", "pv", "pv"], 71):
        twins.ends = [end]
        twins.run(**twins.feed(1, [end]), **{name: normal(1, 2, end - 1, 8)})
    twins.step(1, [74])


def test_the_callers_arrays_are_neither_written_nor_held(target):
    twins = scattering("linear", target)
    past, x = normal(2, 2, 12, 4), normal(2, 2, 1, 4)
    before = past.copy()
    twins.run(past=past, x=x, at=np.array([4, 5]))
    np.testing.assert_array_equal(past, before)
    past[...] = np.nan
    references = [weakref.ref(past), weakref.ref(x)]
    del past, x
    assert [reference() for reference in references] == [None, None]
    twins.run(x=normal(2, 2, 1, 4), at=np.array([5, 6]))


def test_a_copy_of_the_state_starts_another_session(target):
    first = appending(target)
    second, copy = Twins(first.model, first.links), first.session.state()
    second.run(**copy, x=normal(2, 2, 3))
    copy["past"][...] = np.nan
    for twins in (first, second, first):
        twins.run(x=normal(2, 1, 3))


def test_the_first_run_and_the_one_after_a_reset_must_give_the_state():
    twins = Twins(compiled(APPEND), {"present": "past"})
    for _ in range(2):
        assert twins.session.state() == {}
        with pytest.raises(graphkiln.Error, match=r'"past" \(f32\[b, p, 3\]\) is missing; a sess'):
            twins.session.run({"x": normal(1, 1, 3)})
        twins.run(past=normal(1, 2, 3), x=normal(1, 1, 3))
        twins.session.reset()


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, 'input "x" (f32[b, n, 3]) is missing'),
        ({"x": normal(2, 1, 4)}, 'input "x" must be f32[b, n, 3], but is f32[2, 1, 4]'),
        ({"x": normal(3, 1, 3)}, "Concat"),
        ({"x": normal(2, 1, 3), "past": normal(3, 1, 3)}, "Concat"),
        ({"x": normal(2, 1, 3), "past": np.ones((2, 1, 3))}, 'input "past" must be f32[b, p, 3]'),
        ({"x": normal(2, 1, 3), "past": [normal(2, 1, 3)]}, "but is a sequence"),
        ({"x": normal(2, 1, 3), "present": normal(2, 1, 3)}, 'there is no input "present"'),
        ([normal(2, 1, 3)], "a dict of arrays by input name, not list"),
    ],
)
def test_bad_inputs_leave_the_state_as_it_was(inputs, message):
    twins = appending()
    with pytest.raises(graphkiln.Error, match=r"^<bytes>: ") as caught:
        twins.session.run(inputs)
    assert message in str(caught.value)
    twins.run(x=normal(2, 1, 3))


def failing_late(update, target):
    """After the update it picks row `i` of the result, and then loops `trips` times."""
    text = f"""(float[2, p, 3] past, float[2, n, 3] x, int64[2] at, int64 i, int64 trips)
        => (y, present) {{
        present = {update}
        row = Gather <axis = 1> (present, i)
        y = Loop (trips, "", row) <body = step (int64 k, bool c, float[2, 3] a) => (d, b) {{
            d = Identity(c)
            b = Neg(a)
        }}>
    }}"""
    return Twins(compiled(text, target), {"present": "past"})


def late_feed(count=2, i=0, trips=1):
    return {
        "x": normal(2, count, 3),
        "at": np.array([1, 2]),
        "i": np.int64(i),
        "trips": np.int64(trips),
    }


LATE_FAILURES = [({"i": 999}, "out of range"), ({"trips": 1 << 62}, "stopped by its timeout")]


@pytest.mark.parametrize(("wrong", "message"), LATE_FAILURES)
def test_a_failed_run_leaves_a_growing_cache_as_it_was(target, wrong, message):
    twins = failing_late("Concat <axis = 1> (past, x)", target)
    twins.run(past=normal(2, 4, 3), **late_feed())
    for count, given in [(1, {}), (200, {}), (1, {"past": normal(2, 9, 3)})]:
        with pytest.raises(graphkiln.Error, match=message):
            twins.session.run(late_feed(count, **wrong) | given, timeout=timeout_for(wrong))
        twins.check_state()
        twins.run(**late_feed())


def timeout_for(wrong):
    return 0.02 if "trips" in wrong else None


def assert_intact_or_refused(twins, feed):
    try:
        twins.check_state()
    except graphkiln.Error as error:
        assert "a failed run has spoilt the state" in str(error)
        for _ in range(2):
            with pytest.raises(graphkiln.Error, match=r'spoilt the state; give input "\w+" again'):
                twins.session.run(feed)
        feed = feed | twins.state
    twins.run(**feed)


@pytest.mark.parametrize(("wrong", "message"), LATE_FAILURES)
def test_a_failed_run_that_overwrote_a_cache_says_so(target, wrong, message):
    twins = failing_late("TensorScatter(past, x, at)", target)
    twins.run(past=normal(2, 6, 3), **late_feed())
    with pytest.raises(graphkiln.Error, match=message):
        twins.session.run(late_feed(**wrong), timeout=timeout_for(wrong))
    assert_intact_or_refused(twins, late_feed())
    with pytest.raises(graphkiln.Error, match=message):
        twins.session.run(late_feed(**wrong) | twins.state, timeout=timeout_for(wrong))
    twins.run(**late_feed())


def test_a_length_that_does_not_fit_the_cache(target):
    twins = GroupQuery(target)
    twins.step(4, [4], room=0)
    for end in (6, 60, 300):
        with pytest.raises(graphkiln.Error, match='"seqlens_k" does not fit'):
            twins.session.run(twins.feed(1, [end]))
        assert_intact_or_refused(twins, twins.feed(1, [4]))


def test_a_position_that_is_outside_the_cache(target):
    twins = scattering("linear", target)
    for at in ([3, 11], [3, 1 << 40]):
        with pytest.raises(graphkiln.Error, match="TensorScatter"):
            twins.session.run({"x": normal(2, 2, 2, 4), "at": np.array(at)})
        assert_intact_or_refused(twins, {"x": normal(2, 2, 1, 4), "at": np.array([7, 0])})


@pytest.mark.parametrize("target", ["cpu", "ref"])
def test_a_cache_that_would_pass_the_memory_limit_stays_as_it_was(target):
    twins = appending(target, memory_limit=MIB)
    for _ in range(3):
        with pytest.raises(graphkiln.Error, match="memory_limit"):
            twins.session.run({"x": normal(2, MIB // 24, 3)})
        twins.run(x=normal(2, 100, 3))


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_each_thread_has_its_own_session(target):
    model = compiled(APPEND, target, threads=2)

    def decode(batch):
        twins = Twins(model, {"present": "past"})
        twins.run(past=normal(batch, 0, 3), x=normal(batch, 1, 3))
        for count in TOKENS:
            twins.run(x=normal(batch, count, 3))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(decode, range(1, 13)))
    assert model.compile_count == 1


def test_a_session_outlives_its_model(target):
    twins = appending(target)
    model, twins.model = weakref.ref(twins.model), compiled(APPEND, target)
    gc.collect()
    assert model() is None
    twins.run(x=normal(2, 100, 3))


def test_a_loaded_model_has_sessions(tmp_path):
    compiled(APPEND).save(tmp_path / "model.kiln")
    twins = Twins(graphkiln.load(tmp_path / "model.kiln"), {"present": "past"})
    twins.run(past=normal(2, 0, 3), x=normal(2, 1, 3))
    for count in TOKENS:
        twins.run(x=normal(2, count, 3))
    assert twins.model.compile_count == 1


@pytest.mark.parametrize(
    ("links", "message"),
    [
        ({"z": "a"}, 'there is no output "z"'),
        ({"y": "z"}, 'there is no input "z"'),
        ({"a": "y"}, "there is no "),
        ({"y": "a", "twin": "a"}, 'two outputs are to become input "a"'),
        ({"y": "ids"}, 'output "y" is f32[2], so it cannot become input "ids", which is i64[2]'),
        ({"y": "longer"}, 'cannot become input "longer", which is f32[3]'),
        ({"y": "matrix"}, 'cannot become input "matrix", which is f32[2, n]'),
        ({"y": "list"}, '"list" is a sequence or an optional'),
        ({"y": 0}, "session takes a dict from output names to input names"),
        (["y", "a"], "session takes a dict from output names to input names"),
    ],
    ids=str,
)
def test_bad_links(links, message):
    model = compiled("""(float[2] a, int64[2] ids, float[3] longer, float[2, n] matrix,
        seq(float[2]) list) => (float[2] y, twin) { y = Neg(a) twin = Abs(a) }""")
    with pytest.raises(graphkiln.Error, match=r"^<bytes>: ") as caught:
        model.session(links)
    assert message in str(caught.value)


def test_a_state_that_does_not_fit_its_input_is_refused_by_the_next_run():
    text = "(float[2] past, float[n] x) => (present) { present = Concat <axis = 0> (past, x) }"
    twins = Twins(compiled(text), {"present": "past"})
    twins.run(past=normal(2), x=normal(1))
    with pytest.raises(graphkiln.Error, match=r'"past" must be f32\[2\], but is f32\[3\]'):
        twins.session.run({"x": normal(1)})
    twins.check_state()


def test_a_few_large_rows_get_little_room_to_spare():
    text = """(float[p, 1048576] past, float[1, 1048576] x) => (present) {
        present = Concat <axis = 0> (past, x)
    }"""
    twins = Twins(compiled(text, memory_limit=48 * MIB), {"present": "past"})
    twins.run(past=normal(1, MIB), x=normal(1, MIB))


def test_a_state_that_the_model_lists_twice():
    text = APPEND.replace("(y, present)", "(present, y, present)")
    twins = Twins(compiled(text), {"present": "past"})
    twins.run(past=normal(1, 0, 3), x=normal(1, 2, 3))
    twins.run(x=normal(1, 1, 3))
