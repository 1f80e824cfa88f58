"""Motifs whose values are far from ordinary: guards, cancellation, outliers, holes and denormals.

A form that is equal on paper, and as accurate on normal draws, can be quite wrong on these.
"""

import math

import numpy as np
from onnx import TensorProto

from tests.random_graphs import pointwise
from tests.random_graphs.draft import require


def shifted(g, x, shift):
    match g.between(0, 2):
        case 0:
            return g.op("Sub", x, -shift)
        case 1:
            return g.op("Add", shift, x)
    return g.op("Add", x, shift)


def guard(g, x):
    """A value that often is exactly 0, a small constant, and a function with a pole at 0."""
    floor = g.pick(-1.0, -1.0, -0.5, 0.3, 0.0)
    y = shifted(g, g.op("Max", x, floor) if g.chance(0.7) else g.op("Clip", x, floor, 6.0), -floor)
    if g.chance(0.4):
        y = g.op("Mul", y, g.pick(0.5, 3.0, 0.1))
    guarded = shifted(g, y, g.pick(1e-8, 1e-8, 1e-6, 1e-12))
    if g.chance(0.25):
        return g.op("Div", y, guarded)
    return g.op(g.pick("Log", "Log", "Sqrt", "Reciprocal"), guarded)


def cancellation(g, x):
    """Readings close to a large offset, which is taken off exactly before they are scaled."""
    offset = g.pick(1000.1, 273.15, -4000.7, 1e6)
    y = g.input(g.shape(x), lambda *shape: np.asarray(offset + g.data(*shape) * offset * 1e-5))
    if g.chance(0.25):
        y, offset = g.op("Mul", y, 2.0), offset * 2
    y = shifted(g, y, -offset)
    for op in g.pick(["Mul", "Add"], ["Mul", "Add"], ["Mul"], ["Add"], ["Div", "Sub"]):
        y = g.op(op, y, g.pick(3000.3, 70.7) if op in ("Mul", "Div") else g.pick(0.01, 1e-4))
    return g.op(g.pick("Mul", "Add"), y, x)


def denormals(g, x):
    """They are made and then magnified, so that little else has to work on them."""
    match g.between(0, 3):
        case 0:
            return g.op("Log", g.op("Max", x, g.pick(1e-38, 1e-42)))
        case 1:
            positive = g.op("Relu", x)
            return g.op("Div", positive, g.op("Add", positive, g.pick(1e-38, 1e-42)))
        case 2:
            tiny = g.op(g.pick("Exp", "Sigmoid"), shifted(g, g.op("Clip", x, -4.0, 4.0), -90.0))
        case _:
            tiny = g.op("Mul", x, 1e-38)
            tiny = g.pick(pointwise.reduce, lambda _, y: g.op("Add", y, y))(g, tiny)
    return g.op("Div", tiny, 1e-38)


def box(g, shape):
    """A random range on each of the last two axes."""
    ends = [sorted(g.between(0, size) for _ in range(2)) for size in shape[-2:]]
    return (..., *(slice(begin, end + 4) for begin, end in ends))


def uneven(g, *shape):
    """Data with a hole, a faint region, or a few outliers."""
    array = g.data(*shape)
    if g.chance(0.45):
        array[box(g, shape)] = 0
    elif g.chance(0.25):
        array[box(g, shape)] *= 1e-5
    elif array.size:
        for _ in range(g.between(1, 3)):
            array.flat[g.between(0, array.size - 1)] = g.pick(1e6, -1e6, 1e4, 1e12)
    return array


def outliers(g, x):
    return g.op("Mul", x, g.input(g.shape(x), lambda *shape: uneven(g, *shape)))


def image(g, x, make):
    """With enough channels and pixels for Winograd to pay. It has a part in `x` if that fits."""
    shape = g.shape(x)
    if len(shape) == 4 and shape[1] in range(8, 33) and min(g.arrays(x)[0].shape[2:]) >= 8:
        return g.op("Mul", x, g.input(shape, make))
    sizes = [tuple(g.between(9, 18) for _ in g.runs) if g.chance(0.3) else g.between(9, 18)]
    return g.input([1, g.pick(16, 16, 19, 24), *sizes, g.between(9, 18)], make)


def conv_3x3(g, x, weights, *bias, stride=1):
    ones, strides = [1, 1], [stride, stride]
    attributes = {"kernel_shape": [3, 3], "strides": strides, "dilations": ones, "group": 1}
    return g.op("Conv", x, weights, *bias, pads=[g.pick(0, 1, 1)] * 4, **attributes)


def uneven_conv(g, x):
    x = image(g, x, lambda *shape: uneven(g, *shape))
    channels, outputs = g.fixed(x, 1), g.pick(16, 16, 17, 24)
    require(all(array.size for array in g.arrays(x)))
    weights = g.normal(outputs, channels, 3, 3) / np.float32(math.sqrt(9 * channels))
    if g.chance(0.2):  # a blur, which is never negative
        return g.op("Sqrt", conv_3x3(g, g.op("Abs", x), np.abs(weights)))
    bias = [g.normal(outputs)] if g.chance(0.5) else []
    return conv_3x3(g, x, weights, *bias, stride=g.pick(1, 1, 2))


def uneven_signal(g, _x):
    """A long filter of one axis, over the rows of an uneven image."""
    taps = g.between(5, 12)
    x = g.input([1, 24, 120], lambda *shape: uneven(g, 1, 24, 10, 12).reshape(shape))
    weights = g.normal(32, 24, taps) / np.float32(math.sqrt(24 * taps))
    attributes = {"kernel_shape": [taps], "strides": [1], "dilations": [g.pick(1, 1, 3)]}
    return g.op("Conv", x, weights, pads=[g.between(0, taps)] * 2, group=1, **attributes)


def count_in_mask(g, _x):
    """Finds the windows that a mask misses, or fills."""

    def make(*shape):
        mask = np.zeros(shape, np.float32)
        mask[box(g, shape)] = 1
        return mask if g.chance(0.5) else 1 - mask

    mask = g.input([1, 16, g.between(9, 18), g.between(9, 18)], make)
    counts = conv_3x3(g, mask, np.ones((16, 16, 3, 3), np.float32))
    found = g.op(g.pick("Equal", "Greater", "Less"), counts, g.pick(0.0, 144.0))
    return g.op("Cast", found, to=TensorProto.FLOAT)


MOTIFS = (
    *(guard, guard, cancellation, cancellation, denormals, outliers),
    *(uneven_conv, uneven_conv, uneven_signal, count_in_mask),
)
