"""A model may change only variables that no result reads."""

import numpy as np
import pytest

import graphkiln

from .cases import assert_same, rand, tf

X, WEIGHTS = rand(3), rand(3, seed=1)


def compiled(function, folder):
    module = tf.Module()
    module.weights, module.seed = tf.Variable(WEIGHTS), tf.Variable(0.0)
    serve = tf.function(lambda x: function(module, x), [tf.TensorSpec([3])], autograph=False)
    tf.saved_model.save(module, folder, serve)
    return graphkiln.compile(folder, "ref")


def step(m):
    m.seed.assign(m.seed + m.weights[0])
    return m.seed.read_value()


def twice(body, *start):
    counted = lambda i, *rest: (i + 1, *body(*rest))  # noqa: E731
    return tf.while_loop(lambda i, *_: i < 2, counted, (0, *start))[1:]


def in_a_call(m, x):
    return tf.function(lambda x: (x * m.weights**2, step(m)), autograph=False)(x)[0]


def in_a_loop(m, x):
    return twice(lambda y, total: (y * m.weights, total + step(m)), x, 0.0)[0]


def in_a_branch(m, x):
    return tf.cond(x[0] < 9, lambda: (x * m.weights**2, step(m)), lambda: (x, 0.0))[0]


@pytest.mark.parametrize("function", [in_a_call, in_a_loop, in_a_branch])
def test_a_variable_that_no_result_reads(function, tmp_path):
    assert_same(compiled(function, tmp_path).run({"x": X}), [X * WEIGHTS**2])


def in_the_next_run(m, x):
    y = x * m.seed
    step(m)
    return y


def in_the_next_iteration(m, x):
    return twice(lambda y, factor: (y * factor, step(m)), x, 1.0)[0]


def to_choose_a_branch(m, x):
    return tf.cond(step(m) > 1, lambda: x, lambda: -x)


def to_end_a_loop(m, x):
    limit = step(m)
    return tf.while_loop(lambda i, _: i < limit, lambda i, y: (i + 1, y * 2), (0.0, x))[1]


def in_an_assertion(m, x):
    tf.debugging.assert_less(step(m), 5.0)
    return x + 1


def through_another_variable(m, x):
    y = x * m.weights
    m.weights.assign_add(x * step(m))
    return y


@pytest.mark.parametrize(
    "function",
    [
        in_the_next_run,
        in_the_next_iteration,
        to_choose_a_branch,
        to_end_a_loop,
        in_an_assertion,
        through_another_variable,
    ],
)
def test_a_variable_that_is_read(function, tmp_path):
    with pytest.raises(graphkiln.Error, match="changing a variable"):
        compiled(function, tmp_path)


def test_two_handles_of_one_variable():
    with tf.Graph().as_default() as graph:
        first, second = (
            tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name="v") for _ in range(2)
        )
        with tf.control_dependencies([tf.raw_ops.AssignVariableOp(resource=first, value=1.0)]):
            tf.raw_ops.ReadVariableOp(resource=second, dtype=tf.float32, name="y")
    contents = graph.as_graph_def()
    for node in contents.node[:2]:  # as a checkpoint would
        node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(0.0))
    with pytest.raises(graphkiln.Error, match="changing a variable"):
        graphkiln.compile(contents.SerializeToString(), outputs=["y"])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_the_dropout_of_a_recurrent_layer(check, kind, tmp_path):
    layers = tf.keras.layers
    layer = getattr(layers, kind)(4, dropout=0.3, recurrent_dropout=0.2)
    model = tf.keras.Sequential([layers.Input((None, 3), name="x"), layers.Bidirectional(layer)])
    model.export(tmp_path, verbose=False)
    x = rand(2, 5, 3)
    assert_same(graphkiln.compile(tmp_path, check.target).run({"x": x}), [np.asarray(model(x))])
