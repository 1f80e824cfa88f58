"""Motifs of convolutions, pools and matrix products, in floats and in codes."""

import math

import ml_dtypes
import numpy as np

from tests.random_graphs import movement, pointwise
from tests.random_graphs.draft import require

MOST_PRODUCTS = 1_500_000  # `ref` is slow.


def largest(g, x):
    return max(array.size for array in g.arrays(x))


def window(g, x, fill):
    """The attributes of a window that fits `x`, and `x`, maybe after a Pad that it could absorb."""
    require(3 <= g.rank(x) <= 5 and g.fixed(x, 1) > 0)
    spatial = g.rank(x) - 2
    if g.chance(0.2):
        axes = pointwise.mostly(g, list(range(2, g.rank(x))), x)
        x = g.op("Pad", x, [g.between(0, 2) for _ in axes * 2], g.pick(fill, fill, 0.0, 1.0), axes)
    is_plain = g.chance(0.5)
    sizes = (
        [g.pick(1, 3, 3)] * spatial if is_plain else [g.pick(1, 2, 3, 5) for _ in range(spatial)]
    )
    strides = [1 if is_plain else g.pick(1, 2, 2, 3) for _ in sizes]
    dilations = [1 if is_plain else g.pick(1, 1, 1, 2) for _ in sizes]
    pads = [g.pick(size // 2, g.between(0, size - 1)) for size in sizes * 2]
    for axis, size in enumerate(sizes):
        least = min(array.shape[axis + 2] for array in g.arrays(x))
        reach = (size - 1) * dilations[axis]
        require(least > 0 and least + pads[axis] + pads[axis + spatial] > reach)
    return x, {"kernel_shape": sizes, "strides": strides, "dilations": dilations, "pads": pads}


def plain_weights(g, shape, depth, _axis):
    if g.chance(0.15):
        return g.input(shape)
    return g.normal(*shape) / np.float32(math.sqrt(max(depth, 1)))


def coded_weights(g, shape, depth, axis):
    """Their scales may lie along the wrong axis."""
    dtype = g.pick(np.int8, np.int8, np.uint8)
    axis = axis if g.chance(0.85) else g.between(0, len(shape) - 1)
    each = g.pick([], [shape[axis]])
    scale = np.asarray((np.abs(g.normal(*each)) + 0.1) / 64 / math.sqrt(max(depth, 1)), np.float32)
    zero = (
        g.codes(dtype, *each) if g.chance(0.4) else np.full(each, 128 * (dtype == np.uint8), dtype)
    )
    codes = g.codes(dtype, *shape)
    if g.chance(0.15):
        codes = g.input(shape, lambda *sizes: g.codes(dtype, *sizes))
    return g.op("DequantizeLinear", codes, scale, zero, axis=axis)


def conv(g, x, weights=plain_weights):
    x, attributes = window(g, x, 0.0)
    channels = g.fixed(x, 1)
    groups = g.pick(1, 1, 1, channels, g.pick(*(n for n in range(1, 5) if channels % n == 0)))
    outputs = max(g.size(), 1) if groups == 1 else groups * g.pick(1, 1, 2, 3)
    shape = [outputs, channels // groups, *attributes["kernel_shape"]]
    require(largest(g, x) // channels * math.prod(shape) < MOST_PRODUCTS)
    bias = [g.normal(outputs)] if g.chance(0.6) else []
    op, axis = "Conv", 0
    if g.chance(0.12):
        op, axis, shape[:2] = "ConvTranspose", 1, (channels, outputs // groups)
    w = weights(g, shape, math.prod(shape) // outputs, axis)
    return g.op(op, x, w, *bias, group=groups, **attributes)


def pool(g, x):
    if g.chance(0.15):
        require(g.rank(x) > 2)
        return g.op("GlobalAveragePool", x)
    is_max = g.chance(0.5)
    x, attributes = window(g, x, -math.inf if is_max else 0.0)
    if is_max:
        return g.op("MaxPool", x, ceil_mode=g.pick(0, 0, 1), **attributes)
    return g.op("AveragePool", x, count_include_pad=g.pick(0, 1), **attributes)


def matmul(g, x, weights=plain_weights):
    depth, columns = g.fixed(x, -1), g.size()
    require(largest(g, x) * columns < MOST_PRODUCTS)
    if g.rank(x) == 2 and g.chance(0.4):
        w, bias = weights(g, [columns, depth], depth, 0), g.normal(columns)
        return g.op("Gemm", x, w, bias, transB=1, alpha=g.pick(1.0, 0.5), beta=g.pick(1.0, 2.0))
    batch = [g.pick(1, size) if isinstance(size, int) else 1 for size in g.shape(x)[:-2]]
    shape = g.pick([depth, columns], [depth, columns], [*batch, depth, columns], [depth])
    return g.op("MatMul", x, weights(g, shape, depth, len(shape) - 1))


def attention(g, x, prepare=lambda _, value: value):
    rank = g.rank(x)
    require(rank > 1 and all(a.size * a.shape[-2] < MOST_PRODUCTS for a in g.arrays(x)))
    keys, values = (prepare(g, g.pick(x, g.input(g.shape(x)))) for _ in range(2))
    keys = g.op("Transpose", keys, perm=[*range(rank - 2), rank - 1, rank - 2])
    scores = g.op("Mul", g.op("MatMul", x, keys), 0.25)
    if g.chance(0.4):
        scores = g.op("Add", scores, pointwise.partner(g, scores))
    return g.op("MatMul", prepare(g, g.op("Softmax", scores, axis=g.pick(-1, -1, -2))), values)


def layer(g, x):
    y = g.pick(conv, conv, matmul)(g, x) if g.rank(x) > 2 else matmul(g, x)
    for _ in range(g.between(0, 2)):
        y = g.pick(pointwise.affine, pointwise.activation, pointwise.binary, pointwise.norm)(g, y)
    return y


def coding(g, x):
    """A scale and a zero point that suit `x`, or that clip it."""
    values = np.concatenate([array[np.isfinite(array)] for array in g.arrays(x)])
    peak = min(float(np.abs(values).max(initial=0.01)), 1e6)
    scale = peak / g.pick(100, 127, 300)
    dtype = g.pick(np.uint8, np.uint8, np.int8, np.int8, np.int16)
    zero = g.codes(dtype) if g.chance(0.5) else np.asarray(128 * (dtype == np.uint8), dtype)
    return g.name(g.pick(scale, 2.0 ** round(math.log2(scale)))), g.name(zero)


def qdq(g, x, parameters=None):
    scale, zero = parameters or coding(g, x)
    attributes = {}
    if parameters is None and g.chance(0.12):
        attributes["axis"] = g.axis(x)
        size = g.fixed(x, attributes["axis"])
        scale = g.constants[scale] * (np.abs(g.normal(size)) + 0.5)
        zero = g.codes(g.constants[zero].dtype, size)
    codes = g.op("QuantizeLinear", x, scale, zero, **attributes)
    if g.chance(0.1):
        scale = g.pick(0.03, -0.03) if not attributes else -scale
    return g.op("DequantizeLinear", codes, scale, zero, **attributes)


def coded_layer(g, x):
    x = qdq(g, x) if g.chance(0.8) else x
    y = (g.pick(conv, conv, matmul) if g.rank(x) > 2 else matmul)(g, x, coded_weights)
    if g.chance(0.5):
        y = g.pick(pointwise.activation, pointwise.affine, pointwise.binary)(g, y)
    return qdq(g, y) if g.chance(0.7) else y


def between_codes(g, x):
    parameters = coding(g, x)
    y = qdq(g, x, parameters)
    if g.chance(0.15):
        other = qdq(g, pointwise.unary(g, x), g.pick(parameters, None))
        y = g.op("Concat", y, other, axis=g.axis(x))
    elif g.chance(0.15):
        y = attention(g, y, qdq)
    else:
        y = g.pick(*movement.MOTIFS, *pointwise.MOTIFS, *[pool] * 8)(g, y)
    return qdq(g, y, g.pick(parameters, None)) if g.chance(0.8) else y


def four_bit_matmul(g, x, columns=None, block=None):
    depth, columns, block = g.fixed(x, -1), columns or g.size(), block or g.pick(16, 32)
    require(depth * columns > 0 and 0 < largest(g, x) * columns < MOST_PRODUCTS)
    blocks = -(-depth // block)
    codes, scales = g.codes(np.uint8, columns, blocks, block // 2), g.normal(columns, blocks) / 16
    zeros = [g.codes(np.uint8, columns, -(-blocks // 2))] if g.chance(0.5) else []
    return g.op("MatMulNBits", x, codes, scales, *zeros, K=depth, N=columns, block_size=block)


def narrow_weights(g, shape, depth, _axis):
    """They fit 16 bits, or all but one do."""
    w = g.normal(*shape) / np.float32(math.sqrt(max(depth, 1)))
    narrow = w.astype(g.pick(np.float16, ml_dtypes.bfloat16)).astype(np.float32)
    if w.size and g.chance(0.2):
        narrow.flat[-1] = w.flat[-1]
    return narrow


def projections(g, x, sizes):
    """Products of one input, which are mostly of one kind."""
    depth, kinds = g.fixed(x, -1), (plain_weights, narrow_weights, coded_weights, four_bit_matmul)
    require(largest(g, x) * sum(sizes) < MOST_PRODUCTS)
    usual, block, results = g.pick(*kinds), g.pick(16, 32), []
    for columns in sizes:
        kind = usual if g.chance(0.85) else g.pick(*kinds)
        if kind is four_bit_matmul:
            y = four_bit_matmul(g, x, columns, block if g.chance(0.85) else None)
        else:
            y = g.op("MatMul", x, kind(g, [depth, columns], depth, 1))
        if g.chance(0.4):
            y = g.op(
                "Add", y, g.pick(g.normal(columns), g.normal(columns), pointwise.constant(g, y))
            )
        results.append(y)
    return results


def heads(g, x):
    """As for queries, keys and values."""
    sizes = [g.pick(8, 16, 16, 24, 48, 80, 12) for _ in range(g.between(2, 4))]
    parts = [
        g.op("Reshape", y, [*[0] * (g.rank(y) - 1), size // 4, 4])
        for y, size in zip(projections(g, x, sizes), sizes, strict=True)
    ]
    return g.op("Concat", *parts, axis=-2)


def gated(g, x):
    gate, up = projections(g, x, [g.pick(8, 16, 40, 64, 160, 7)] * 2)
    return g.op(
        g.pick("Mul", "Mul", "Mul", "Add"), *g.shuffled([pointwise.activation(g, gate), up])
    )


MOTIFS = (
    *(layer, layer, layer, layer, layer, layer, pool, pool, attention),
    *(coded_layer, coded_layer, coded_layer, between_codes, between_codes, four_bit_matmul),
    *(heads, gated),
)
