"""Runs that TensorFlow fails, and that must fail here too."""

import numpy as np
import pytest

import graphkiln

from .cases import Checker, assert_same, build, feed_of, rand, tf, unknown_sizes
from .listings import printed

v1, ops = tf.compat.v1, tf.raw_ops
GOOD, BAD = np.float32([1, 2, 3]), np.float32([1, -2, 3])
ROWS = rand(3, 2)


@pytest.fixture(params=["ref", "cpu", pytest.param("opencl", marks=pytest.mark.slow)])
def check(request):
    return Checker(request.param)


@pytest.fixture(params=["v1", "v2", "function"])
def traced(request):
    """Has a function traced in each of the forms that TensorFlow gives control flow."""
    if request.param == "v1":
        v1.disable_control_flow_v2()
    yield lambda f: tf.function(f, autograph=False) if request.param == "function" else f
    v1.enable_control_flow_v2()


def fails_alike(check, message, function, good, *bad, shapes=None):
    """Each run is a list of arrays. One model fails where TensorFlow does, and then works."""
    good, *bad = ([np.asarray(x) for x in run] for run in (good, *bad))
    graph = build(function, good, shapes or [unknown_sizes(x) for x in good])
    model = check.compile(graph, len(good))
    for run in bad:
        with pytest.raises(tf.errors.OpError):
            graph.run(*run)
        with pytest.raises(graphkiln.Error, match=message):
            model.run(feed_of(run))
        assert_same(model.run(feed_of(good)), graph.run(*good))


def after(assertion, x):
    with tf.control_dependencies([assertion]):
        return tf.identity(x)


def positive(x, message="no debts"):
    return after(tf.debugging.Assert(tf.reduce_all(x > 0), [message]), x)


def guarded(x):
    return after(v1.assert_positive(x, message="no debts"), x)


@pytest.mark.parametrize("function", [positive, guarded])
def test_an_assertion(check, traced, function):
    fails_alike(check, r"assertion failed: \[no debts", traced(function), [GOOD], [BAD])


def test_a_control_output(check):
    @tf.function(autograph=False)
    def function(x):
        tf.debugging.assert_positive(x, "no debts")
        return x * 2

    fails_alike(check, "no debts", function, [GOOD], [BAD])


def test_an_assertion_that_nothing_waits_for(check):
    check(lambda x: (positive(x), -x)[1], BAD)


@pytest.mark.parametrize("inner", [positive, guarded])
def test_only_the_branch_that_is_taken(check, traced, inner):
    function = traced(lambda x, p: tf.cond(p, lambda: inner(x), lambda: -x))
    fails_alike(check, "no debts", function, [BAD, False], [BAD, True])


@pytest.mark.parametrize(
    ("test", "step", "last_good"),
    [
        (lambda i, n: i < n, lambda i: positive(2 - i), 2),
        (lambda i, n: i < n, lambda i: guarded(tf.cast(2 - i, tf.float32)), 2),
        (lambda i, n: i < n, lambda i: positive(tf.constant(0)), 0),
        (lambda i, n: after(positive(2 - i).op, i) < n, lambda i: i, 1),
    ],
    ids=["body", "guard", "constant", "condition"],
)
def test_only_the_iterations_that_run(check, traced, test, step, last_good):
    def function(n):
        return tf.while_loop(lambda i: test(i, n), lambda i: [after(step(i).op, i) + 1], [0])

    good = np.int32(last_good)
    fails_alike(check, "no debts", traced(function), [good], [good + np.int32(1)])


def even_length(x):
    return after(tf.debugging.Assert(tf.equal(tf.size(x) % 2, 0), ["pairs only"]), x)


def test_an_assertion_on_sizes(check):
    fails_alike(check, "pairs only", even_length, [rand(4)], [rand(3)])


def test_checks_on_sizes_and_constants_add_no_step():
    def function(x):
        return even_length(x) // tf.shape(x)[0] % 7

    graph = build(function, [np.int32([[1, 2]])], [[None, None]])
    listing = printed("read", graph, "--stage", "simplify")
    assert "pairs only" in listing
    assert "division" not in listing
    assert "assert " not in listing.replace("Assert", "").replace("assertion", "")
    assert "bind" not in listing


def test_an_assertion_comes_before_the_error_that_it_forestalls(check):
    def function(x):
        x = after(tf.debugging.Assert(tf.equal(tf.rank(x), 2), ["matrices only"]), x)
        return ops.MatMul(a=x, b=x)

    fails_alike(check, "matrices only", function, [rand(2, 2)], [rand(2)], shapes=[None])


@pytest.mark.parametrize("is_guarded", [False, True])
def test_a_message_from_string_operators(traced, is_guarded):
    def function(x):
        text = tf.strings.join(["of", tf.strings.format("all {}", x), tf.as_string(x[0])], "/")
        parts = [text + "!", x] if is_guarded else [text + "!"]
        return after(tf.debugging.Assert(tf.reduce_all(x > 0), parts), x)

    message = r"\[of/all \.\.\./\.\.\.!\]"
    fails_alike(Checker("ref"), message, traced(function), [GOOD], [BAD])


def test_a_message_that_a_function_is_given():
    inner = tf.function(positive, autograph=False)
    function = lambda x: inner(x, tf.constant("from outside"))  # noqa: E731
    fails_alike(Checker("ref"), "from outside", function, [GOOD], [BAD])


def test_a_message_stays_text(check):
    graph = build(lambda x: positive(x, b'{} %s "*/\0\x1b\xff end'), [GOOD], [[None]])
    with pytest.raises(graphkiln.Error, match=r'\[\{\} %s "\*/  .+ end\]'):
        check.compile(graph, 1).run({"x0": BAD})


@pytest.mark.parametrize(
    "condition",
    [
        lambda x: tf.strings.length(tf.as_string(x[0])) > 0,
        lambda x: tf.equal(tf.constant("a"), "a"),
        lambda x: tf.function(lambda x: tf.abs(tf.tanh(tf.complex(x, x)))[0] > 0, autograph=False)(
            x
        ),
        lambda x: v1.placeholder(tf.bool, []),
    ],
    ids=["operator", "type", "function", "placeholder"],
)
def test_only_an_assertion_that_cannot_be_computed_is_left_out(condition):
    def function(x):
        return positive(after(tf.debugging.Assert(condition(x), ["unknown"]), x))

    model = Checker("ref").compile(build(function, [GOOD], [[None]]), 1)
    assert_same(model.run({"x0": GOOD}), [GOOD])
    with pytest.raises(graphkiln.Error, match="no debts"):
        model.run({"x0": BAD})


def test_a_placeholder_that_only_an_assertion_reads_is_an_input():
    graph = build(lambda x, y: after(positive(y).op, x), [GOOD, GOOD], [[3], [3]])
    with pytest.raises(graphkiln.Error, match="no debts"):
        graphkiln.compile(graph.serialize(), "ref").run({"x0": GOOD, "x1": BAD})


@pytest.mark.parametrize("op", [ops.CheckNumerics, ops.CheckNumericsV2])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_check_numerics(check, op, dtype):
    runs = [[np.array([1, x], dtype)] for x in (65504, np.nan, np.inf, -np.inf)]
    fails_alike(check, "bad scores", lambda x: op(tensor=x, message="bad scores"), *runs)


def list_of(x):
    return ops.TensorListFromTensor(tensor=x, element_shape=[2])


def stacked(handle):
    return ops.TensorListStack(input_handle=handle, element_shape=[2], element_dtype=tf.float32)


ELEMENT = {"element_shape": [2], "element_dtype": tf.float32}
# Each has the message, a function of ROWS and some indices, good indices, and bad ones.
INDEXED = {
    "labels": (
        "label is out of range",
        lambda x, i: ops.SparseSoftmaxCrossEntropyWithLogits(features=x, labels=i),
        [[0, 1, 1], [0, 2, 1], [0, -1, 1]],
    ),
    "gather": ("out of range", tf.gather, [[0, 2], [0, -1], [3, 0]]),
    "list_read": (
        "out of range",
        lambda x, i: ops.TensorListGetItem(input_handle=list_of(x), index=i, **ELEMENT),
        [2, 3],
    ),
    "list_write": (
        "out of range",
        lambda x, i: stacked(ops.TensorListSetItem(input_handle=list_of(x), index=i, item=x[0])),
        [2, 3],
    ),
    "list_scatter": (
        "out of range",
        lambda x, i: stacked(
            ops.TensorListScatterV2(tensor=x, indices=i, element_shape=[2], num_elements=4)
        ),
        [[3, 0, 1], [-1, 0, 1], [4, 0, 1]],
    ),
    "unsorted_ids": ("must be sorted", tf.math.segment_sum, [[0, 0, 2], [1, 0, 2]]),
    "no_segments": (
        "out of range",
        lambda x, i: tf.math.unsorted_segment_sum(x, i, 0),
        [[-1, -1, -1], [-1, 0, -1]],
    ),
    "permutation": ("repeats", lambda _, i: ops.InvertPermutation(x=i), [[2, 0, 1], [2, 0, 0]]),
    "lengths": (
        "negative|out of range",
        lambda x, i: tf.reverse_sequence(x, i, 1, 0),
        [[0, 1, 2], [0, -1, 2], [0, 3, 2]],
    ),
}


@pytest.mark.parametrize("name", INDEXED)
def test_bad_indices(check, name):
    message, function, indices = INDEXED[name]
    fails_alike(check, message, function, *([ROWS, np.int32(i)] for i in indices))


@pytest.mark.parametrize(
    "use",
    [
        lambda array, i: array.read(i),
        lambda array, i: array.gather([i]),
        lambda array, i: array.write(i, [1.0, 2.0]).stack(),
    ],
    ids=["read", "gather", "write"],
)
def test_a_negative_index_into_a_list(check, use):
    """Not compared with TensorFlow, some of whose kernels would read outside the list."""
    function = lambda x, i: use(tf.TensorArray(tf.float32, 3).unstack(x), i)  # noqa: E731
    check.refuses("out of range", function, ROWS, np.int32(-1))


@pytest.mark.parametrize("op", ["Div", "FloorDiv", "FloorMod", "Mod", "TruncateDiv", "TruncateMod"])
def test_integer_division_by_zero(check, op):
    x, zero = np.int32([[7], [-7]]), np.int32([2, 0])
    function = lambda x, y: getattr(ops, op)(x=x, y=y)  # noqa: E731
    fails_alike(check, "division by zero", function, [x, zero + 1], [x, zero])


def test_no_division_takes_place_in_an_empty_tensor(check):
    check(lambda x, y: x // y, np.zeros((0, 1), np.int32), np.int32([0]))


def test_each_nan_is_unique(check):
    x = np.float32([np.nan, 1, np.nan, 1, 0, np.nan])
    check(lambda x: ops.UniqueWithCounts(x=x), x)
    check(lambda x: ops.UniqueV2(x=x, axis=[0]), np.float32([[np.nan, 1], [2, 1]] * 2))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.nn.conv2d(x, rand(5, 3, 2, 4), 2, "VALID"),
        lambda x: tf.nn.depthwise_conv2d(x, rand(5, 3, 2, 1), [1, 2, 2, 1], "VALID"),
        lambda x: tf.nn.max_pool2d(x, [5, 3], 2, "VALID"),
        lambda x: tf.nn.avg_pool2d(x, [5, 3], 2, "VALID"),
    ],
    ids=["conv", "depthwise", "max", "average"],
)
def test_a_window_that_is_larger_than_its_input(check, function):
    for height in (4, 2):
        fails_alike(check, "too small", function, [rand(1, height, 6, 2)], [rand(1, 1, 6, 2)])
