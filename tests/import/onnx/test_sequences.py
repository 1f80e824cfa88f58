"""Sequences and optionals, inside a graph and as its inputs and outputs."""

import numpy as np
import pytest

import graphkiln

from .cases import assert_same, parse, rand


def assert_same_list(got, want):
    assert isinstance(got, list)
    assert_same(dict(enumerate(got)), want)


def test_one_compilation_for_each_length(check):
    model = check.compile(
        parse("""(seq(float[n, 2]) s) => (float[?, 2] y, seq(float[?, 2]) rest) {
            y = ConcatFromSequence <axis = 0> (s)
            rest = SequenceErase(s)
        }""")
    )
    assert model.inputs[0] == graphkiln.Port("s", np.float32, ("n", 2), is_sequence=True)
    assert [port.is_sequence for port in model.outputs] == [False, True]
    for rows, count in [((2, 2), 1), ((1, 5), 1), ((3,), 2), ((4, 1), 2)]:
        arrays = [rand(n, 2, seed=i) for i, n in enumerate(rows)]
        results = model.run({"s": arrays})
        np.testing.assert_array_equal(results["y"], np.concatenate(arrays))
        assert_same_list(results["rest"], arrays[:-1])
        assert not any(np.shares_memory(x, arrays[0]) for x in results["rest"])
        assert model.compile_count == count


def test_a_sequence_of_one_is_not_a_tensor(check):
    model = check.compile(parse("(seq(float[2]) s) => (seq(float[2]) y) { y = Identity(s) }"))
    assert model.run({"s": []}) == {"y": []}
    assert_same_list(model.run({"s": (rand(2),)})["y"], [rand(2)])
    for value, message in [
        (rand(2), r'"s" must be sequence of f32\[2\], but is a tensor'),
        (None, "but is absent"),
        ([rand(2), rand(3)], r'"s\[1\]" must be f32\[2\], but is f32\[3\]'),
    ]:
        with pytest.raises(graphkiln.Error, match=message):
            model.run({"s": value})


def test_optionals(check):
    model = check.compile(
        parse("""(optional(float[2]) o) => (bool has, optional(float[2]) same) {
            has = OptionalHasElement(o)
            same = Identity(o)
        }""")
    )
    assert model.inputs[0].is_optional
    assert_same(model.run({"o": rand(2)}), [True, rand(2)])
    assert model.run({"o": None}) == model.run({}) == {"has": False, "same": None}
    assert model.compile_count == 2


def test_the_element_of_an_absent_optional(check):
    text = "(optional(seq(float[2])) o) => (seq(float[2]) y) { y = OptionalGetElement(o) }"
    model = check.compile(parse(text))
    with pytest.raises(graphkiln.Error, match='the optional "o" is absent'):
        model.run({"o": None})
    assert model.run({"o": []}) == {"y": []}


@pytest.mark.parametrize("second", ["n", "m"])
def test_a_position_that_depends_on_data(check, second):
    model = check.compile(
        parse(f"""(float[n] a, float[{second}] b, int64[2000] votes) => (float[?] y) {{
            s = SequenceConstruct(a, b)
            position = ReduceSum <keepdims = 0> (votes)
            y = SequenceAt(s, position)
        }}""")
    )

    def run(position, size):
        votes = np.pad(np.int64([position]), (0, 1999))
        return model.run({"a": rand(size), "b": -rand(size), "votes": votes})

    for position, size, sign in [(0, 3, 1), (1, 5, -1), (-2, 4, 1)]:
        assert_same(run(position, size), [sign * rand(size)])
    assert model.compile_count == 1
    with pytest.raises(graphkiln.Error, match="SequenceAt"):
        run(2, 3)


def test_a_position_among_different_ranks(check):
    model = check.compile(
        parse("""(float[2] a, float[2, 3] b, int32 i) => (float[] y) {
            s = SequenceConstruct(a, b)
            y = SequenceAt(s, i)
        }""")
    )
    feed = {"a": rand(2), "b": rand(2, 3)}
    assert_same(model.run({**feed, "i": np.int32(-1)}), [feed["b"]])
    assert_same(model.run({**feed, "i": np.int32(0)}), [feed["a"]])


@pytest.mark.parametrize("second", [[1], [1, 2]])
def test_an_element_that_an_input_chooses_serves_as_axes(check, second):
    model = check.compile(
        parse(f"""(float[2, 3, 4] x, int64 i) => (float[] y)
            <int64[1] a = {{0}}, int64[{len(second)}] b = {{{str(second)[1:-1]}}}> {{
            s = SequenceConstruct(a, b)
            axes = SequenceAt(s, i)
            y = ReduceSum <keepdims = 0> (x, axes)
        }}""")
    )
    x = rand(2, 3, 4)
    for position, axes in [(0, [0]), (1, second), (-2, [0])]:
        assert_same(model.run({"x": x, "i": np.int64(position)}), [x.sum(tuple(axes))])


@pytest.mark.parametrize("last", [2, 3])
def test_a_position_among_many(check, last):
    text = "(seq(float[?]) s, int64 i) => (float[] y) { y = SequenceAt(s, i) }"
    model = check.compile(parse(text.replace("?", "2") if last == 2 else text))
    arrays = [rand(2, seed=i) for i in range(29)] + [rand(last)]
    for position in (0, 17, 29, -1, -30):
        assert_same(model.run({"s": arrays, "i": np.int64(position)}), [arrays[position]])
    assert model.compile_count == 1
    with pytest.raises(graphkiln.Error, match="position 30 is out of range"):
        model.run({"s": arrays, "i": np.int64(30)})


def test_mapping_a_list_with_the_parts_of_a_tensor(check):
    model = parse("""(seq(float[2]) s, float[n, 2] x, float[2] c)
        => (seq(float[]) y, seq(float[]) z) {
        rows = SplitToSequence <keepdims = 0> (x)
        y, z = SequenceMap(s, rows, c, s) <body = g (float[] p, float[] q, float[] r, float[] t)
            => (float[] u, float[] v) { u = Sub(p, q) v = Mul(r, t) }>
    }""")
    s, x, c = rand(5, 2, seed=1), rand(5, 2), rand(2)
    results = check.compile(model).run({"s": list(s), "x": x, "c": c})
    assert_same_list(results["y"], list(s - x))
    assert_same_list(results["z"], list(c * s))


@pytest.mark.parametrize(
    ("split", "keepdims", "shape"),
    [("one", 0, (3,)), ("one", 1, (3, 1)), ("two", 0, (3, 2)), ("ones", 0, (3, 1))],
)
def test_only_a_scalar_split_of_one_drops_the_axis(check, split, keepdims, shape):
    model = parse(f"""(float[3, 2] x) => (seq(float[]) y)
        <int64 one = {{1}}, int64 two = {{2}}, int64[2] ones = {{1, 1}}> {{
        y = SplitToSequence <axis = 1, keepdims = {keepdims}> (x, {split})
    }}""")
    x = rand(3, 2)
    parts = np.split(x, x.size // np.prod(shape), 1)
    assert_same_list(check.compile(model).run({"x": x})["y"], [p.reshape(shape) for p in parts])


def test_splitting_serves_any_number_of_parts(check):
    text = "(float[n] x) => (seq(float[?]) y) <int64 size = {3}> { y = SplitToSequence(x, size) }"
    model = check.compile(parse(text))
    for size in (7, 9, 2, 100):
        parts = np.split(rand(size), range(3, size, 3))
        assert_same_list(model.run({"x": rand(size)})["y"], parts)
    assert model.compile_count == 1
    assert model.run({"x": rand(0)}) == {"y": []}


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("SequenceAt(s, two)", "position 2 is out of range for a sequence of length 1"),
        ("SequenceInsert(s, x, two)", "position 2 is out of range"),
        ("SequenceErase(empty)", "out of range for a sequence of length 0"),
        ("SequenceInsert(s, two)", "cannot hold both f32 and i64"),
        ("ConcatFromSequence <axis = 0> (empty)", "the sequence is empty"),
        ("SplitToSequence(x, zero)", "split is 0, but must be positive"),
        ("SequenceLength(x)", "expected a sequence, but got a tensor"),
        ("Neg(s)", "input 0 must be a tensor, but is a sequence of 1 tensor"),
    ],
)
def test_refusals(check, node, message):
    text = f"""(float[2] x) => (float[] y) <int64 two = {{2}}, int64 zero = {{0}}> {{
        s = SequenceConstruct(x)
        empty = SequenceEmpty()
        y = {node}
    }}"""
    with pytest.raises(graphkiln.Error, match=message):
        check.compile(parse(text))


@pytest.mark.parametrize("kind", ["seq(seq(float[2]))", "map(int64, seq(float[2]))"])
def test_other_containers_are_refused(check, kind):
    with pytest.raises(
        graphkiln.Error, match='"x" is no tensor, map, sequence of those or optional'
    ):
        check.compile(parse(f"({kind} x) => ({kind} y) {{ y = Identity(x) }}"))
