"""Motifs that move elements: views, views of views, and the parts of concatenations."""

import math

import numpy as np

from tests.random_graphs import pointwise
from tests.random_graphs.draft import require

END = 2**62


def transpose(g, x):
    require(g.rank(x) > 1)
    return g.op("Transpose", x, perm=g.shuffled(range(g.rank(x))))


def reshape(g, x):
    """Joins neighbouring axes, and may part them in another place."""
    shape, begin = g.shape(x), g.axis(x)
    end = g.between(begin + 1, len(shape))
    middle = [-1]
    if all(isinstance(size, int) for size in shape[begin:end]):
        count = math.prod(shape[begin:end])
        first = g.pick(1, *(n for n in range(2, 17) if count % n == 0))
        middle = g.pick([count], [first, count // first], [count // first, first])
    require(len(shape) - (end - begin) + len(middle) <= 6)
    sizes = g.op("Concat", g.op("Shape", x, end=begin), middle, g.op("Shape", x, start=end), axis=0)
    require(not any(-1 in array and 0 in array for array in g.arrays(sizes)))  # ONNX forbids it.
    return g.op("Reshape", x, sizes, allowzero=1)


def unit_axis(g, x):
    ones = [axis for axis, size in enumerate(g.shape(x)) if size == 1]
    if ones and g.chance(0.6):
        return g.op("Squeeze", x, [g.pick(*ones)])
    require(g.rank(x) < 6)
    return g.op("Unsqueeze", x, [g.between(0, g.rank(x))])


def expand(g, x):
    x = unit_axis(g, x) if g.chance(0.5) else x
    if g.rank(x) > 0 and g.chance(0.2):
        return g.op("Tile", x, [g.pick(1, 1, 2) for _ in g.shape(x)])
    return g.op("Expand", x, [g.size() if size == 1 else 1 for size in g.shape(x)])


def cut(g, x):
    axes = g.axes(x)
    steps = [g.pick(1, 1, 1, 2, 3, -1, -2) for _ in axes]
    starts = [g.pick(0, 0, 1, 2, -3) if step > 0 else g.pick(-1, -1, -2, 3) for step in steps]
    ends = [g.pick(END, END, -1, 4) if step > 0 else g.pick(-END, -END, 0) for step in steps]
    y = g.op("Slice", x, starts, ends, axes, steps)
    require(g.has_empties or all(array.size for array in g.arrays(y)))
    return y


def gather(g, x):
    """Often at positions that are evenly spaced, or nearly."""
    axis = g.axis(x)
    size = min(array.shape[axis] for array in g.arrays(x))
    require(size > 0)
    first, step = g.between(-size, size - 1), g.pick(1, 1, 2, -1, 0)
    positions = [p for i in range(g.between(1, 6)) if -size <= (p := first + i * step) < size]
    if g.chance(0.3):
        positions[-1] = g.between(-size, size - 1)
    indices = np.array(g.pick(positions, positions, [positions], positions[0]))
    if g.chance(0.25):
        indices = g.input(
            indices.shape, lambda *shape: np.array(g.rng.integers(-size, size, shape))
        )
    return g.op("Gather", x, indices, axis=axis)


def pad(g, x):
    axes = g.axes(x)
    mode = g.pick("constant", "constant", "constant", "edge", "reflect")
    sizes = [g.pick(0, 1, 1, 2, -1 if mode == "constant" else 0) for _ in axes * 2]
    require(all(array.shape[axis] > 2 for array in g.arrays(x) for axis in axes) or min(sizes) >= 0)
    return g.op("Pad", x, sizes, g.pick("", 0.0, 1.5), axes, mode=mode)


def concat(g, x):
    axis, parts = g.axis(x), [x]
    for _ in range(g.between(0, 3)):
        shape = g.shape(x)
        shape[axis] = g.any_size()
        alike = [y for y in g.floats() if g.shape(y) == g.shape(x)]
        part = g.input(shape) if g.chance(0.4) else g.pick(*alike)
        parts.append(pointwise.unary(g, part) if g.chance(0.4) else part)
    parts = g.shuffled(parts)
    if len(parts) > 2 and g.chance(0.5):
        parts[:2] = [g.op("Concat", *parts[:2], axis=axis)]
    return g.op("Concat", *parts, axis=axis)


def split_and_join(g, x):
    """The parts may overlap, leave a gap, change or swap."""
    axis, at, step = g.axis(x), g.pick(1, 2, 3, 4, 8, -1), g.pick(1, 1, 1, 2)
    parts = [
        g.op("Slice", x, [0], [at], [axis], [step]),
        g.op("Slice", x, [at + g.pick(0, 0, 0, 1, -1)], [END], [axis], [step]),
    ]
    if g.chance(0.4):
        parts[1] = pointwise.activation(g, parts[1])
    return g.op("Concat", *parts[:: g.pick(1, 1, -1)], axis=axis)


def there_and_back(g, x):
    """Arithmetic between a view and what may be its inverse."""
    work = g.pick(*pointwise.MOTIFS, pad, concat, transpose)
    if g.chance(0.4):
        return g.op("Reshape", work(g, reshape(g, x)), g.op("Shape", x), allowzero=1)
    require(g.rank(x) > 1)
    order = g.shuffled(range(g.rank(x)))
    y = work(g, g.op("Transpose", x, perm=order))
    return g.op("Transpose", y, perm=np.argsort(order).tolist() if g.chance(0.7) else order)


def resize(g, x):
    require(g.rank(x) == 4 and all(array.size for array in g.arrays(x)))
    scales = np.array([1, 1, g.pick(1, 2, 2, 3), g.pick(1, 2, 2, 4)], np.float32)
    mode, rule = g.pick(("nearest", "asymmetric"), ("linear", "half_pixel"))
    return g.op("Resize", x, "", scales, mode=mode, coordinate_transformation_mode=rule)


def views(g, x):
    for _ in range(g.between(2, 3)):
        x = g.pick(transpose, transpose, reshape, reshape, cut, cut, unit_axis, expand)(g, x)
    return x


MOTIFS = (
    *(transpose, reshape, unit_axis, expand, cut, gather, pad, concat, concat),
    *(split_and_join, there_and_back, there_and_back, resize, views, views),
)
