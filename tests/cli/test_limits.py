import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests import small_models as models
from tests.cli.conftest import PROGRAM


@pytest.fixture
def endless(program):
    np.save("n.npy", np.array(-1))
    return models.count_to_n()


@pytest.mark.parametrize("words", [["run"], ["verify"], ["perf", "--exhaustive-tune"]])
def test_timeout(program, endless, words):
    command, *flags = words
    refusal = program.refusal(command, endless, *flags, "-i", "n.npy", "--timeout", "0.02")
    assert "stopped by its timeout of 0.02 s" in refusal


def test_ctrl_c(endless):
    Path("model.onnx").write_bytes(endless)
    with subprocess.Popen(
        [PROGRAM, "run", "model.onnx", "-i", "n.npy", "--timeout", "60"],
        # A shell makes its background jobs ignore the signal.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.3)
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT


def test_memory_limit(program):
    model = models.add_relu([1000, 1000])
    assert "memory_limit is 1048576" in program.refusal("run", model, "--memory-limit", "1MiB")
    program.printed("compile", model, "--memory-limit", "1GB", "-o", "m.kiln")
    loaded = program.call_with("run", "m.kiln", "--memory-limit", "2000000")
    assert "memory_limit is 2000000" in loaded.stderr
