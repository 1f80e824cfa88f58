import numpy as np
import pytest

from .cases import ints, rand


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_depth_and_space(check, mode):
    deep = rand(2, 12, 3, 4)
    if mode == "DCR":
        shallow = deep.reshape(2, 2, 2, 3, 3, 4).transpose(0, 3, 4, 1, 5, 2).reshape(2, 3, 6, 8)
    else:
        shallow = deep.reshape(2, 3, 2, 2, 3, 4).transpose(0, 1, 4, 2, 5, 3).reshape(2, 3, 6, 8)
    how = {"blocksize": 2, "mode": mode, "opset": 28}
    check.op("DepthToSpace", deep, want=shallow, **how)
    check.op("SpaceToDepth", shallow, want=deep, **how)
    check.op("DepthToSpace", deep[:, :0], want=shallow[:, :0], **how)


def test_block_errors(check):
    check.refuses("6 channels cannot fill", "DepthToSpace", rand(1, 6, 2, 2), blocksize=2)
    check.refuses("axis 3 has size 3", "SpaceToDepth", rand(1, 1, 2, 3), blocksize=2)
    check.refuses("blocksize is 0", "SpaceToDepth", rand(1, 1, 2, 3), blocksize=0)


def test_center_crop_pad(check):
    check.op("CenterCropPad", rand(7, 2, 3), np.array([6, 4]), axes=[-1, 0])
    check.refuses("1 sizes for 2 axes", "CenterCropPad", rand(7, 2), ints(3))


def test_col2im(check):
    window = {"strides": [2, 3], "dilations": [1, 2], "pads": [1, 0, 1, 1]}
    check.op("Col2Im", rand(2, 12, 9), np.array([5, 8]), ints(3, 2), **window)
    check.op("Col2Im", rand(1, 4, 12), ints(3, 3, 3), ints(2, 1, 2))
    check.refuses(r"must have \[1, 4, 4\]", "Col2Im", rand(1, 4, 5), ints(3, 3), ints(2, 2))


@pytest.mark.parametrize("taps", [1, 3, 17])
def test_col2im_with_a_stride_of_one(check, taps):
    windows = 4 * (40 + 3 - 2 * (taps - 1))
    x = rand(2, 2 * 2 * taps, windows)
    x[0, 0, 0], x[1, -1, -1] = np.nan, np.inf
    check.op("Col2Im", x, np.array([4, 40]), ints(2, taps), dilations=[1, 2], pads=[1, 3, 0, 0])
    check.op("Col2Im", rand(1, 2 * taps, 21 - taps), ints(20), ints(taps))
