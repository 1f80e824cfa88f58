import numpy as np
import pytest

from .cases import rand, tf

ops = tf.raw_ops
RNG = np.random.default_rng(0)
CORNERS = RNG.random((2, 40, 3, 4), np.float32) * 1.2 - 0.1
SCORES = RNG.random((2, 40, 3), np.float32)


@pytest.mark.parametrize("mode", [{}, {"align_corners": True}, {"half_pixel_centers": True}])
def test_resizing(check, mode):
    def resized(x, size):
        resizers = [ops.ResizeNearestNeighbor, ops.ResizeBilinear, ops.ResizeBicubic]
        return [resize(images=x, size=size, **mode) for resize in resizers]

    sizes = [(7, 6, 21, 4), (14, 3, 1, 11), (1, 26, 5, 22), (5, 5, 5, 5)]
    runs = [[rand(2, h, w, 3), np.int32(size)] for h, w, *size in sizes]
    check.every_size(resized, [[None, None, None, 3], [2]], runs)
    check(lambda x: resized(x, [9, 4]), RNG.integers(0, 256, (1, 6, 7, 2), np.uint8))


@pytest.mark.parametrize("align_corners", [False, True])
def test_resize_area(check, align_corners):
    def resized(x):
        sizes = [[3, 4], [1, 20], [11, 2]]
        return [ops.ResizeArea(images=x, size=size, align_corners=align_corners) for size in sizes]

    check(resized, rand(2, 11, 8, 3))


@pytest.mark.parametrize("method", ["bilinear", "nearest"])
def test_crop_and_resize(check, method):
    def crops(x, boxes, images):
        return [tf.image.crop_and_resize(x, boxes, images, s, method, 7) for s in ([4, 7], [1, 3])]

    boxes = np.float32([*CORNERS[0, :, 0], [0, 0, 1, 1]])
    check(crops, rand(2, 9, 6, 3), boxes, np.arange(41, dtype=np.int32) % 2)
    check.refuses("out of range", crops, rand(2, 9, 6, 3), boxes[:1], np.int32([-1]))


def test_non_max_suppression(check):
    def kept(boxes, scores, sigma):
        given = {"boxes": boxes, "scores": scores, "max_output_size": 30, "iou_threshold": 0.3}
        barred = given | {"score_threshold": 0.1}
        return [
            ops.NonMaxSuppression(**given),
            ops.NonMaxSuppressionV2(**given),
            ops.NonMaxSuppressionV3(**barred),
            ops.NonMaxSuppressionV4(**barred, pad_to_max_output_size=True),
            ops.NonMaxSuppressionV5(**barred, soft_nms_sigma=0.0),
            ops.NonMaxSuppressionV5(**barred, soft_nms_sigma=sigma, pad_to_max_output_size=True),
            ops.NonMaxSuppressionV5(**given, score_threshold=-np.inf, soft_nms_sigma=sigma),
        ]

    runs = [
        [CORNERS[0, :count, 0], SCORES[0, :count, 0] - 0.3, np.float32(sigma)]
        for count, sigma in [(40, 0.5), (9, 0.1), (40, 0), (0, 0.5)]
    ]
    check.every_size(kept, [[None, 4], [None], []], runs[:-1])
    check(kept, *runs[-1])


@pytest.mark.parametrize("sets", [1, 3])
def test_combined_non_max_suppression(check, sets):
    def kept(boxes, scores):
        combined = tf.image.combined_non_max_suppression
        return [
            combined(boxes, scores, 4, 7, 0.3),
            combined(boxes, scores, 4, 20, 0.3, 0.9, pad_per_class=True),
            combined(boxes, scores, 50, 130, 0.5, 0.2, clip_boxes=False),
        ]

    check(kept, CORNERS[:, :, :sets], SCORES)
