import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import graphkiln

from .cases import Const, assert_same, declare, ints, make_model, one_node, parse, run_onnxruntime


def strings(values):
    return np.array(values, object)


GRID = strings([["a", "", "größer"], ["b\0c", "a", "日本語"]])
ROW = strings(["a", "x", "日本語"])
TEXTS = strings(["The cat, the DOG;  and 2 émus", "", " a,b ", "one"])
TOKENIZER = {"domain": "com.microsoft", "pad_value": "#"}


@pytest.mark.parametrize(
    ("op", "operands", "attributes"),
    [
        ("Identity", [GRID], {}),
        ("Reshape", [GRID, ints(3, -1)], {}),
        ("Flatten", [GRID], {"axis": 0}),
        ("Unsqueeze", [GRID, ints(1)], {}),
        ("Transpose", [GRID], {}),
        ("Shape", [GRID], {}),
        ("Gather", [Const(GRID), np.int32([2, 0, -1])], {"axis": 1}),
        ("Slice", [GRID, ints(1), ints(3), ints(1)], {}),
        ("Expand", [ROW, ints(2, 1)], {}),
        ("Concat", [GRID, Const(GRID[:1]), GRID[::-1]], {"axis": 0}),
        ("Split", [GRID, ints(1, 2)], {"axis": 1, "outputs": 2}),
        ("Where", [np.array([True, False, True]), GRID, Const(strings("?"))], {}),
        ("Compress", [ROW, np.array([True, False, True])], {}),
        ("ScatterElements", [ROW, ints(2), strings(["new"])], {}),
        ("Equal", [GRID, ROW], {}),
        ("Equal", [Const(strings("")), GRID], {}),
        ("StringConcat", [ROW, GRID], {}),
        ("RegexFullMatch", [GRID], {"pattern": r"a|\p{Han}+|g|"}),
        ("Unique", [GRID.ravel()], {"outputs": 4}),
        ("Unique", [GRID], {"outputs": 4, "sorted": 0}),
    ],
)
def test_operators_on_strings(check, op, operands, attributes):
    check.op(op, *operands, **attributes)


def test_padding_is_empty_by_default(check):
    check.op("Pad", ROW, ints(1, 0), want=strings(["", *ROW]))
    check.op("Pad", ROW, ints(0, 1), Const(strings("-")), want=strings([*ROW, "-"]))


def test_one_compilation_serves_all_strings(check):
    model = parse("""(string[n] a, string[n] b) => (y) {
        space = Constant<value_string = " ">()
        ends = Constant<value_strings = ["<", ">"]>()
        spaced = StringConcat(a, space)
        both = StringConcat(spaced, b)
        y = Concat<axis = 0>(ends, both, a)
    }""")
    lists = [["x", "yy"], [""], ["long" * 1000, "", "z"]]
    check.every_size(model, [{"a": strings(x), "b": strings(x[::-1])} for x in lists])


def test_pools_that_meet_again_and_again_do_not_grow(check):
    nodes = []
    for i in range(40):
        nodes.append(helper.make_node("Where", ["c", f"a{i}", f"b{i}"], [f"a{i + 1}"]))
        nodes.append(helper.make_node("Where", ["c", f"b{i}", f"a{i}"], [f"b{i + 1}"]))
    inputs = [declare("c", bool, [3]), declare("a0", object, [3]), declare("b0", object, [3])]
    model = make_model(nodes, inputs, ["a40", "b40"])
    feed = {"c": np.array([True, False, True]), "a0": ROW, "b0": GRID[0]}
    results = check.compile(model, memory_limit=1 << 24).run(feed)
    assert_same(results, run_onnxruntime(model, feed))


def test_strings_in_branches_and_loops(check):
    model = parse("""(bool c, string[n] x) => (y, z) {
        y = If(c) <
            then_branch = g () => (string[?] t) { t = StringConcat(x, x) },
            else_branch = g () => (string[?] e) { e = Constant<value_strings = ["no"]>() }>
        three = Constant<value_int = 3>()
        z = Loop(three, , x) <body = g (int64 i, bool go, string[?] s) => (bool on, string[?] r) {
            on = Identity(go)
            r = StringConcat(s, x)
        }>
    }""")
    compiled = check.compile(model)
    for c in (True, False):
        feed = {"c": np.array(c), "x": ROW}
        assert_same(compiled.run(feed), run_onnxruntime(model, feed))


@pytest.mark.parametrize(
    "x",
    [
        np.float32([1, 0.1, 1e10, 1e-7, np.nan, np.inf, -np.inf, 123456789, -0.0]),
        np.float64([1 / 3, 1e100]),
        np.int8([-3, 65]),
        np.uint64([2**64 - 1]),
        np.array([True, False]),
    ],
)
def test_cast_to_strings(check, x):
    check.op("Cast", x, to=TensorProto.STRING)


def test_cast_from_strings(check):
    reals = strings(["1", "100.5", " 3 ", "1E-3", "+7", "+INF", "-inf", "NaN"])
    check.op("Cast", reals, to=TensorProto.FLOAT)
    check.op("Cast", strings(["-9007199254740993", "100.5", "+7"]), to=TensorProto.INT64)
    check.op("CastLike", np.int32([4]), ROW, want=strings(["4"]))
    for bad in ("", "12 monkeys", "+-1", "1e30"):
        check.refuses("is no number", "Cast", strings([bad]), to=TensorProto.INT64)


@pytest.mark.parametrize("maxsplit", [None, 0, 1])
@pytest.mark.parametrize("delimiter", [None, ",", "he "])
def test_string_split(check, delimiter, maxsplit):
    check.op("StringSplit", TEXTS.reshape(2, 2), outputs=2, delimiter=delimiter, maxsplit=maxsplit)


def test_all_white_space_splits(check):
    want = [strings([["a", "b", "c"]]), np.int64([3])]
    check.op("StringSplit", strings(["a\tb\r\nc\n"]), outputs=2, want=want)


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
@pytest.mark.parametrize(
    "attributes",
    [
        {"case_change_action": "LOWER"},
        {"case_change_action": "UPPER", "stopwords": ["THE", "éßi"]},
        {"is_case_sensitive": 1, "stopwords": ["the", ""]},
        {"stopwords": ["the", "", "ÉßI", "Σ 𐐀z"]},
    ],
)
def test_string_normalizer(check, locale, attributes):
    x = strings([["ÉßI", "", "The", "the", "Σ 𐐀z"]])
    check.op("StringNormalizer", x, locale=locale, **attributes)


def test_the_default_locale_knows_unicode(check):
    check.op("StringNormalizer", strings(["É"]), case_change_action="LOWER", want=strings(["é"]))


@pytest.mark.parametrize("mark", [0, 1])
@pytest.mark.parametrize(
    "attributes",
    [
        {"tokenexp": "[a-zA-Z0-9_]+", "mincharnum": 1},
        {"tokenexp": r"\pL|\pL+", "mincharnum": 4},
        {"tokenexp": "^.|t*", "mincharnum": 1},
        {"tokenexp": ".", "mincharnum": 1},
        {"tokenexp": "none", "mincharnum": 1},
        {"separators": [" ", "[,;]"], "mincharnum": 2},
        {"separators": ["o*"], "mincharnum": 1},
        {"separators": [""], "mincharnum": 1},
    ],
)
def test_tokenizer(check, mark, attributes):
    check.op("Tokenizer", TEXTS.reshape(2, 2), mark=mark, **TOKENIZER, **attributes)


def test_refusals(check):
    check.refuses("not in RE2's syntax", "RegexFullMatch", ROW, pattern="(?<=a)b")
    check.refuses(r"must be a tensor of numbers, but is strings \[", "Relu", ROW)
    check.refuses("must be strings", "StringConcat", ROW, np.int64([1]))
    check.refuses("holds no strings", "Concat", ROW, np.int64([1]), axis=0)
    check.refuses("tensor of numbers", "Gather", ROW, ROW)
    check.refuses("reduction", "ScatterElements", ROW, ints(0, 1, 2), ROW, reduction="add")
    check.refuses("tr_TR", "StringNormalizer", ROW, case_change_action="LOWER", locale="tr_TR")


@pytest.mark.parametrize("bad", [b"\xff", b"a\xe6\x97", b"\xc0\x80", b"\xed\xa0\x80", b"\x80"])
def test_bytes_that_are_no_utf_8(check, bad):
    x = strings([bad])
    check.refuses("not valid UTF-8", "StringNormalizer", x, case_change_action="LOWER")
    check.refuses("not valid UTF-8", "Tokenizer", x, tokenexp="a", mincharnum=1, **TOKENIZER)
    model, feed = one_node("Identity", [x], symbolic=False)
    assert check.compile(model).run(feed)["y0"][0].encode(errors="surrogateescape") == bad


def test_strings_are_no_sparse_tensor(check):
    values, places = numpy_helper.from_array(ROW[:1], "w"), numpy_helper.from_array(np.int64([1]))
    sparse = [helper.make_sparse_tensor(values, places, [4])]
    node = helper.make_node("Identity", ["w"], ["y"])
    with pytest.raises(graphkiln.Error, match="it holds strings"):
        check.compile(make_model([node], [], ["y"], sparse_initializer=sparse))


def test_a_malformed_initializer_matters_only_if_it_is_needed():
    model = parse("(float[1] x) => (y, z) { y = Neg(x) z = Identity(words) }")
    model.graph.initializer.add(
        name="words", data_type=TensorProto.STRING, dims=[3], string_data=[b"one"]
    )
    cut = graphkiln.compile(model.SerializeToString(), outputs=["y"])
    assert_same(cut.run({"x": np.float32([2])}), [np.float32([-2])])
    with pytest.raises(graphkiln.Error, match=r'"words".*3 elements, but there are 1 strings'):
        graphkiln.compile(model.SerializeToString())
