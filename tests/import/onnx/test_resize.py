import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

from .cases import floats, ints, one_node, rand

X = rand(1, 2, 5, 8)
MODES = ["nearest", "linear", "cubic"]
COORDINATES = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("mode", MODES)
def test_coordinates(check, mode, coordinates):
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
    check.op("Resize", X, None, floats(1, 1, 2.5, 0.6), **attributes)
    check.op("Resize", X, None, None, np.int64([1, 2, 1, 11]), **attributes)


@pytest.mark.parametrize("coordinates", ["asymmetric", "tf_half_pixel_for_nn"])
@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_rounding(check, rounding, coordinates):
    attributes = {"nearest_mode": rounding, "coordinate_transformation_mode": coordinates}
    check.op("Resize", X, floats(), floats(), ints(1, 2, 10, 6), opset=11, **attributes)


HALF = Fraction(1, 2)
EXACT_COORDINATES = {
    "half_pixel": lambda i, old, new: (i + HALF) * old / new - HALF,
    "half_pixel_symmetric": lambda i, old, new: (i + HALF) * old / new - HALF,
    "pytorch_half_pixel": lambda i, old, new: (i + HALF) * old / new - HALF if new > 1 else 0,
    "tf_half_pixel_for_nn": lambda i, old, new: (i + HALF) * old / new,
    "align_corners": lambda i, old, new: Fraction(i * (old - 1), max(new - 1, 1)),
    "asymmetric": lambda i, old, new: Fraction(i * old, new),
}
EXACT_ROUNDINGS = {
    "round_prefer_floor": lambda at: math.ceil(at - HALF),
    "round_prefer_ceil": lambda at: math.floor(at + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}


@pytest.mark.parametrize("coordinates", EXACT_COORDINATES)
@pytest.mark.parametrize("rounding", EXACT_ROUNDINGS)
def test_sizes_decide_ties_exactly(check, rounding, coordinates):
    def nearest(old, new):
        at = (EXACT_COORDINATES[coordinates](i, old, new) for i in range(new))
        return np.float32(np.clip([EXACT_ROUNDINGS[rounding](x) for x in at], 0, old - 1))

    attributes = {"nearest_mode": rounding, "coordinate_transformation_mode": coordinates}
    x = np.arange(30, dtype=np.float32)
    check.op("Resize", x, None, None, ints(9), want=nearest(30, 9), **attributes)
    model, _ = one_node("Resize", [x, None, None, np.int64([9])], symbolic=True, **attributes)
    compiled = check.compile(model)
    for old, new in itertools.permutations(range(1, 31), 2):
        got = compiled.run({"x0": x[:old], "x3": np.int64([new])})["y0"]
        np.testing.assert_array_equal(got, nearest(old, new), f"{old} to {new}")


@pytest.mark.parametrize("exclude", [0, 1])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_antialias(check, mode, exclude):
    check.op(
        "Resize", X, None, None, ints(1, 2, 7, 3), mode=mode, antialias=1, exclude_outside=exclude
    )


def test_cubic_attributes(check):
    check.op(
        "Resize", X, None, floats(1, 1, 2, 0.8), mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1
    )


@pytest.mark.parametrize("mode", MODES)
def test_crop(check, mode):
    roi = np.float32([0, 0, 0.3, -0.2, 1, 1, 1.2, 0.7])
    attributes = {
        "coordinate_transformation_mode": "tf_crop_and_resize",
        "extrapolation_value": 9.0,
    }
    check.op("Resize", X, floats(*roi), None, ints(1, 2, 4, 6), mode=mode, **attributes)
    check.op("Resize", X, roi, None, ints(1, 2, 1, 6), mode=mode, **attributes)


@pytest.mark.parametrize("policy", ["stretch", "not_larger", "not_smaller"])
def test_axes_and_aspect_ratio(check, policy):
    check.op(
        "Resize",
        X,
        None,
        None,
        ints(7, 9),
        axes=[3, 2],
        mode="linear",
        keep_aspect_ratio_policy=policy,
    )


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_early_opsets(check, mode):
    check.op("Resize", X, floats(1, 1, 1.7, 0.6), mode=mode, opset=10)
    check.op("Upsample", X, np.float32([1, 1, 2, 3]), mode=mode, opset=9)
    check.op("Upsample", X, scales=[1.0, 1.0, 2.0, 1.5], mode=mode, opset=7)


def test_first_upsample(check):
    check.op(
        "Upsample", X, height_scale=2.0, width_scale=3.0, opset=1, want=X.repeat(2, 2).repeat(3, 3)
    )


def test_integers(check):
    check.op("Resize", rand(3, 4, dtype=np.int32), None, floats(2, 1.5))
    want = np.uint8([0, 64, 191, 255])
    check.op("Resize", np.uint8([0, 255]), None, floats(2), mode="linear", want=want)


@pytest.mark.parametrize("scale", [2, 0.7, 1 / 3])
def test_scales_serve_every_size(check, scale):
    model, _ = one_node(
        "Resize", [X, None, floats(1, 1, scale, scale)], symbolic=True, mode="linear"
    )
    check.every_size(model, [{"x0": rand(1, 1, n, n + 7)} for n in (3, 10, 20, 23)])


@pytest.mark.parametrize(("size", "scale"), [(41, 2 / 41), (30, 2.1), (180, 0.65), (10, 0.7)])
def test_fixed_and_symbolic_sizes_are_scaled_in_f32(check, size, scale):
    inputs = [rand(1, size), None, floats(1, scale)]
    check.op("Resize", *inputs, mode="linear")
    model, _ = one_node("Resize", inputs, symbolic=True, mode="linear")
    check.every_size(model, [{"x0": rand(1, n)} for n in range(size, size + 200)])


def test_a_long_axis_is_scaled_in_f32(check):
    model, _ = one_node("Resize", [np.uint8([0]), None, floats(1.1)], symbolic=True)
    compiled = check.compile(model)
    for size, scaled in [(9, 9), (2_000_009, 2_200_010)]:
        assert compiled.run({"x0": np.zeros(size, np.uint8)})["y0"].size == scaled


def test_errors(check):
    check.refuses("either scales or sizes", "Resize", X)
    check.refuses("either scales or sizes", "Resize", X, None, floats(1, 1, 2, 2), ints(1, 2, 3, 4))
    check.refuses("2 scales for 4 axes", "Resize", X, None, floats(2, 2))
    check.refuses("must be positive", "Resize", X, None, floats(1, 1, 0, np.nan))
    check.refuses("negative", "Resize", X, None, None, ints(1, 2, -3, 4))
