"""Operators that ONNX has dropped, against ONNX Runtime."""

import numpy as np
import pytest

from .cases import ints, rand


@pytest.mark.parametrize("opset", [7, 9])
def test_pointwise(check, opset):
    x = rand(2, 3, 4, 5) * 3
    check.op("ImageScaler", x, scale=0.5, bias=[1.0, -2.0, 3.0], opset=opset)
    check.op("Affine", x, alpha=2.0, beta=-1.0, opset=opset)
    check.op("Scale", x, scale=1.5, opset=opset)
    check.op("ScaledTanh", x, alpha=2.0, beta=0.5, opset=opset)
    check.op("ParametricSoftplus", x, alpha=2.0, beta=0.5, opset=opset)


def test_defaults(check):
    x = rand(1, 2, 3, 3)
    check.op("ImageScaler", x, scale=2.0, want=x * 2, opset=8)
    for op in ("Affine", "Scale", "MemcpyFromHost", "MemcpyToHost"):
        check.op(op, x, want=x, opset=8)


def test_crop_and_dynamic_slice(check):
    x = rand(2, 3, 9, 12)
    check.op("Crop", x, border=[1, 2, 3, 4], opset=8)
    check.op("Crop", x, border=[1, 2, 0, 0], scale=[3, 5], opset=8)
    check.op("DynamicSlice", x, np.array([1, -4]), np.array([5, 99]), ints(3, 2), opset=9)


def test_refusals(check):
    x = rand(1, 3, 4, 4)
    check.refuses("2 biases for 3 channels", "ImageScaler", x, bias=[1.0, 2.0], opset=8)
    check.refuses("must be 4 sizes", "Crop", x, border=[1, -1, 0, 0], opset=8)
    check.refuses("a slice", "Crop", x, border=[3, 0, 3, 0], opset=8)
    check.refuses("a slice", "Crop", x, border=[1, 1, 0, 0], scale=[4, 2], opset=8)
