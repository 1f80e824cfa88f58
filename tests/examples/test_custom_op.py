import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    "command",
    [
        [sys.executable, ROOT / "examples/custom_op.py"],
        [ROOT / "build/dev/custom_op_c"],
        [ROOT / "build/dev/custom_op_cpp"],
    ],
    ids=["python", "c", "cpp"],
)
def test_prints_the_median_of_each_row_s_swish(command):
    x = np.array([[3, 1, 2], [0, -1, 4]])
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    expected = np.median(x / (1 + np.exp(-2 * x)), 1)
    np.testing.assert_allclose(np.array(printed.split(), float), expected, rtol=1e-5)
