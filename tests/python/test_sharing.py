"""One model in several threads and processes."""

import multiprocessing
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphkiln
from tests import small_models as models

# Small integers, whose products are exact; large enough for a run to use the thread pool.
WEIGHTS = np.random.default_rng(0).integers(-3, 4, (256, 256)).astype(np.float32)


@pytest.fixture(scope="module")
def model():
    return graphkiln.compile(models.dense_layer(WEIGHTS), threads=2)


def check(model, rows=64):
    x = np.random.default_rng(rows).integers(-3, 4, (rows, 256)).astype(np.float32)
    # einsum keeps clear of OpenBLAS, which hangs if another thread forks while it multiplies.
    expected, y = np.maximum(np.einsum("ik,kj", x, WEIGHTS), 0), np.empty_like(x)
    model.run({"x": x}, out={"y": y})
    np.testing.assert_array_equal(y, expected)
    np.testing.assert_array_equal(model.run({"x": x})["y"], expected)


def test_threads_run_at_different_sizes(model):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check, [model] * 100, range(100)))


def test_a_run_releases_the_gil(model):
    x, runs, done = np.ones((512, 256), np.float32), [], threading.Event()

    def keep_running():
        while len(runs) < 2000 and not done.is_set():
            runs.append(model.run({"x": x})["y"].shape)

    # With no forced switches, this thread goes on only when the other gives up the GIL.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread = threading.Thread(target=keep_running)
        thread.start()
        done.set()
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert len(runs) < 2000


@pytest.mark.parametrize("compiles", [False, True])
def test_a_child_forked_during_some_work_can_do_the_same(model, compiles):
    done = threading.Event()

    def work():
        check(graphkiln.compile(models.dense_layer(WEIGHTS)) if compiles else model)

    def keep_running():
        while not done.is_set():
            work()

    thread = threading.Thread(target=keep_running)
    thread.start()
    try:
        for _ in range(10):
            child = multiprocessing.get_context("fork").Process(target=work)
            child.start()
            child.join(60)
            child.kill()
            assert child.exitcode == 0
    finally:
        done.set()
        thread.join()


def test_pickling(model):
    pickled = pickle.dumps(model)
    assert b"_model" not in pickled
    copy = pickle.loads(pickled)
    assert (copy.inputs, copy.outputs) == (model.inputs, model.outputs)
    check(copy)


def test_saving_and_loading(model, tmp_path):
    path = tmp_path / "model.kiln"
    model.save(path)
    check(graphkiln.load(path))
    check(graphkiln.load(path.read_bytes(), target="ref", threads=1), rows=2)
    with pytest.raises(graphkiln.Error, match="threads must be a small int or None, not 'two'"):
        graphkiln.load(path, threads="two")
    with pytest.raises(graphkiln.Error, match="has no devices to choose from"):
        graphkiln.load(path, device=0)
    with pytest.raises(graphkiln.Error, match="save takes a path, not int"):
        model.save(1)
