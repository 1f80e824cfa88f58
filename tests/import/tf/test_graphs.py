"""GraphDefs: their constants, inputs, outputs and functions, and files that are bad."""

import contextlib
import io
import zipfile

import numpy as np
import pytest
from tensorflow.core.framework import graph_pb2

import graphkiln

from .cases import assert_same, rand, tf

v1 = tf.compat.v1
X = rand(2, 3)


def graph_of(define):
    with tf.Graph().as_default() as graph:
        define(v1.placeholder(tf.float32, [None, 3], "x"))
    return graph.as_graph_def()


def load(graph, **options):
    return graphkiln.compile(graph.SerializeToString(), target="ref", **options)


def names(ports):
    return [port.name for port in ports]


def layers(x):
    hidden = tf.multiply(x, [1.0, 2.0, 3.0], "hidden")
    tf.add(hidden, v1.placeholder(tf.float32, [3], "bias"), "sum")
    tf.split(tf.negative(hidden), 3, axis=1, name="parts")
    tf.constant(1.0, name="leftover")


TYPES = [
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float16",
    "float32",
    "float64",
]


@pytest.mark.parametrize("dtype", TYPES)
def test_constants_in_every_encoding(dtype):
    values = rand(5, dtype=dtype)
    last = values.max() if dtype.startswith(("u", "b")) else values.min()

    def define(_):
        tf.constant(values, name="packed")
        tf.constant(last, name="scalar")
        v1.constant([values[0].item(), last.item()], dtype, [100, 200], name="repeated")
        tf.constant(values[:0], name="empty")
        v1.constant(last, shape=[3], name="zeros")

    graph = graph_of(define)
    tensor = graph.node[-1].attr["value"].tensor
    for field, _ in tensor.ListFields():
        if field.name.endswith("_val"):
            tensor.ClearField(field.name)
    wanted = [tf.make_ndarray(node.attr["value"].tensor) for node in graph.node[1:]]
    assert_same(load(graph, outputs=names(graph.node[1:])).run({}), wanted)


def test_default_outputs_are_what_nothing_uses():
    model = load(graph_of(layers))
    assert names(model.inputs) == ["x", "bias"]
    assert names(model.outputs) == ["sum", "parts"]


def test_cuts():
    graph = graph_of(layers)
    assert names(load(graph, outputs=["hidden:0"]).inputs) == ["x"]
    model = load(graph, inputs=["hidden"], outputs=["parts:2"])
    assert_same(model.run({"hidden": X}), [-X[:, 2:]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": ["hiden"]}, 'no tensor "hiden"; the nearest names are "hidden"'),
        ({"outputs": ["sum:1"]}, 'output 1 of node "sum"'),
        ({"inputs": ["x"]}, 'also need "bias"'),
        ({"inputs": ["x", "x:0"]}, "listed twice"),
        ({"signature": "serve"}, "only a SavedModel"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(graphkiln.Error, match=message):
        load(graph_of(layers), **options)


def test_an_input_with_a_default():
    graph = graph_of(lambda x: x * v1.placeholder_with_default(2.0, [], "scale"))
    assert_same(load(graph).run({"x": X}), [X * 2])
    feed = {"x": X, "scale": np.float32(3)}
    assert_same(load(graph, inputs=list(feed)).run(feed), [X * 3])
    with pytest.raises(graphkiln.Error, match="compiled as a constant"):
        load(graph).run(feed)


def test_unknown_rank(check):
    check(lambda x: x + 1, X, shapes=[None])


def test_an_empty_shape_is_unknown_only_in_old_files():
    graph = graph_of(lambda _: -v1.placeholder(tf.float32, [], "old"))
    assert load(graph).inputs[0].shape == ()
    graph.versions.producer = 21
    assert_same(load(graph).run({"old": X}), [-X])


def test_operators_that_pass_their_input_on(check):
    def function(x):
        with tf.control_dependencies([tf.debugging.Assert(True, [tf.as_string(x)])]):
            x = tf.debugging.check_numerics(tf.stop_gradient(x), "bad")
        x = tf.raw_ops.Snapshot(input=tf.raw_ops.PreventGradient(input=x))
        return tf.identity_n([tf.ensure_shape(x, [2, None]), -x])

    check(function, X)
    check.refuses("EnsureShape", lambda x: tf.ensure_shape(x, [5, None]), X)


def test_functions_are_inlined(check):
    @tf.function(autograph=False)
    def inner(x):
        values, indices = tf.math.top_k(x, 2)
        return indices, values, tf.unstack(x, 3, axis=1)[2]

    outer = tf.function(lambda x: (inner(x), inner(-x), x), autograph=False)
    check(outer, X)


def test_the_order_of_named_outputs_is_tensorflows():
    """Each operator with several outputs must know their names, and so refuse another."""
    from tensorflow.python.framework import op_def_registry

    def compile_use(op, output):
        graph = graph_pb2.GraphDef()
        graph.node.add(name="it", op=op)
        function = graph.library.function.add(ret={"y": f"it:{output}:0"})
        function.signature.output_arg.add(name="y")
        function.node_def.add(name="it", op=op)
        with pytest.raises(graphkiln.Error) as error:
            load(graph, outputs=["it:99"])
        return str(error.value)

    for op in filter(None, map(op_def_registry.get, dir(tf.raw_ops))):
        if len(op.output_arg) > 1 and "unsupported" not in compile_use(
            op.name, op.output_arg[-1].name
        ):
            assert f'{op.name} has no output "other"' in compile_use(op.name, "other")


def test_a_deep_graph_in_any_order():
    graph = graph_of(lambda _: None)
    for i in reversed(range(50_000)):
        graph.node.add(name=f"n{i}", op="Identity", input=[f"n{i - 1}" if i else "x"])
    assert_same(load(graph).run({"x": X}), [X])


def test_unsupported_operators_are_listed_at_once():
    def define(x):
        text = tf.function(lambda y: tf.as_string(y, name="text"), autograph=False)(x)
        tf.strings.length(text, name="length")
        tf.negative(x, "fine")

    graph = graph_of(define)
    with pytest.raises(graphkiln.Error, match=r'AsString \(node "text".*StringLength \(node "len'):
        load(graph)
    assert_same(load(graph, outputs=["fine"]).run({"x": X}), [-X])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [(["y"], '"y" depends on itself'), (["z"], 'node "y": nothing defines "z"'), ([], "missing")],
)
def test_bad_edges(inputs, message):
    graph = graph_of(lambda _: None)
    graph.node.add(name="y", op="Identity", input=inputs)
    with pytest.raises(graphkiln.Error, match=message):
        load(graph, outputs=["y"])


@pytest.mark.parametrize("use_resource", [False, True])
def test_a_graph_that_was_never_frozen(use_resource):
    graph = graph_of(lambda x: x * v1.Variable(2.0, name="w", use_resource=use_resource))
    with pytest.raises(graphkiln.Error, match=r'variable "w".* never frozen'):
        load(graph)


def test_files_of_other_kinds():
    graph = graph_of(layers)
    keras = io.BytesIO()
    with zipfile.ZipFile(keras, "w") as archive:
        archive.writestr("metadata.json", "{}")
    for contents, message in [
        (str(graph).encode(), "text format.*as_text=False"),
        (b"\n# A comment\n" + str(graph).encode(), "text format"),
        (v1.train.export_meta_graph(graph=tf.Graph(), graph_def=graph), r"\.meta file"),
        (keras.getvalue(), r"a Keras file.*model\.export"),
        (b"\x89HDF\r\n\x1a\n", r"Keras model.*model\.export"),
    ]:
        with pytest.raises(graphkiln.Error, match=message):
            graphkiln.compile(
                contents if isinstance(contents, bytes) else contents.SerializeToString()
            )


def test_damage_gives_an_error_or_a_model():
    whole = graph_of(layers).SerializeToString()
    with pytest.raises(graphkiln.Error, match="damaged or cut short"):
        graphkiln.compile(whole[:-1])
    for place in range(len(whole)):
        for byte in (0, 0x7F, 0xFF):
            with contextlib.suppress(graphkiln.Error):
                graphkiln.compile(whole[:place] + bytes([byte]) + whole[place + 1 :], target="ref")
