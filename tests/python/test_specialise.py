from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphkiln
from tests import small_models as models

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def ones(*shape):
    return np.ones(shape, np.float32)


def test_one_compilation_serves_every_size():
    model = graphkiln.compile(models.add_relu(["rows", "columns"]))
    for shape in [(1, 1), (5, 33), (64, 2)]:
        y = model.run({"a": ones(*shape), "b": ones(*shape)})["y"]
        np.testing.assert_array_equal(y, 2 * ones(*shape), strict=True)
    assert model.compile_count == 1


def test_a_broken_assumption_compiles_once_more():
    model = graphkiln.compile(models.add_relu(["n"], ["m"]))
    for n, m in [(4, 4), (4, 1), (5, 5), (7, 1)]:
        assert model.run({"a": ones(n), "b": ones(m)})["y"].tolist() == [2] * n
    assert model.compile_count == 2


def test_compilation_waits_for_a_value_that_import_needs():
    model = graphkiln.compile(models.sum_over_given_axis())
    assert model.compile_count == 0
    assert model.outputs[0].shape == ("kept",)
    axis = np.int64([0])  # changed in place: a compilation must not keep looking at it
    for axis[0] in [0, 1, 0, 1]:
        np.testing.assert_array_equal(model.run({"x": X, "axis": axis})["y"], X.sum(axis[0]))
    assert model.compile_count == 2


def test_a_failed_specialisation_leaves_the_model_usable():
    model = graphkiln.compile(models.sum_over_given_axis())
    with pytest.raises(graphkiln.Error, match="y_node"):
        model.run({"x": X, "axis": np.int64([5])})
    assert model.run({"x": X, "axis": np.int64([1])})["y"].tolist() == [3, 12]
    assert model.compile_count == 1


def test_keeps_the_16_specialisations_used_last():
    model = graphkiln.compile(models.identity(None), target="ref")
    assert model.inputs[0].shape is None

    def compiles(rank):
        before = model.compile_count
        assert model.run({"x": ones(*[1] * rank)})["y"].ndim == rank
        return model.compile_count > before

    assert all(compiles(rank) for rank in range(16))
    assert not compiles(0)
    assert compiles(16)
    assert not compiles(0)
    assert compiles(1)


def test_threads_share_a_model_and_its_compilations():
    model = graphkiln.compile(models.sum_over_given_axis())

    def run(n):
        return model.run({"x": n * X, "axis": np.int64([n % 2])})["y"]

    with ThreadPoolExecutor(8) as pool:
        for n, y in enumerate(pool.map(run, range(200))):
            np.testing.assert_array_equal(y, (n * X).sum(n % 2))
    assert model.compile_count == 2
