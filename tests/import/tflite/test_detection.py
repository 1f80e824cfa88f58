import numpy as np
import pytest

from ..onnx.cases import rand
from .cases import Oracle, Quantized, assert_close, new_graph, quants

BOXES, CLASSES = 40, 3
RANDOM = np.random.default_rng(0)
ANCHORS = RANDOM.uniform(0.2, 0.6, (BOXES, 4)).astype(np.float32)
SCORES = RANDOM.uniform(0, 1, (1, BOXES, 1 + CLASSES)).astype(np.float32)
OPTIONS = {
    "max_detections": 8,
    "max_classes_per_detection": 1,
    "num_classes": CLASSES,
    "nms_score_threshold": 0.5,
    "nms_iou_threshold": 0.4,
    "y_scale": 10.0,
    "x_scale": 8.0,
    "h_scale": 5.0,
    "w_scale": 4.0,
}


def ssd(boxes, scores, anchors=ANCHORS, **options):
    graph = new_graph()
    operands = graph.input(boxes), graph.input(scores), anchors
    fields = OPTIONS | options | {"gives": [np.float32] * 4}
    return graph.give(graph.op("TFLite_Detection_PostProcess", *operands, **fields))


def check_found(check, graph, rows_each=1):
    """LiteRT leaves the unused rows as they were in its memory. Here they are zeros."""
    *expected, count = Oracle(graph.serialize()).run(graph.feed)
    for rows in expected:
        rows[:, int(count[0]) * rows_each :] = 0
    assert_close(check.compile(graph).run(graph.feed), [*expected, count])
    return count[0]


@pytest.mark.parametrize("regular", [False, True])
@pytest.mark.parametrize("threshold", [0.0, 0.97, float(SCORES[..., 1:].max()), 2.0])
def test_post_processing(check, regular, threshold):
    options = {"use_regular_nms": regular, "detections_per_class": 3}
    graph = ssd(rand(1, BOXES, 4), SCORES, nms_score_threshold=threshold, **options)
    assert (check_found(check, graph) == 0) == (threshold > 1)


def test_several_classes_for_each_box_without_a_background(check):
    check_found(check, ssd(rand(1, BOXES, 6), SCORES[..., 1:], max_classes_per_detection=2), 2)


def test_a_squeeze_of_what_was_found_works_for_one_row_too(check):
    graph = new_graph()
    found = graph.op("WHERE", graph.input(np.array([True, False, True])), gives=np.int64)
    rows = graph.op("SQUEEZE", found, options="Squeeze", gives=np.int64)
    graph.give(graph.op("GATHER", rand(3, 2), rows, options="Gather"))
    feeds = [{"t0": np.arange(3) < count} for count in (0, 1, 3)]
    assert check(graph, *feeds).compile_count == 1


def test_post_processing_of_bytes(check):
    boxes = quants(1, BOXES, 4, dtype=np.uint8, zero_point=128)
    scores = Quantized(RANDOM.permutation(160).astype(np.uint8).reshape(SCORES.shape), 1 / 160)
    check_found(check, ssd(boxes, scores, Quantized((ANCHORS * 255).astype(np.uint8), 1 / 255)))


@pytest.mark.parametrize("sigma", [None, 0, 0.5])
@pytest.mark.parametrize("limit", [0.25, 0.5])
def test_suppression_pads_and_drops_a_box_at_the_limit(check, sigma, limit):
    boxes = np.float32([[0, 0, 2, 2], [0, 0, 2, 1], [0, 0, 1, 1], [5, 5, 6, 6], [1, 1, 3, 3]])
    graph = new_graph()
    operands = [graph.input(boxes), graph.input(np.float32([0.9, 0.8, 0.7, 0.05, 0.6]))]
    operands += [np.int32(5), np.float32(limit), np.float32(0.1)]
    if sigma is None:
        results = graph.op("NON_MAX_SUPPRESSION_V4", *operands, gives=[np.int32] * 2)
    else:
        gives = [np.int32, np.float32, np.int32]
        results = graph.op("NON_MAX_SUPPRESSION_V5", *operands, np.float32(sigma), gives=gives)
    check(graph.give(results))
