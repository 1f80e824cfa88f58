import numpy as np
import pytest
from numpy import inf, nan

from bench.arrays import relative_error


@pytest.mark.parametrize(
    ("got", "want", "error"),
    [
        ([[1, -8]], [[2, -8]], 1 / 8),
        ([[1000], [1.5]], [[1000], [1]], 0.5),  # Each output has its own scale.
        ([[nan, inf, 3]], [[nan, inf, 4]], 1 / 4),
        ([[0], []], [[0], []], 0),
        ([[True]], [[True]], 0),
        ([[nan, 1]], [[1, 1]], inf),
        ([[1], [1, 1]], [[1], [nan, 1]], inf),
        ([[1]], [[0]], inf),
        ([[1]], [[1, 1]], inf),
        ([[1]], [[1], [1]], inf),
    ],
)
def test_relative_error(got, want, error):
    assert relative_error(list(map(np.array, got)), list(map(np.array, want))) == error
