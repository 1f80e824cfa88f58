"""The container: signatures, buffers, sparse weights, and what is refused."""

import pickle

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import graphkiln

from ..onnx.cases import rand
from .cases import assert_close, filled, new_graph

X = rand(2, 4)


def scaled(weights):
    graph = new_graph()
    product = graph.op("MUL", graph.input(X), weights(graph), options="Mul")
    return graph.give(graph.op("NEG", product))


def plain():
    return scaled(lambda graph: graph.constant(rand(4)))


def signature(key, graph, inputs, outputs):
    def entries(tensors):
        return [filled(schema.TensorMapT(), name=k, tensor_index=v) for k, v in tensors.items()]

    fields = {"inputs": entries(inputs), "outputs": entries(outputs)}
    return filled(schema.SignatureDefT(), signature_key=key, subgraph_index=graph.number, **fields)


def test_a_signature_chooses_a_subgraph_and_names_its_ports(check):
    graph = plain()
    other = graph.subgraph()
    a, b = other.input(X), other.input(X)
    other.give(difference := other.op("SUB", a, b, options="Sub"))
    graph.file.signatureDefs = [signature("minus", other, {"z": a, "y": b}, {"d": difference})]
    assert [port.name for port in check(graph).inputs] == ["t0"]
    model = check.compile(graph, signature="minus")
    assert [port.name for port in model.inputs] == ["y", "z"]
    np.testing.assert_array_equal(model.run({"z": 3 * X, "y": X})["d"], 3 * X - X)
    with pytest.raises(graphkiln.Error, match='no signature "plus"; the model has "minus"'):
        check.compile(graph, signature="plus")


def test_cuts_at_any_tensor(check):
    assert_close(check.compile(plain(), outputs=["t2"]).run({"t0": X}), [X * rand(4)])
    model = check.compile(plain(), inputs=["t2"], input_shapes={"t2": ["n", 4]})
    assert_close(model.run({"t2": X}), [-X])
    with pytest.raises(graphkiln.Error, match='no tensor "t9"'):
        check.compile(plain(), outputs=["t9"])


def test_inputs_of_one_name_are_told_apart(check):
    graph = new_graph()
    graph.give(graph.op("SUB", graph.input(X, name="x"), graph.input(X, name="x"), options="Sub"))
    assert_close(check.compile(graph).run({"x": 3 * X, "x#1": X}), [2 * X])


def test_is_saved_and_pickled(check, tmp_path):
    model = check.compile(plain())
    model.save(tmp_path / "model.kiln")
    for again in (graphkiln.load(tmp_path / "model.kiln"), pickle.loads(pickle.dumps(model))):
        assert_close(again.run({"t0": X}), [-X * rand(4)])


@pytest.mark.parametrize("offset", [4096, 2**31 + 4096, 2**32 + 4096])
def test_weights_after_the_flatbuffer(tmp_path, offset):
    graph = plain()
    filled(graph.file.buffers[-1], data=None, offset=offset, size=16)
    path = tmp_path / "model.tflite"
    path.write_bytes(graph.serialize())
    with pytest.raises(graphkiln.Error, match=f"16 bytes from offset {offset}.* cut short"):
        graphkiln.compile(path)
    with path.open("r+b") as file:  # The hole takes no room.
        file.seek(offset)
        file.write(rand(4).tobytes())
    assert_close(graphkiln.compile(path).run({"t0": X}), [-X * rand(4)])


def test_custom_options_after_the_flatbuffer(check):
    graph = new_graph()
    fields = {"window_size": 4, "stride": 2, "magnitude_squared": True}
    graph.give(graph.op("AudioSpectrogram", graph.input(rand(9, 1)), **fields))
    expected = check(graph).run(graph.feed).values()
    (op,) = graph.table.operators
    options = bytes(op.customOptions)
    filled(op, custom_options=None, large_custom_options_offset=4096)
    op.largeCustomOptionsSize = len(options)
    file = graph.serialize().ljust(4096, b"\0") + options
    assert_close(check.compile(file).run(graph.feed), expected)


def level(size, segments=None, indices=None):
    table = filled(schema.DimensionMetadataT(), dense_size=size)
    if segments is None:
        return table
    filled(table, format=1, array_segments_type=1, array_indices_type=3)
    table.arraySegments = filled(schema.Int32VectorT(), values=segments)
    table.arrayIndices = filled(schema.Uint8VectorT(), values=indices)
    return table


def sparse(count, **layout):
    def weights(graph):
        sparsity = filled(schema.SparsityParametersT(), **layout)
        stored = graph.tensor(np.float32, X.shape, rand(count).tobytes(), sparsity=sparsity)
        return graph.op("DENSIFY", stored)

    return scaled(weights)


@pytest.mark.parametrize(
    ("count", "order", "blocked", "levels"),
    [
        (3, [0, 1], [], [level(2), level(4, [0, 2, 3], [0, 3, 1])]),
        (4, [1, 0], [], [level(4, [0, 2], [1, 2]), level(2)]),
        (4, [0, 1, 2], [1], [level(2), level(2, [0, 1, 2], [1, 0]), level(2)]),
        (4, [0, 1, 2, 3], [0, 1], [level(1), level(2, [0, 1], [1]), level(2), level(2)]),
    ],
)
def test_sparse_weights(check, count, order, blocked, levels):
    check(sparse(count, traversal_order=order, block_map=blocked, dim_metadata=levels))


@pytest.mark.parametrize(
    "last",
    [
        level(4, [0, 2, 3], [0, 4, 1]),
        level(4, [0, 2], [0, 3, 1]),
        level(4, [0, 2, 4], [0, 3, 1, 2]),
        level(4, [2, 0, 3], [0, 3, 1]),
    ],
)
def test_a_sparse_layout_that_does_not_fit(check, last):
    with pytest.raises(graphkiln.Error, match='tensor "t1": its sparse layout does not fit'):
        check.compile(sparse(3, traversal_order=[0, 1], dim_metadata=[level(2), last]))


def chain(*names):
    graph = new_graph()
    x = graph.input(X)
    for name in names:
        x = graph.op(name, x)
    return graph.give(x)


def recursive():
    graph = new_graph()
    graph.op("CALL_ONCE", options="CallOnce", init_subgraph_index=0, gives=[])
    return graph.give(graph.input(X))


def mistyped():
    graph = new_graph()
    return graph.give(graph.op("NEG", graph.input(X), gives=np.int32))


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (chain("edgetpu-custom-op"), "compiled for an Edge TPU.*use its CPU twin"),
        (chain("Mine", "NEG", "HASHTABLE_SIZE"), "HASHTABLE_SIZE .*lookup table.*Mine"),
        (recursive(), "subgraph 0 calls itself"),
        (mistyped(), 'tensor "t1" is declared as i32, but is f32'),
        (scaled(lambda g: g.tensor(np.float32, [4], b"abc")), "needs 16 bytes, but it has 3"),
        (scaled(lambda g: 77), "refers to tensor 77"),
        (plain().serialize()[:60], "damaged or cut short"),
    ],
    ids=lambda value: "" if not isinstance(value, str) else value[:20],
)
def test_refusals(check, graph, message):
    with pytest.raises(graphkiln.Error, match=message):
        check.compile(graph)
