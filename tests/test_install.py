"""`pip install .` gives a package and a program that work away from the source tree."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


@pytest.mark.slow
def test_pip_install(tmp_path):
    # PYTHONPATH would let the development build stand in for the installed package.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def output_of(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    output_of(sys.executable, "-m", "venv", "env")
    programs, examples = tmp_path / "env" / "bin", ROOT / "examples"
    output_of(programs / "pip", "install", ROOT)
    assert "probabilities" in output_of(programs / "graphkiln", "run", examples / "shapes.onnx")

    output_of(programs / "pip", "install", "pillow")
    assert output_of(programs / "python", examples / "classify.py").startswith("star.png: star")
