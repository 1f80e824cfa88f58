import numpy as np
import pytest

from .cases import Const, ints, one_node, rand

X = rand(2, 3, 5, 6)
GRID = rand(2, 4, 3, 2)


@pytest.mark.parametrize(
    ("mode", "padding", "corners"),
    [
        ("linear", "zeros", 0),
        ("linear", "border", 1),
        ("linear", "reflection", 0),
        ("nearest", "zeros", 1),
        ("nearest", "reflection", 0),
        ("cubic", "zeros", 1),
        ("cubic", "border", 0),
        ("cubic", "reflection", 1),
    ],
)
def test_grid_sample(check, mode, padding, corners):
    check.op("GridSample", X, GRID, mode=mode, padding_mode=padding, align_corners=corners)


def test_grid_sample_forms(check):
    check.op("GridSample", rand(1, 2, 3, 4, 5), rand(1, 2, 3, 2, 3))
    check.op("GridSample", X, GRID, mode="bilinear", domain="com.microsoft")
    check.op("GridSample", X, GRID[:, :0], want=np.zeros((2, 3, 0, 3), np.float32))
    check.refuses("the grid has shape", "GridSample", X, GRID[:1])
    check.refuses("axis 2 is empty", "GridSample", X[:, :, :0], GRID)


def test_grid_sample_far_outside(check):
    x = np.array([[[[np.inf, 1, 2]]]], np.float32)
    grid = np.array([[[[-1e30, 0], [np.inf, 0], [np.nan, 0], [-9, 0]]]], np.float32)
    check.op("GridSample", x, grid, want=np.zeros((1, 1, 1, 4), np.float32))
    want = np.array([[[[2, 2, np.nan, 2]]]], np.float32)
    check.op("GridSample", x[..., 1:], np.abs(grid), padding_mode="border", want=want)


def test_grid_sample_at_every_size(check):
    model, feed = one_node("GridSample", [X, GRID], symbolic=True)
    check.every_size(model, [feed, {"x0": rand(1, 1, 1, 9), "x1": rand(1, 17, 1, 2)}])


def test_affine_grid(check):
    check.op("AffineGrid", rand(2, 2, 3), np.array([2, 1, 4, 5]))
    check.op("AffineGrid", rand(1, 3, 4), ints(1, 1, 2, 3, 4), align_corners=1)
    check.refuses("theta has shape", "AffineGrid", rand(1, 3, 4), ints(1, 1, 2, 3))


BOXES = np.array([[0, 0, 11, 9], [1.3, 2.2, 2, 7.9], [-7, 4, 20, 13], [3, 3, 3, 3]], np.float32)
IMAGES = np.array([1, 0, 1, 0])
BINS = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}


@pytest.mark.parametrize("how", [{}, {"sampling_ratio": 2}, {"mode": "max"}, {"opset": 10}])
def test_roi_align(check, how):
    check.op("RoiAlign", X, BOXES, IMAGES, **BINS, **how)


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_regions_of_very_different_sizes(check, mode):
    x = rand(2, 11, 40, 50)
    large = [[0, 0, 99, 79], [2, 30, 95, 33], [40, -9, 44, 90]]
    boxes = np.float32([*BOXES, *large, *BOXES + 20, *BOXES + 31])
    images = np.arange(len(boxes)) % 2
    check.op("RoiAlign", x, boxes, images, mode=mode, **BINS)
    regions = np.column_stack([images, boxes]).astype(np.float32)
    check.op("MaxRoiPool", x, regions, pooled_shape=[2, 3], spatial_scale=0.5)


def test_roi_align_forms(check):
    check.op("RoiAlign", X, BOXES[:0], IMAGES[:0], want=np.zeros((0, 3, 2, 3), "f"), **BINS)
    check.refuses("a region is too large", "RoiAlign", X, BOXES * 1e20, IMAGES)
    check.refuses("out of range", "RoiAlign", X, BOXES, Const(IMAGES * 2))


def test_max_roi_pool(check):
    regions = np.column_stack([IMAGES, BOXES]).astype(np.float32)
    check.op("MaxRoiPool", X, regions, pooled_shape=[2, 3], spatial_scale=0.5)
