import numpy as np
import pytest

from graphkiln.frigate._decoders import DECODERS, decode

HEIGHT, WIDTH = 64, 128
CELLS = 8 * 16 + 4 * 8 + 2 * 4

# Left, top, right, bottom, score and class.
SCENE = np.float32(
    [
        [16, 8, 48, 40, 0.6, 0],
        [64, 16, 96, 48, 0.9, 2],
        [68, 16, 100, 48, 0.8, 1],  # Hidden by the one before, though of another class.
        [0, 48, 16, 64, 0.39, 1],  # Too weak.
        [112, 48, 144, 80, 0.5, 1],  # Reaches out of the picture.
    ]
)
BOXES, SCORES, CLASSES = SCENE[:, :4], SCENE[:, 4], SCENE[:, 5].astype(int)
CENTRES, SIZES = (BOXES[:, :2] + BOXES[:, 2:]) / 2, BOXES[:, 2:] - BOXES[:, :2]
CLASS_SCORES = np.eye(3)[CLASSES] * SCORES[:, None]
FOUND = [
    [2, 0.9, 0.25, 0.5, 0.75, 0.75],
    [0, 0.6, 0.125, 0.125, 0.625, 0.375],
    [1, 0.5, 0.75, 0.875, 1, 1],
]


def check(model_type, outputs, found=FOUND):
    rows = decode(model_type, [np.float32(output) for output in outputs], HEIGHT, WIDTH)
    assert (rows.shape, rows.dtype) == ((20, 6), np.float32)
    np.testing.assert_allclose(rows[: len(found)], np.reshape(found, (-1, 6)), atol=1e-6)
    assert not rows[len(found) :].any()


@pytest.mark.parametrize(("count", "classes"), [(50, 3), (CELLS, 3), (CELLS, 600)])
@pytest.mark.parametrize("transposed", [False, True])
def test_yologeneric(count, classes, transposed):
    rows = np.zeros((count, 4 + classes))
    rows[:5, :7] = np.hstack([CENTRES, SIZES, CLASS_SCORES])
    check("yologeneric", [[rows.T if transposed else rows]])


@pytest.mark.parametrize("order", [1, -1])
def test_yolo_with_three_outputs(order):
    grids = {stride: np.zeros((3, 8, HEIGHT // stride, WIDTH // stride)) for stride in (8, 16, 32)}
    # Each box is seen from a cell's column and row, at a stride, by an anchor of some size.
    cells = [
        (3, 2, 8, 2, [40, 28]),
        (5, 1, 16, 0, [36, 75]),
        (2, 1, 32, 1, [192, 243]),
        (0, 6, 8, 0, [12, 16]),
        (7, 3, 16, 1, [76, 55]),
    ]
    for box, (x, y, stride, anchor, size) in enumerate(cells):
        place = [*(CENTRES[box] / stride - [x, y] + 0.5) / 2, *np.sqrt(SIZES[box] / size) / 2]
        grids[stride][anchor, :, y, x] = [*place, 0.95, *(CLASS_SCORES[box] / 0.95)]
    check("yologeneric", [grid.reshape(1, 24, *grid.shape[2:]) for grid in grids.values()][::order])


def test_yolo_with_grids_of_other_strides_is_refused():
    grids = [np.zeros((1, 24, HEIGHT // stride, WIDTH // stride)) for stride in (4, 8, 16)]
    with pytest.raises(ValueError, match="strides 8, 16 and 32"):
        check("yologeneric", grids)


@pytest.mark.parametrize("count", [5, 2])
def test_ssd_keeps_overlaps_and_ends_at_its_count(count):
    best = np.argsort(-SCORES)
    boxes = BOXES[best][:, [1, 0, 3, 2]] / [HEIGHT, WIDTH, HEIGHT, WIDTH]
    found = [FOUND[0], [1, 0.8, 0.25, 68 / 128, 0.75, 100 / 128], *FOUND[1:]]
    check("ssd", [[boxes], [CLASSES[best]], [SCORES[best]], [count]], found[:count])
    check("ssd", [[SCORES[best]], [boxes], [count], [CLASSES[best]]], found[:count])


def test_yolox():
    rows = np.zeros((CELLS, 8))
    # Each box is seen from a cell: its row in the output, its column and row, and its stride.
    cells = [
        (35, 3, 2, 8),
        (128 + 13, 5, 1, 16),
        (160 + 6, 2, 1, 32),
        (0, 0, 0, 8),
        (167, 3, 1, 32),
    ]
    for box, (index, x, y, stride) in enumerate(cells):
        place = [*(CENTRES[box] / stride - [x, y]), *np.log(SIZES[box] / stride)]
        rows[index] = [*place, 0.95, *(CLASS_SCORES[box] / 0.95)]
    check("yolox", [[rows]])


def test_yolonas_keeps_overlaps_and_ends_at_a_negative_class():
    rows = np.vstack([SCENE, [0, 0, 9, 9, 1, -1], [0, 0, 9, 9, 1, 0]])
    overlapping = [1, 0.8, 0.25, 68 / 128, 0.75, 100 / 128]
    check("yolonas", [np.insert(rows, 0, 0, axis=1)], [FOUND[0], overlapping, *FOUND[1:]])
    check("yolonas", [np.zeros((0, 7))], [])


def test_rfdetr_counts_classes_from_the_one_after_the_background():
    chances = np.column_stack([1 - SCORES, CLASS_SCORES + 1e-12])
    boxes = np.hstack([CENTRES, SIZES]) / [WIDTH, HEIGHT, WIDTH, HEIGHT]
    check("rfdetr", [[boxes], [np.log(chances) + 3]])


def test_dfine():
    check("dfine", [[CLASSES], [BOXES], [SCORES]])


@pytest.mark.parametrize(("shift", "count"), [(13, 1), (14, 2)])
def test_boxes_may_overlap_by_two_fifths(shift, count):
    # They share 19 of 45 columns, or 18 of 46.
    boxes = [[0, 0, 32, 32], [shift, 0, 32 + shift, 32]]
    found = [[0, 0.9, 0, 0, 0.5, 0.25], [0, 0.8, 0, 14 / 128, 0.5, 46 / 128]]
    check("dfine", [[[0, 0]], [boxes], [[0.9, 0.8]]], found[:count])


def test_only_the_best_twenty_are_kept():
    boxes = [[4 * i, 0, 4 * i + 4, 64] for i in range(32)]
    found = [[i, 0.5 + i / 64, 0, i / 32, 1, (i + 1) / 32] for i in range(31, 11, -1)]
    check("dfine", [[range(32)], [boxes], [0.5 + np.arange(32) / 64]], found)


def test_what_is_not_a_number_is_dropped_and_hides_nothing():
    boxes = [[np.nan, 0, 9, 9], [0, 0, np.inf, 9], [0, 0, 9, 9], *BOXES]
    check("dfine", [[[0, 0, 0, *CLASSES]], [boxes], [[1, 1, np.nan, *SCORES]]])


@pytest.mark.parametrize("model_type", DECODERS)
def test_another_kind_of_output_is_named(model_type):
    with pytest.raises(ValueError, match=r"the model gives \[1, 1000\], but"):
        decode(model_type, [np.zeros((1, 1000), np.float32)], HEIGHT, WIDTH)
