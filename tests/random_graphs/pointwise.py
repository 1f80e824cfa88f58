"""Motifs of arithmetic and reductions. Each takes a draft and an f32 value, and returns another.

A motif spells what a rule looks for, and by chance gets an axis, a constant or an operand wrong.
"""

import numpy as np
from onnx import TensorProto

from tests.random_graphs.draft import SPECIALS, require

UNARY = (
    "Relu", "Relu", "Sigmoid", "Tanh", "Erf", "Exp", "Log", "Sqrt", "Neg", "Abs", "Reciprocal",
    "Softplus", "HardSigmoid", "HardSwish", "LeakyRelu", "Elu", "Gelu", "Floor", "Ceil",
    "Round", "Sign", "Sin", "Softsign",
)  # fmt: skip


def broadcast_shape(g, x):
    """That of a scalar, of one axis of `x`, or of several."""
    shape = g.shape(x)
    kept = g.pick([], [1], [len(shape) - 1], [a for a in range(len(shape)) if g.chance(0.6)])
    sizes = [size if axis in kept else 1 for axis, size in enumerate(shape)]
    if g.chance(0.1):  # It enlarges `x`.
        sizes = [g.pick(2, 3) if size == 1 else 1 for size in [1, *shape]][g.pick(0, 1) :]
    while sizes[:1] == [1] and g.chance(0.6):
        sizes.pop(0)
    return sizes


def constant(g, x):
    shape = [size if isinstance(size, int) else 1 for size in broadcast_shape(g, x)]
    if g.chance(0.3):
        return np.full(shape, g.pick(0, 1, 1, -1, 2, 0.5, 3, 1e-3, 5000), np.float32)
    if g.has_specials and g.chance(0.1):
        return np.full(shape, g.pick(*SPECIALS), np.float32)
    return g.normal(*shape)


def partner(g, x):
    """A constant, an input or an earlier value that broadcasts with `x`."""
    if g.chance(0.3):
        return constant(g, x)
    if g.chance(0.3):
        return g.input(g.pick(g.shape(x), broadcast_shape(g, x)))
    shape = g.shape(x)
    fitting = [
        y
        for y in g.floats()
        if all(a in (b, 1) for a, b in zip(g.shape(y)[::-1], shape[::-1], strict=False))
    ]
    return g.pick(*fitting)


def unary(g, x):
    return g.op(g.pick(*UNARY), x)


def activation(g, x):
    match g.between(0, 4):
        case 0:
            return g.op("Mul", x, g.op("Sigmoid", x))
        case 1:
            return g.op("Clip", x, g.pick("", 0.0, -1.0), g.pick("", 6.0, 0.5, -2.0))
        case 2:
            gate = g.op("Add", g.op("Erf", g.op("Div", x, 2**0.5)), 1.0)
            return g.op("Mul", g.op("Mul", x, gate), 0.5)
        case 3:
            return g.op("Pow", x, g.pick(2.0, 3.0, 0.5, -1.0, 1.0, 0.0, -0.5, 4.0))
    return g.op("Relu", x)


def binary(g, x):
    op = g.pick("Add", "Add", "Mul", "Mul", "Sub", "Div", "Min", "Max")
    return g.op(op, *g.shuffled([x, partner(g, x)]))


def affine(g, x):
    for _ in range(g.between(1, 3)):
        operands = [x, constant(g, x)]
        x = g.op(
            g.pick("Add", "Mul", "Add", "Mul", "Sub", "Div"), *operands[:: g.pick(1, 1, 1, -1)]
        )
    return x


def select(g, x):
    mask = g.op(g.pick("Less", "GreaterOrEqual", "Equal", "Greater"), x, partner(g, x))
    if g.chance(0.2):
        mask = g.op(g.pick("And", "Or", "Xor"), mask, g.op(g.pick("IsNaN", "IsInf"), x))
    for _ in range(g.between(0, 2)):
        mask = g.op("Not", mask)
    if g.chance(0.15):
        mask = constant(g, x) > 0
    return g.op("Where", mask, *g.shuffled([x, partner(g, x)]))


def casts(g, x):
    x = g.op("Mul", x, g.pick(1.0, 20.0, 300.0))
    for _ in range(g.between(1, 3)):
        to = g.pick(
            "FLOAT16", "DOUBLE", "FLOAT", "INT32", "INT64", "INT16", "INT8", "UINT8", "BOOL"
        )
        x = g.op("Cast", x, to=getattr(TensorProto, to))
        if to in ("INT32", "INT64") and g.chance(0.6):
            operand = np.asarray(g.pick(1, 2, -3, 7), to.lower())
            x = g.op(g.pick("Add", "Mul", "Div", "Mod", "Max"), x, operand)
    return g.op("Cast", x, to=TensorProto.FLOAT)


def reduce(g, x):
    op = g.pick("Sum", "Sum", "Mean", "Max", "Min", "L2", "L1", "SumSquare")
    return g.op(f"Reduce{op}", x, g.axes(x), keepdims=g.pick(0, 1, 1))


def along_axis(g, x):
    match g.between(0, 3):
        case 0:
            op = g.pick("ArgMax", "ArgMin")
            index = g.op(op, x, axis=g.axis(x), select_last_index=g.pick(0, 1))
            return g.op("Cast", index, to=TensorProto.FLOAT)
        case 1:
            axis = np.int64(g.axis(x))
            return g.op("CumSum", x, axis, exclusive=g.pick(0, 1), reverse=g.pick(0, 1))
    return g.op(g.pick("Softmax", "LogSoftmax"), x, axis=g.axis(x))


def mostly(g, axes, x):
    return axes if g.chance(0.8) else g.axes(x)


def spelled_softmax(g, x):
    axes = g.axes(x)
    shifted = g.op("Sub", x, g.op("ReduceMax", x if g.chance(0.8) else unary(g, x), axes))
    powers = g.op("Exp", shifted)
    total = g.op("ReduceSum", powers, mostly(g, axes, x), keepdims=int(g.chance(0.9)))
    return g.op("Div", powers, total) if g.chance(0.5) else g.op("Sub", shifted, g.op("Log", total))


def spelled_norm(g, x):
    axes = g.axes(x)
    centred = g.op("Sub", x, g.op("ReduceMean", x, axes)) if g.chance(0.7) else x
    variance = g.op("ReduceMean", g.op("Pow", centred, 2.0), mostly(g, axes, x))
    return g.op("Div", centred, g.op("Sqrt", g.op("Add", variance, 1e-5)))


def norm(g, x):
    if g.chance(0.5):
        size = g.fixed(x, -1)
        return g.op("LayerNormalization", x, g.normal(size), g.normal(size))
    require(g.rank(x) > 1)
    scale, bias, mean, spread = g.normal(4, g.fixed(x, 1))
    return g.op("BatchNormalization", x, scale, bias, mean, np.abs(spread) + 0.1)


MOTIFS = (
    *(unary, activation, binary, binary, affine, affine, select, casts),
    *(reduce, along_axis, spelled_softmax, spelled_norm, norm),
)
