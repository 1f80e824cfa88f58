"""A process that is killed while it writes leaves the old file or the new one."""

import signal
import subprocess
import sys

import numpy as np
import pytest

import graphkiln
from tests.small_models import dense_layer

WEIGHTS = np.float32([[1, 2], [3, 4]])
# The kernel ends the process, with no unwinding, in the write that passes the limit.
WRITER = """import graphkiln, resource, signal, sys
def die_at(size):
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
"""


def run_until_killed(script, folder):
    done = subprocess.run([sys.executable, "-B", "-c", WRITER + script, folder / "m"])
    assert done.returncode == -signal.SIGXFSZ


def result(model):
    return model.run({"x": np.float32([[1, 1]])})["y"].tolist()


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_during_a_save(tmp_path, share):
    graphkiln.compile(dense_layer(WEIGHTS), "ref").save(tmp_path / "m")
    graphkiln.compile(dense_layer(2 * WEIGHTS), "ref").save(tmp_path / "m.new")
    size = int(share * ((tmp_path / "m.new").stat().st_size - 1))
    script = f"new = graphkiln.load(sys.argv[1] + '.new'); die_at({size}); new.save(sys.argv[1])"
    run_until_killed(script, tmp_path)
    assert [draft.stat().st_size for draft in tmp_path.glob(".graphkiln-*")] == [size]
    assert result(graphkiln.load(tmp_path / "m")) == [[4, 6]]


def test_during_a_write_to_the_cache(tmp_path, entries):
    (tmp_path / "m").write_bytes(dense_layer(WEIGHTS))
    run_until_killed("die_at(100); graphkiln.compile(sys.argv[1], threads=1)", tmp_path)
    assert {path.name.partition("-")[0] for path in entries()} == {".graphkiln"}
    assert result(graphkiln.compile(tmp_path / "m", threads=1)) == [[4, 6]]
