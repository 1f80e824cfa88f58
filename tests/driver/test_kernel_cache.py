"""The cache as a model meets it. The folder's own rules are tested in tests/runtime."""

import subprocess
import sys

import numpy as np
import pytest

import graphkiln
from tests.small_models import add_relu, dense_layer

WEIGHTS = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)
X = np.float32([[1, -2, 3], [0, 1, 2]])


def check_dense_layer(weights=WEIGHTS, **options):
    [y] = graphkiln.compile(dense_layer(weights), **options).run({"x": X}).values()
    np.testing.assert_array_equal(y, np.maximum(X @ weights, 0))


def test_other_weights_share_the_kernels_but_not_the_results(entries):
    check_dense_layer()
    first = entries()
    check_dense_layer(-WEIGHTS)
    assert first
    assert entries() == first


def test_other_sizes_get_other_kernels(entries):
    for size in 5, 6:
        before = entries()
        a = np.arange(size, dtype=np.float32)
        y = graphkiln.compile(add_relu([size])).run({"a": a, "b": a})["y"]
        np.testing.assert_array_equal(y, 2 * a)
        assert entries().keys() > before.keys()


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:16] + b[:15:-1]])
def test_damaged_entries_are_compiled_again(entries, damage):
    check_dense_layer()
    sound = {path: path.read_bytes() for path in entries()}
    for path, contents in sound.items():
        path.write_bytes(damage(contents))
    check_dense_layer()
    assert {path: path.read_bytes() for path in entries()} == sound


def test_processes_fill_one_cache_at_once_for_a_later_one(entries, tmp_path):
    (tmp_path / "m").write_bytes(dense_layer(WEIGHTS))
    script = "import graphkiln, sys; graphkiln.compile(sys.argv[1])"
    command = [sys.executable, "-c", script, tmp_path / "m"]
    processes = [subprocess.Popen(command) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    theirs = entries()
    check_dense_layer()
    assert theirs
    assert entries() == theirs
