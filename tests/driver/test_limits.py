"""What docs/limits.md promises. PoCL stands in for a GPU."""

import pickle
import signal
import time

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import graphkiln
from tests import small_models as models
from tests.small_models import node, tensor

MIB = 1 << 20
SLOW_OPENCL = pytest.param("opencl", marks=pytest.mark.slow)  # PoCL takes a second for each model.
ENDLESS = {"n": np.array(-1)}


@pytest.fixture(params=["cpu", "ref", SLOW_OPENCL])
def target(request):
    return request.param


def check_counts(model):
    assert model.run({"n": np.array(3)}, timeout=60)["y"] == 3


@pytest.mark.parametrize("target", ["cpu", "ref", "opencl"])
def test_a_timeout_stops_an_endless_loop(target):
    model = graphkiln.compile(models.count_to_n(), target)
    check_counts(model)
    start = time.monotonic()
    with pytest.raises(graphkiln.Error, match=r"stopped by its timeout of 0\.02 s"):
        model.run(ENDLESS, timeout=0.02)
    assert time.monotonic() - start >= 0.02
    check_counts(model)


def test_ctrl_c_stops_an_endless_loop(target):
    model = graphkiln.compile(models.count_to_n(), target)
    check_counts(model)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
            model.run(ENDLESS, timeout=60)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    check_counts(model)


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), "soon"])
def test_a_bad_timeout(timeout):
    with pytest.raises(graphkiln.Error, match="timeout must be a number of seconds"):
        graphkiln.compile(models.count_to_n(), "ref").run({"n": np.array(1)}, timeout=timeout)


@pytest.mark.parametrize("limit", [0, -1, "2GB", 1 << 70])
def test_a_bad_memory_limit(limit):
    with pytest.raises(graphkiln.Error, match="memory_limit must be"):
        graphkiln.compile(models.identity([1]), memory_limit=limit)


def filled(*more):
    """y = x, repeated to the sizes that a run gives, and then through `more` nodes"""
    return models.model(
        [node("Expand", ["x", "sizes"], "wide" if more else "y"), *more],
        [tensor("x", [1]), tensor("sizes", [2], np.int64)],
        [tensor("y", None)],
    )


def fill(model, rows, columns):
    return model.run({"x": np.float32([2]), "sizes": np.array([rows, columns])})["y"]


def test_a_result_counts_only_until_it_is_returned(target):
    model = graphkiln.compile(filled(), target, memory_limit=MIB)
    held = [fill(model, 100, 1000) for _ in range(5)]
    for _ in range(2):
        with pytest.raises(graphkiln.Error, match=r"for 1200000 bytes.* memory_limit is 1048576"):
            fill(model, 300, 1000)
        np.testing.assert_array_equal(fill(model, 100, 1000), np.full((100, 1000), 2))
        held.clear()  # This must not earn the model more room.


@pytest.mark.parametrize("target", ["cpu", "ref"])
def test_tensors_between_steps_count(target):
    source = filled(
        node("Constant", [], "axis", value_int=0),
        node("CumSum", ["wide", "axis"], "sums"),
        node("ReduceMax", ["sums"], "y", keepdims=0),
    )
    model = graphkiln.compile(source, target, threads=1, memory_limit=MIB)
    for _ in range(5):
        with pytest.raises(graphkiln.Error, match="memory_limit"):
            fill(model, 1000, 1000)
        assert fill(model, 20, 1000) == 40
        assert fill(model, 40, 1000) == 80


@pytest.mark.parametrize("target", ["cpu", "ref"])
def test_sizes_that_no_machine_holds(target):
    model = graphkiln.compile(filled(), target)
    with pytest.raises(graphkiln.Error, match="memory_limit"):
        fill(model, 1 << 20, 1 << 20)
    for rows, columns in [(1 << 20, 1 << 21), (1 << 40, 1 << 40), (1 << 62, 4)]:
        with pytest.raises(graphkiln.Error, match=r"too large|overflows|must be from"):
            fill(model, rows, columns)
    assert fill(model, 1, 2).tolist() == [[2, 2]]


def doubling():
    """Nodes that fold a constant of 4 KiB into `c10`, of 4 MiB."""
    first = node("Constant", [], "c0", value=numpy_helper.from_array(np.ones(1024, np.float32)))
    return [first, *(node("Concat", [f"c{i}"] * 2, f"c{i + 1}", axis=0) for i in range(10))]


def test_folding_is_refused_at_compile_time(target):
    source = models.model(doubling(), [], [tensor("c10", None)])
    with pytest.raises(graphkiln.Error, match=r"^<bytes>: not enough memory .* memory_limit"):
        graphkiln.compile(source, target, memory_limit=MIB)
    assert graphkiln.compile(source, target, memory_limit=32 * MIB).run({})["c10"].sum() == MIB


def test_a_refusal_is_not_compiled_into_a_branch():
    branches = {
        "then_branch": helper.make_graph(doubling(), "large", [], [tensor("c10", None)]),
        "else_branch": helper.make_graph(doubling()[:1], "small", [], [tensor("c0", None)]),
    }
    ports = [tensor("c", [], bool)], [tensor("y", None)]
    with pytest.raises(graphkiln.Error, match="memory_limit"):
        graphkiln.compile(
            models.model([node("If", ["c"], "y", **branches)], *ports), memory_limit=MIB
        )


def test_packed_weights_count():
    source = models.dense_layer(np.ones((512, 512), np.float32))
    with pytest.raises(graphkiln.Error, match="memory_limit"):
        graphkiln.compile(source, memory_limit=MIB)
    model = graphkiln.compile(source, threads=1, memory_limit=3 * MIB)
    assert (model.run({"x": np.ones((1, 512), np.float32)})["y"] == 512).all()


def test_a_small_file_cannot_ask_for_a_huge_sparse_constant():
    values = helper.make_tensor("v", TensorProto.FLOAT, [1], [1])
    indices = helper.make_tensor("i", TensorProto.INT64, [1], [0])
    sparse = helper.make_sparse_tensor(values, indices, [1 << 40])
    source = models.model([node("Constant", [], "y", sparse_value=sparse)], [], [tensor("y", None)])
    with pytest.raises(graphkiln.Error, match="memory_limit"):
        graphkiln.compile(source)


def test_the_memory_limit_is_saved_and_can_be_replaced(tmp_path):
    model = graphkiln.compile(filled(), "ref", memory_limit=MIB)
    with pytest.raises(graphkiln.Error, match="memory_limit is 1048576"):
        fill(pickle.loads(pickle.dumps(model)), 1000, 1000)
    model.save(tmp_path / "m.kiln")
    assert fill(graphkiln.load(tmp_path / "m.kiln", memory_limit=16 * MIB), 1000, 1000).all()


def test_rank():
    def with_rank(rank):
        nodes = [
            node("Reshape", ["x", "sizes"], "deep"),
            node("ReduceSum", ["deep"], "y", keepdims=0),
        ]
        ports = [tensor("x", [1])], [tensor("y", [])]
        return models.model(nodes, *ports, sizes=np.ones(rank, np.int64))

    assert graphkiln.compile(with_rank(64)).run({"x": np.float32([3])})["y"] == 3
    for source in [with_rank(65), models.identity([1] * 65)]:
        with pytest.raises(graphkiln.Error, match="65 axes, but at most 64"):
            graphkiln.compile(source)


def test_an_index_out_of_range_fails_only_its_run(target):
    ports = [tensor("x", [3]), tensor("i", ["n"], np.int64)], [tensor("y", None)]
    model = graphkiln.compile(models.model([node("Gather", ["x", "i"], "y")], *ports), target)
    x = np.float32([5, 6, 7])
    for index in [3, -4, 1 << 32, -(1 << 63)]:
        with pytest.raises(graphkiln.Error, match=r'"y_node".* out of range'):
            model.run({"x": x, "i": np.array([0, index])})
        assert model.run({"x": x, "i": np.array([2, -3])})["y"].tolist() == [7, 5]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("way", ["cpu", "ref", SLOW_OPENCL, "folded"])
@pytest.mark.parametrize(("op", "attributes"), [("Div", {}), ("Mod", {}), ("Mod", {"fmod": 1})])
def test_integer_division_never_traps(op, attributes, way, dtype):
    nodes, outputs = [node(op, ["a", "b"], "y", **attributes)], [tensor("y", None, dtype)]

    def divide(a, b):
        operands = {"a": np.array(a, dtype), "b": np.array(b, dtype)}
        if way == "folded":
            return graphkiln.compile(models.model(nodes, [], outputs, **operands)).run({})["y"]
        inputs = [tensor(name, [2], dtype) for name in operands]
        return graphkiln.compile(models.model(nodes, inputs, outputs), way).run(operands)["y"]

    lowest = np.iinfo(dtype).min
    assert divide([lowest, 7], [-1, 2]).tolist() == ([lowest, 3] if op == "Div" else [0, 1])
    with pytest.raises(graphkiln.Error, match=r'"y_node".* division by zero'):
        divide([7, 7], [2, 0])
