"""From the outputs of each of Frigate's model types to the rows that Frigate reads."""

import contextlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from graphkiln._boxes import STRIDES, Floats, corners, decode_yolox, grid_cells, suppress

REPLY_SHAPE = (20, 6)
MIN_SCORE = 0.4
MAX_OVERLAP = 0.4
ANY_OVERLAP = 2  # For a model that has done its own suppression.
# For each stride, the widths and heights that Frigate assumes of YOLOv3, v4 and v7.
ANCHORS = np.array(
    [
        [[12, 16], [19, 36], [40, 28]],
        [[36, 75], [76, 55], [72, 146]],
        [[142, 110], [192, 243], [459, 401]],
    ],
    np.float32,
)


class Candidates(NamedTuple):
    boxes: Floats  # In pixels.
    scores: Floats
    classes: Floats
    max_overlap: float = MAX_OVERLAP


def _by_best_class(boxes: Floats, class_scores: Floats) -> Candidates:
    scores = class_scores.max(1)
    strong = scores > MIN_SCORE
    classes = class_scores[strong].argmax(1).astype(np.float32)
    return Candidates(boxes[strong], scores[strong], classes)


def _shapes(outputs: Sequence[Floats]) -> str:
    return ", ".join(str(list(output.shape)) for output in outputs)


def _mismatch(outputs: Sequence[Floats], wanted: str) -> ValueError:
    return ValueError(f"the model gives {_shapes(outputs)}, but this model_type gives {wanted}")


def _yologeneric(outputs: Sequence[Floats], height: int, width: int) -> Candidates:
    match [output.shape for output in outputs]:
        case [(1, first, second)] if max(first, second) > 4:
            # Boxes outnumber classes, unless the grids or a lack of room for a class say otherwise.
            cells = len(grid_cells(height, width))
            boxes_first = (first <= 4, first == cells, first) > (
                second <= 4,
                second == cells,
                second,
            )
            rows = outputs[0][0] if boxes_first else outputs[0][0].T
            return _by_best_class(corners(rows[:, :2], rows[:, 2:4]), rows[:, 4:])
        case [(1, channels, _, _), (1, _, _, _), (1, _, _, _)] if (
            channels > 15 and channels % 3 == 0
        ):
            finest_first = sorted(outputs, key=np.size, reverse=True)
            wanted = [(1, channels, -(-height // each), -(-width // each)) for each in STRIDES]
            if [grid.shape for grid in finest_first] == wanted:
                rows = np.vstack(list(map(_anchored_rows, finest_first, STRIDES, ANCHORS)))
                return _by_best_class(corners(rows[:, :2], rows[:, 2:4]), rows[:, 4:])
    raise _mismatch(
        outputs,
        "[1, 4 + classes, boxes], its transpose, "
        "or [1, 3 x (5 + classes), rows, columns] for each of the strides 8, 16 and 32",
    )


def _anchored_rows(grid: Floats, stride: int, anchors: Floats) -> Floats:
    """The centre, size and class scores of each of a grid's boxes that may be strong enough."""
    values = grid.reshape(len(anchors), -1, *grid.shape[2:])
    anchor, y, x = np.nonzero(values[:, 4] > MIN_SCORE)
    rows = values[anchor, :, y, x]
    centres = (2 * rows[:, :2] - 0.5 + np.column_stack([x, y])) * stride
    sizes = (2 * rows[:, 2:4]) ** 2 * anchors[anchor]
    return np.hstack([centres, sizes, rows[:, 4:5] * rows[:, 5:]], dtype=np.float32)


def _ssd(outputs: Sequence[Floats], height: int, width: int) -> Candidates:
    match [output.shape for output in outputs]:
        case [(1, _), (1, _, 4), (1,), (1, _)]:  # As TensorFlow 2's converter orders them.
            return _ssd([outputs[index] for index in (1, 3, 0, 2)], height, width)
        case [(1, rows, 4), *rest, (1,) | ()] if rest == [(1, rows)] * 2:
            (boxes,), (classes,), (scores,), count = outputs
            used = np.arange(rows) < count
            pixels = boxes[used][:, [1, 0, 3, 2]] * np.array([width, height] * 2, np.float32)
            return Candidates(pixels, scores[used], classes[used], ANY_OVERLAP)
    raise _mismatch(outputs, "[1, boxes, 4], [1, boxes], [1, boxes], [1]")


def _yolox(outputs: Sequence[Floats], height: int, width: int) -> Candidates:
    match [output.shape for output in outputs]:
        case [(1, _, _)]:
            return _by_best_class(*decode_yolox(outputs[0][0], height, width))
    raise _mismatch(outputs, "[1, boxes, 5 + classes]")


def _yolonas(outputs: Sequence[Floats], height: int, width: int) -> Candidates:
    match [output.shape for output in outputs]:
        case [(_, 7)]:
            rows = outputs[0][np.logical_and.accumulate(outputs[0][:, 6] >= 0)]
            return Candidates(rows[:, 1:5], rows[:, 5], rows[:, 6], ANY_OVERLAP)
    raise _mismatch(outputs, "[rows, 7]")


def _rfdetr(outputs: Sequence[Floats], height: int, width: int) -> Candidates:
    match [output.shape for output in outputs]:
        case [(1, queries, 4), (1, rows, classes)] if rows == queries and classes > 1:
            (boxes,), (logits,) = outputs
            powers = np.exp(logits - logits.max(1, keepdims=True))
            scores = powers[:, 1:] / powers.sum(1, keepdims=True)
            pixels = boxes * np.array([width, height] * 2, np.float32)
            return _by_best_class(corners(pixels[:, :2], pixels[:, 2:]), scores)
    raise _mismatch(outputs, "[1, queries, 4], [1, queries, 1 + classes]")


def _dfine(outputs: Sequence[Floats], height: int, width: int) -> Candidates:
    match [output.shape for output in outputs]:
        case [(1, queries), *rest] if rest == [(1, queries, 4), (1, queries)]:
            (classes,), (boxes,), (scores,) = outputs
            return Candidates(boxes, scores, classes)
    raise _mismatch(outputs, "[1, queries], [1, queries, 4], [1, queries]")


DECODERS: dict[str, Callable[[Sequence[Floats], int, int], Candidates]] = {
    "ssd": _ssd,
    "yologeneric": _yologeneric,
    "yolox": _yolox,
    "yolonas": _yolonas,
    "rfdetr": _rfdetr,
    "dfine": _dfine,
}


def decode(model_type: str, outputs: Sequence[Floats], height: int, width: int) -> Floats:
    """Rows of class, score, ymin, xmin, ymax and xmax, best first. The unused ones are zero."""
    with np.errstate(all="ignore"):  # A box or score that is not a number is dropped.
        boxes, scores, classes, max_overlap = DECODERS[model_type](outputs, height, width)
        kept = suppress(boxes, scores, MIN_SCORE, max_overlap, most=REPLY_SHAPE[0])
    shares = (boxes[kept][:, [1, 0, 3, 2]] / [height, width, height, width]).clip(0, 1)
    rows = np.zeros(REPLY_SHAPE, np.float32)
    rows[: len(kept)] = np.column_stack([classes[kept], scores[kept], shares])
    return rows


def check_decodable(outputs: Sequence[Floats], height: int, width: int) -> None:
    """An upload names no model type, so any will do."""
    for model_type in DECODERS:
        with contextlib.suppress(ValueError):
            decode(model_type, outputs, height, width)
            return
    raise ValueError(
        f"the model gives {_shapes(outputs)}, which fits no model_type ({', '.join(DECODERS)})"
    )
