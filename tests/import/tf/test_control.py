"""Branches, loops and lists, in each of the forms that TensorFlow writes them."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import graphkiln

from .cases import Graph, assert_same, build, feed_of, rand, tf

v1 = tf.compat.v1
PROGRAM = Path(graphkiln.__file__).parent / "bin" / "graphkiln"


@pytest.fixture(params=["v1", "v2"])
def generation(request):
    if request.param == "v1":
        v1.disable_control_flow_v2()
    yield
    v1.enable_control_flow_v2()


def i32(value):
    return np.array(value, np.int32)


def test_nested_branches(check, generation):
    def function(x, p, q):
        def inner():
            return tf.cond(q, lambda: x * 2, lambda: x[:1] - 1), x + 1

        return tf.cond(p, inner, lambda: (tf.concat([x, x], 0), -x))

    runs = [[rand(3), p, q] for p in (True, False) for q in (True, False)]
    check.every_size(function, [[None], [], []], runs)


def test_branches_on_one_predicate_feed_each_other(check, generation):
    def function(x, p):
        y = tf.cond(p, lambda: x + 1, lambda: x - 1)
        return tf.cond(p, lambda: (y * 2, x * 5), lambda: (y * 3, x * 7))

    check.every_size(function, [[None], []], [[rand(3), True], [rand(2), False]])


def test_a_dead_branch_is_not_built(check):
    def function(x):
        no, yes = tf.raw_ops.Switch(data=x, pred=tf.constant(False))
        return tf.raw_ops.Merge(inputs=[tf.reshape(yes, [7, 7]), no + 1])

    check(function, rand(3), shapes=[[None]])


def test_merge_tells_which_input_it_took(check):
    def function(x, p):
        no, yes = tf.raw_ops.Switch(data=x, pred=p)
        return tf.raw_ops.Merge(inputs=[yes * 2, no + 1])

    check.every_size(function, [[None], []], [[rand(3), True], [rand(3), False]])


def test_an_output_inside_a_branch_is_refused(check):
    def function(x, p):
        return tf.raw_ops.Switch(data=x, pred=p)[1] + 1

    check.refuses("inside a branch or a loop", function, rand(3), True)


def test_case_takes_the_last_branch_for_any_other_index(check):
    def function(x, i):
        return tf.switch_case(i, [lambda: x + 1, lambda: x * 2, lambda: -x])

    check.every_size(function, [[None], []], [[rand(3), i32(i)] for i in (0, 1, 2, 3, -1)])


def test_nested_loops_with_a_branch(check, generation):
    def function(x, n):
        def outer(i, y):
            def inner(j, z):
                return j + 1, tf.cond(j % 2 > 0, lambda: z + x, lambda: z * 0.5)

            return i + 1, tf.while_loop(lambda j, _: j < i, inner, [0, y])[1]

        return tf.while_loop(lambda i, _: i < n, outer, [1, x])

    check.every_size(function, [[None], []], [[rand(3), i32(n)] for n in (5, 2, 0)])


def test_a_loop_whose_bound_grows_is_not_counted(check, generation):
    def function(x):
        def step(i, y):
            return i + 1, tf.concat([y, y[: tf.cast(i < 3, tf.int32)]], 0)

        shapes = [tf.TensorShape([]), tf.TensorShape([None])]
        return tf.while_loop(lambda i, y: i < tf.size(y), step, [0, x], shapes)

    check(function, rand(2))


def recurrence(x, steps):
    inputs = tf.TensorArray(tf.float32, tf.shape(x)[0]).unstack(x)
    weights = tf.constant(np.linspace(-1, 1, 16, dtype=np.float32).reshape(4, 4))

    def step(i, h, outputs):
        h = tf.tanh(h @ weights + inputs.read(i))
        return i + 1, h, outputs.write(i, h)

    start = [0, tf.zeros_like(x[0]), tf.TensorArray(tf.float32, tf.shape(x)[0])]
    _, h, outputs = tf.while_loop(lambda i, *_: i < steps, step, start)
    return h, outputs.gather(tf.range(steps))


def test_a_recurrence(check, generation):
    runs = [[rand(5, 2, 4), i32(5)], [rand(3, 1, 4), i32(2)], [rand(1, 3, 4), i32(1)]]
    check.every_size(recurrence, [[None, None, 4], []], runs)


def halvings(x, reserved):
    """Its length depends on the data, and each element on the length so far."""

    def step(i, y, steps):
        return i + 1, y / 2, steps.write(i, y + tf.cast(steps.size(), tf.float32))

    steps = tf.TensorArray(tf.float32, reserved, dynamic_size=True, element_shape=[2])
    return tf.while_loop(lambda _, y, __: y[0] > 1, step, [0, x, steps])[2].stack()


def test_a_list_grows_until_a_condition_fails(check, generation):
    runs = [[np.float32([top, 3]), i32(n)] for top, n in [(20, 0), (20, 2), (0, 0), (3, 4)]]
    check.every_size(halvings, [[2], []], runs)


@pytest.mark.parametrize(
    ("function", "shape", "is_counted"), [(recurrence, [None, 2, 4], True), (halvings, [2], False)]
)
def test_a_loop_stacks_what_it_only_writes(generation, tmp_path, function, shape, is_counted):
    path = tmp_path / "model.pb"
    path.write_bytes(build(function, [rand(1), i32(2)], [shape, []]).serialize())
    output = "y1" if is_counted else "y0"
    text = subprocess.check_output([PROGRAM, "read", path, "--output-names", output], text=True)
    assert text.count("carried f32") == text.count("stacked f32") == 1
    assert ("has_condition=0, carried f32" in text) == is_counted
    assert "scatter" not in text


def test_counters_end_where_they_should(check, generation):
    def function(n):
        return tf.while_loop(lambda i, _: i < n, lambda i, j: (i + 1, j + 1), [2, -7])

    check.every_size(function, [[]], [[i32(n)] for n in (6, 2, -3)])


def test_a_loop_reads_what_it_wrote(check, generation):
    def function(x):
        def step(i, sums):
            return i + 1, sums.write(i, sums.read(i - 1) + x[i])

        sums = tf.TensorArray(tf.float32, tf.shape(x)[0], clear_after_read=False).write(0, x[0])
        return tf.while_loop(lambda i, _: i < tf.shape(x)[0], step, [1, sums])[1].stack()

    check.every_size(function, [[None, None]], [[rand(4, 3)], [rand(1, 2)]])


def test_a_list_grows_by_elements_of_different_sizes(check, generation):
    def function(x):
        def step(i, found):
            return i + 1, found.write(i, tf.boolean_mask(x[i], x[i] > 0))

        found = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False)
        found = tf.while_loop(lambda i, _: i < tf.shape(x)[0], step, [0, found])[1]
        return found.concat(), found.size()

    x = np.array([[1, -2, 3], [-1, -1, -1], [4, 5, 6]], np.float32)
    check.every_size(function, [[None, None]], [[x], [-x[:2]]])


def test_a_branch_writes_to_a_list(check, generation):
    def function(x):
        def step(i, kept):
            return i + 1, tf.cond(x[i, 0] > 0, lambda: kept.write(i, x[i]), lambda: kept)

        kept = tf.TensorArray(tf.float32, 3, element_shape=[2])
        return tf.while_loop(lambda i, _: i < 3, step, [0, kept])[1].stack()

    x = np.array([[1, 2], [-3, 4], [5, 6]], np.float32)
    check.every_size(function, [[3, 2]], [[x], [-x]])


def test_list_operators(check):
    ops = tf.raw_ops
    of = {"element_dtype": tf.float32, "element_shape": -1}

    def function(x, order):
        items = ops.TensorListScatterV2(tensor=x, indices=order, element_shape=-1, num_elements=4)
        items = ops.TensorListPushBack(input_handle=items, tensor=x[0] * 2)
        shorter, last = ops.TensorListPopBack(input_handle=items, **of)
        parts = ops.TensorListSplit(tensor=x, element_shape=-1, lengths=[1, 0, 2])
        return (
            ops.TensorListStack(
                input_handle=ops.TensorListResize(input_handle=items, size=6), **of
            ),
            ops.TensorListGather(input_handle=shorter, indices=order[::-1], **of),
            ops.TensorListLength(input_handle=shorter),
            ops.TensorListGetItem(input_handle=parts, index=order[0], **of),
            ops.TensorListConcat(input_handle=parts, element_dtype=tf.float32),
            last,
        )

    check(function, rand(3, 2), i32([2, 0, 3]))


def test_elements_of_different_sizes_cannot_be_stacked(check):
    def function(x):
        return tf.TensorArray(tf.float32, 2, infer_shape=False).split(x, [1, 3]).stack()

    check.refuses("differ in shape", function, rand(4))


def test_frozen_control_flow(check):
    """Freezing turns While, If and Case into Switch and Merge, and keeps the lists."""

    def function(x, steps):
        h, outputs = recurrence(x, steps)
        h = tf.cond(steps > 2, lambda: h + 1, lambda: h - 1)
        return tf.switch_case(steps - 1, [lambda: h, lambda: -h, lambda: h * 2]), outputs

    specs = [tf.TensorSpec([None, None, 4], name="x0"), tf.TensorSpec([], tf.int32, name="x1")]
    frozen = convert_variables_to_constants_v2(tf.function(function).get_concrete_function(*specs))
    assert {"Enter", "Merge"} <= {op.type for op in frozen.graph.get_operations()}
    compiled = check.compile(Graph(frozen.graph, [y.op.name for y in frozen.outputs]), 2)
    for arrays in [rand(5, 2, 4), i32(5)], [rand(3, 1, 4), i32(2)]:
        wanted = [y.numpy() for y in frozen(*map(tf.constant, arrays))]
        assert_same(compiled.run(feed_of(arrays)), wanted)


def test_a_merge_of_unrelated_branches_is_refused(check):
    def function(x, p, q):
        inputs = [tf.raw_ops.Switch(data=x, pred=p)[0], tf.raw_ops.Switch(data=x, pred=q)[1]]
        return tf.raw_ops.Merge(inputs=inputs)[0]

    check.refuses("one input from each branch", function, rand(3), True, False)


def test_a_loop_that_overruns_its_list_fails(check, generation):
    def function(x, n):
        start = [0, tf.TensorArray(tf.float32, 2)]
        _, ys = tf.while_loop(lambda i, _: i < n, lambda i, ys: (i + 1, ys.write(i, x)), start)
        return ys.stack()

    check.refuses("3 elements to a list of 2|index 2 is out of range", function, rand(3), i32(3))


def test_a_loops_unused_results_are_no_default_outputs():
    function = tf.function(lambda x: tf.map_fn(lambda row: row * 2, x))
    graph = function.get_concrete_function(tf.TensorSpec([None, 2])).graph.as_graph_def()
    x = rand(3, 2)
    assert_same(graphkiln.compile(graph.SerializeToString()).run({"x": x}), [x * 2])


def picked(scores, boxes):
    """The rows of `boxes` whose score is positive: a vector, if there is one."""
    return tf.gather(boxes, tf.squeeze(tf.where(scores > 0)))


def picked_in_a_loop(scores, boxes):
    def step(i, total):
        return i + 1, total + tf.reshape(tf.reduce_sum(picked(boxes[i], boxes[i])), [])

    return tf.while_loop(lambda i, _: i < tf.size(scores), step, (0, 0.0))[1]


@pytest.mark.parametrize(
    "function",
    [
        lambda s, b: (picked(s, b), tf.reduce_sum(picked(s, b)), tf.transpose(picked(s, b))),
        lambda s, b: tf.cond(s[0] > 0, lambda: picked(s, b), lambda: tf.reduce_max(b)),
        picked_in_a_loop,
    ],
)
def test_a_rank_may_depend_on_data(check, generation, function):
    scores = [[1, -1, 1], [1, -1], [-1, -1], [-1, 1, -1, -1, -1, -1, -1]]
    runs = [[np.float32(s), rand(len(s), 4)] for s in scores]
    check.every_size(function, [[None], [None, 4]], runs)
