"""The geometry that object detectors share. A box is its left, top, right and bottom."""

import functools

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

STRIDES = (8, 16, 32)


def corners(centres: Floats, sizes: Floats) -> Floats:
    return np.hstack([centres - sizes / 2, centres + sizes / 2], dtype=np.float32)


@functools.lru_cache(maxsize=8)
def grid_cells(height: int, width: int) -> Floats:
    """The column, row and stride of each cell of a YOLO model's three grids."""
    cells = [(x, y, s) for s in STRIDES for y in range(height // s) for x in range(width // s)]
    return np.array(cells, np.float32).reshape(-1, 3)


def decode_yolox(rows: Floats, height: int, width: int) -> tuple[Floats, Floats]:
    """The boxes, in pixels, and the class scores of YOLOX's rows, one for each cell."""
    cells = grid_cells(height, width)
    if rows.ndim != 2 or len(rows) != len(cells) or rows.shape[1] <= 5:
        raise ValueError(
            f"the model gives {list(rows.shape)} for a picture, "
            f"but YOLOX gives [{len(cells)}, 5 + classes] at {width} x {height}"
        )
    strides = cells[:, 2:]
    boxes = corners((rows[:, :2] + cells[:, :2]) * strides, np.exp(rows[:, 2:4]) * strides)
    return boxes, rows[:, 4:5] * rows[:, 5:]


def suppress(
    boxes: Floats, scores: Floats, min_score: float, max_overlap: float, most: int | None = None
) -> list[int]:
    """The boxes to keep, best first: each hides the weaker ones that it largely overlaps."""
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    order = np.flatnonzero((scores > min_score) & np.isfinite(areas))
    order = order[np.argsort(-scores[order], kind="stable")]
    kept: list[int] = []
    while order.size and len(kept) != most:
        best, rest = order[0], order[1:]
        kept.append(int(best))
        low = np.maximum(boxes[best, :2], boxes[rest, :2])
        high = np.minimum(boxes[best, 2:], boxes[rest, 2:])
        shared = (high - low).clip(0).prod(1)
        order = rest[shared <= max_overlap * (areas[best] + areas[rest] - shared)]
    return kept
