"""Loading and comparing tensors."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

TOLERANCE = 1e-3


def load_arrays(path: Path) -> dict[str, Array]:
    with np.load(path) as archive:
        return dict(archive)


def relative_error(got: Sequence[Array], want: Sequence[Array]) -> float:
    """The worst difference in any output, as a share of that output's largest magnitude."""
    if [array.shape for array in got] != [array.shape for array in want]:
        return math.inf
    return max(map(_tensor_error, got, want), default=0.0)


def _tensor_error(got: Array, want: Array) -> float:
    got, want = got.astype(np.float64), want.astype(np.float64)
    differs = (got != want) & ~(np.isnan(got) & np.isnan(want))
    if not differs.any():
        return 0.0
    worst = float(np.abs(got[differs] - want[differs]).max())
    scale = float(np.abs(want[np.isfinite(want)]).max(initial=0))
    return worst / scale if scale and math.isfinite(worst) else math.inf
