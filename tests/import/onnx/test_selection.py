"""Operators that choose by value, and the sizes that they hand on."""

import numpy as np
import pytest

from .cases import Const, floats, ints, parse, rand, scalar

TIES = rand(3, 200, 4).round()


def boxes(images, count):
    """Crowded, with corners in any order."""
    return (rand(images, count, 4) + np.tile(rand(images, count, 2) * 3, 2)).round(1)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("k", [0, 1, 7, 200])
def test_top_k(check, k, largest):
    check.op("TopK", TIES, np.array([k]), axis=1, largest=largest, outputs=2)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("k", [3, 64, 65, 300])
def test_top_k_of_a_long_line_with_ties_and_nan(check, k, largest):
    x = rand(2, 1500).round(1)
    x[0, 700:800:9] = x[1, :400] = np.nan
    keys = np.nan_to_num(x, nan=np.inf)
    order = np.argsort(-keys if largest else keys, kind="stable")[:, :k]
    want = [np.take_along_axis(x, order, 1), order]
    check.op("TopK", x, ints(k), largest=largest, outputs=2, want=want)


def test_top_k_edges(check):
    check.op("TopK", TIES, k=2, opset=1, outputs=2)
    rising = np.arange(500, dtype=np.float16)
    check.op("TopK", rising, ints(2), outputs=2, want=[rising[[499, 498]], np.array([499, 498])])
    check.refuses("k is 5, but axis 2 has only 4", "TopK", TIES, np.array([5]), outputs=2)
    check.refuses("negative", "TopK", TIES, np.array([-1]), outputs=2)


def test_non_zero(check):
    for x in [TIES, TIES * 0, rand(2, 0), np.array([np.nan, -0.0], np.float32)]:
        check.op("NonZero", x, want=np.array(np.nonzero(x)))
    check.op("NonZero", Const(TIES))
    check.op("NonZero", np.array(True), want=np.zeros((0, 1), np.int64))


def test_compress(check):
    check.op("Compress", TIES, np.array([False, True, True]), axis=-1)
    check.op("Compress", TIES, Const(rand(50, dtype=bool)))
    check.op("Compress", TIES, np.zeros(3, bool), axis=0)


@pytest.mark.parametrize("sort", [0, 1])
def test_unique(check, sort):
    check.op("Unique", TIES, sorted=sort, outputs=4)
    check.op("Unique", np.sign(TIES[:2, :, :1]) + 0, axis=1, sorted=sort, outputs=4)
    check.op("Unique", rand(1), sorted=sort, outputs=4)
    check.op("Unique", rand(0), sorted=sort, outputs=4, want=[rand(0), *np.zeros((3, 0), np.int64)])


@pytest.mark.parametrize("centres", [0, 1])
@pytest.mark.parametrize("limits", [(3, 0.0), (40, 0.02, -1), (2**63 - 1, 0.3, 0.5), (0, 0.5)])
def test_non_max_suppression(check, centres, limits):
    most, *thresholds = limits
    operands = [boxes(2, 300), rand(2, 3, 300).round(1), ints(most), *map(floats, thresholds)]
    check.op("NonMaxSuppression", *operands, center_point_box=centres)


def test_non_max_suppression_edges(check):
    op, scores = "NonMaxSuppression", rand(1, 2, 5)
    check.op(op, boxes(1, 5), scores, opset=10)
    check.op(op, boxes(1, 0), rand(1, 2, 0), ints(3), want=np.zeros((0, 3), np.int64))
    check.refuses("boxes has shape", op, boxes(1, 6), scores, ints(3))
    check.refuses("from 0 to 1", op, boxes(1, 5), scores, ints(3), scalar(1.5))


DETECTOR_TAIL = """
(float[1, n, 4] boxes, float[1, 3, n] scores, float[1] bar)
    => (float[a, 7] rows, float[b, 4] best, float[c, d] gaps, int64[e] labels, int64[f] order)
<int64[1] most = {20}, float[1] overlap = {0.4}, int64 zero = {0}, int64 one = {1},
 int64[1] first = {0}, int64[1] second = {1}, int64[1] third = {2}, int64[1] five = {5},
 int64[2] box_columns = {0, 2}, int64[2] column = {-1, 1}, float[1, 1] mark = {7}>
{
    kept = NonMaxSuppression(boxes, scores, most, overlap, bar)
    box_at = Gather <axis = 1> (kept, box_columns)
    box = GatherND(boxes, box_at)
    score = GatherND(scores, kept)
    score_column = Reshape(score, column)
    label = Slice(kept, second, third, second)
    label_column = Cast <to = 1> (label)
    column_shape = Shape(label)
    marks = Expand(mark, column_shape)
    rows = Concat <axis = 1> (box, score_column, label_column, marks)

    count = Shape(score)
    k = Min(count, five)
    top, top_at = TopK(score, k)
    best = Gather(box, top_at)
    gaps = Sub(score_column, top)
    labels = Unique(label)

    size = Size(score)
    numbers = Range(zero, size, one)
    is_high = Greater(score, overlap)
    high = Compress(numbers, is_high)
    order = Slice(high, first, five)
}
"""


def test_a_detector_keeps_several_rows_one_or_none(check):
    feeds = [
        {"boxes": boxes(1, n), "scores": rand(1, 3, n), "bar": np.array([bar], np.float32)}
        for n, bar in [(50, 0), (50, 9), (7, np.sort(rand(1, 3, 7), None)[-2]), (90, -1)]
    ]
    check.every_size(parse(DETECTOR_TAIL), feeds)


def test_sizes_from_two_searches_meet_in_a_broadcast(check):
    model = parse("""(float[n] x, float[n] y) => (float[a, b] z) {
        i = NonZero(x)
        j = NonZero(y)
        sum = Add(i, j)
        z = Cast <to = 1> (sum)
    }""")
    pairs = [([1, 0, 1], [0, 1, 1]), ([0, 1], [1, 1]), ([0, 0], [0, 1]), ([0], [0])]
    check.every_size(model, [{"x": np.float32(x), "y": np.float32(y)} for x, y in pairs])
