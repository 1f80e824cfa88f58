import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def output_of(tmp_path):
    """Runs a command outside the checkout, in a folder that holds examples/shapes.onnx."""
    (tmp_path / "examples").mkdir()
    shutil.copy(ROOT / "examples/shapes.onnx", tmp_path / "examples")
    # These would let the development build stand in for what was installed.
    hidden = {"PYTHONPATH", "LD_LIBRARY_PATH"}
    environment = {name: value for name, value in os.environ.items() if name not in hidden}

    def run(*command, **variables):
        return subprocess.check_output(
            command, cwd=tmp_path, env=environment | variables, text=True
        )

    return run


@pytest.fixture(scope="session")
def check_grey_picture():
    """Checks the probabilities that a program printed for a picture whose pixels are all 0.5."""
    session = onnxruntime.InferenceSession(ROOT / "examples/shapes.onnx")
    (expected,) = session.run(None, {"image": np.full((1, 3, 32, 32), 0.5, np.float32)})

    def check(printed):
        np.testing.assert_allclose([float(p) for p in printed.split()], expected[0], rtol=1e-3)

    return check
