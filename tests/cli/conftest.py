import subprocess
from pathlib import Path

import numpy as np
import pytest

import graphkiln

PROGRAM = Path(graphkiln.__file__).parent / "bin" / "graphkiln"


class Program:
    """Calls the program on one model, in the current folder."""

    def call(self, command, model, *flags):
        Path("model.onnx").write_bytes(model)
        return self.call_with(command, *flags, "model.onnx")

    def call_with(self, *words):
        return subprocess.run([PROGRAM, *words], capture_output=True, text=True, timeout=120)

    def printed(self, command, model, *flags):
        result = self.call(command, model, *flags)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def outputs(self, model, *flags):
        self.printed("run", model, "-o", "out.npz", *flags)
        with np.load("out.npz") as archive:
            return dict(archive)

    def refusal(self, command, model, *flags):
        result = self.call(command, model, *flags)
        assert result.returncode == 1, result.stdout + result.stderr
        assert result.stderr.count("graphkiln: ") == 1
        return result.stderr.partition("graphkiln: ")[2]


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Program()
