"""What a model's plans share. `memory_limit` is the measure, since it counts every copy."""

import numpy as np
import pytest

import graphkiln
from tests import small_models as models
from tests.small_models import node, tensor

MIB = 1 << 20
ROTATION = np.roll(np.eye(1024, dtype=np.float32), 1, axis=1)  # 4 MiB
ROTATION[0, 0] = 1e-20  # Which changes no result, but keeps the weights from fitting 16 bits.
X = np.arange(1, 3 * 1024 + 1, dtype=np.float32).reshape(3, 1024)


def with_rotation(nodes, inputs, outputs):
    return models.model(nodes, inputs, outputs, w=ROTATION)


@pytest.mark.parametrize("transposed", [0, 1])
def test_a_weight_that_is_used_200_times_is_held_once(transposed):
    nodes = [node("Gemm", [f"v{i}", "w"], f"v{i + 1}", transB=transposed) for i in range(200)]
    source = with_rotation(nodes, [tensor("v0", [3, 1024])], [tensor("v200", None)])
    y = graphkiln.compile(source, threads=1, memory_limit=7 * MIB).run({"v0": X})["v200"]
    np.testing.assert_array_equal(y, np.roll(X, -200 if transposed else 200, axis=1))


@pytest.mark.parametrize("target", ["cpu", "ref"])
def test_ten_specialisations_share_their_weights(target):
    source = with_rotation(
        [node("MatMul", ["x", "w"], "y")], [tensor("x", None)], [tensor("y", None)]
    )
    model = graphkiln.compile(source, target, threads=1, memory_limit=7 * MIB)
    for rank in [*range(2, 12), *range(2, 12)]:
        x = X.reshape(*[1] * (rank - 2), 3, 1024)
        np.testing.assert_array_equal(model.run({"x": x})["y"], np.roll(x, 1, axis=-1))
    assert model.compile_count == 10


def test_one_row_takes_the_layout_that_many_rows_have():
    nodes = [node("MatMul", ["many", "w"], "y"), node("MatMul", ["one", "w"], "z")]
    inputs = [tensor("many", [96, 1024]), tensor("one", [1, 1024])]
    source = with_rotation(nodes, inputs, [tensor("y", None), tensor("z", None)])
    model = graphkiln.compile(source, threads=1, memory_limit=7 * MIB)
    z = model.run({"many": np.tile(X, (32, 1)), "one": X[:1]})["z"]
    np.testing.assert_array_equal(z, np.roll(X[:1], 1))


def test_idle_specialisations_make_room():
    """Each axis folds the weights into a constant of its own."""
    nodes = [node("Unsqueeze", ["x", "axis"], "u"), node("Shape", ["u"], "s", end=1)]
    nodes += [node("Cast", ["s"], "factor", to=1), node("Mul", ["w", "factor"], "scaled")]
    nodes += [node("MatMul", ["x", "scaled"], "y")]
    inputs = [tensor("x", [3, 1024]), tensor("axis", [1], np.int64)]
    model = graphkiln.compile(
        with_rotation(nodes, inputs, [tensor("y", None)]),
        threads=1,
        memory_limit=7 * MIB + MIB // 2,
    )
    for axis, factor in (0, 1), (1, 3), (0, 1):
        y = model.run({"x": X, "axis": np.int64([axis])})["y"]
        np.testing.assert_array_equal(y, factor * np.roll(X, 1, axis=1))
    assert model.compile_count == 3


def test_a_later_segment_reads_what_an_earlier_one_left_when_the_arena_moves():
    nodes = [node("Neg", ["x"], "kept"), node("NonZero", ["kept"], "places")]
    nodes += [node("Cast", ["places"], "f", to=1), node("Transpose", ["f"], "column")]
    nodes += [node("MatMul", ["column", "f"], "square"), node("ReduceMax", ["square"], "top")]
    nodes += [node("Add", ["kept", "top"], "y")]
    model = graphkiln.compile(models.model(nodes, [tensor("x", [2000])], [tensor("y", None)]))
    for count in [3, 2000, *[5] * 70, 900]:
        x = np.float32(np.arange(2000) < count)
        np.testing.assert_array_equal(model.run({"x": x})["y"], [(count - 1) ** 2 - x])


def test_a_result_that_is_held_is_not_reused():
    model = graphkiln.compile(models.add_relu([MIB]))
    held = [model.run({"a": (x := np.full(MIB, i, np.float32)), "b": x})["y"] for i in range(3)]
    view = held.pop(0)[-4:]
    for i in range(5):
        model.run({"a": (x := np.full(MIB, 9 + i, np.float32)), "b": x})
    assert [set(y) for y in (view, *held)] == [{0}, {2}, {4}]


def test_the_room_that_a_large_run_left_is_given_up_for_results():
    """The product of `a` needs a large arena, and the negation of `b` a large result."""
    nodes = [node("Transpose", ["a"], "t"), node("MatMul", ["t", "a"], "square")]
    nodes += [node("ReduceMax", ["square"], "y"), node("Neg", ["b"], "z")]
    ports = [tensor("a", [1, "n"]), tensor("b", ["m"])], [tensor("y", None), tensor("z", None)]
    model = graphkiln.compile(models.model(nodes, *ports), threads=1, memory_limit=20 * MIB)
    for n, m in (2048, 2), (2, 4 * MIB), (2048, 2):
        y, z = model.run({"a": np.ones((1, n), np.float32), "b": np.ones(m, np.float32)}).values()
        assert (y.item(), z.sum()) == (1, -m)
