"""How much one node may round each element of its result, given exact operands.

A bound is a few units in the last place of the element's own magnitude: that of the result, or for
a sum that of its terms. It is 0 where nothing is rounded.
"""

from dataclasses import replace

import numpy as np

from tests.random_graphs.reference import evaluate

UNITS = 2.0**-22
WINOGRAD = 2.0**-18  # of the filter's 2-norm times the window's root mean square
LEAST_NORMAL = 2.0**-126
LEAST_DENORMAL = 2.0**-149
FLUSHED_SUMS = 2.0**-114  # The many partial sums of a product may each lose a denormal.

COMPARISONS = {"Equal", "Greater", "GreaterOrEqual", "Less"}
EXACT = COMPARISONS | {
    "Abs", "ArgMax", "ArgMin", "Cast", "Ceil", "Clip", "Concat", "Expand", "Floor", "Gather", "Max",
    "MaxPool", "Min", "Neg", "Pad", "ReduceMax", "ReduceMin", "Relu", "Reshape", "Round", "Sign",
    "Slice", "Squeeze", "Tile", "Transpose", "Trilu", "Unsqueeze", "Where",
}  # fmt: skip
PRODUCTS = {"Conv", "ConvTranspose", "Gemm", "MatMul", "MatMulNBits"}
SUMS = {"CumSum", "ReduceL1", "ReduceSum"}
MEANS = {"AveragePool", "GlobalAveragePool", "ReduceMean", "Resize"}
# Whether the result `y` is exact. In f64, neither these products nor these differences round.
IS_EXACT = {
    "Add": lambda y, a, b: (y - a == b) & (y - b == a),
    "Sub": lambda y, a, b: (a - y == b) & (y + b == a),
    "Mul": lambda y, a, b: y == a * b,
    "Div": lambda y, a, b: (y * b == a) | np.isinf(b),
    "Reciprocal": lambda y, x: (y * x == 1) | np.isinf(x),
    "Sqrt": lambda y, x: y * y == x,
    "Pow": lambda y, x, power: (y == 0) | (power == 0) | (power == 1) | (y == x * x) & (power == 2),
    "Elu": lambda _, x: x >= 0,
    "LeakyRelu": lambda _, x: x >= 0,
    "Exp": lambda y, x: (y == 0) | (x == 0),
    "DequantizeLinear": lambda y, _, scale, __: (y == 0) | (np.frexp(scale)[0] == 0.5).all(),
}


def finite_size(x):
    return np.where(np.isfinite(x), np.abs(x), 0)


def are_whole(*arrays):
    return all((np.floor(x) == x).all() for x in arrays)


def units_of(magnitude, is_exact=False):
    return np.where(is_exact, 0, UNITS * np.asarray(magnitude, np.float64) + LEAST_DENORMAL)


def bound_of_sum(node, y, x, *parameters):
    sizes = finite_size(x)
    terms = evaluate(node, sizes, *parameters)
    is_exact = terms == 0
    if node.op in SUMS:
        counts = evaluate(node, np.sign(sizes), *parameters)
        is_exact = (counts <= 1) | are_whole(sizes) & (terms < 2**24)
    return units_of(terms + 3 * finite_size(y), (sizes.size == 0) | is_exact)


def size_of_terms(node, x, w, *others):
    """The same product of absolute values, without its bias."""
    if node.op == "MatMulNBits":
        weights = evaluate(node, np.eye(node.attributes["K"], dtype=np.float32), w, *others)
        return finite_size(x) @ np.abs(weights)
    return evaluate(node, finite_size(x), finite_size(w), *map(np.zeros_like, others))


def may_use_winograd(node, x):
    if node.op not in ("Conv", "ConvTranspose") or x.shape[1] < 8 or node.attributes["group"] != 1:
        return False
    size, strides, dilations = (
        node.attributes[a] for a in ("kernel_shape", "strides", "dilations")
    )
    if size == [3, 3] and dilations == [1, 1]:
        return strides == [1, 1] or (strides == [2, 2] and node.op == "Conv")
    return strides == [1] and size[0] in range(5, 25)


def bound_of_winograd(node, x, w):
    """Its transforms mix the taps of a window, so a weight of 0 does not hide a large pixel."""
    squares = np.square(finite_size(x), dtype=np.float64).mean(1, keepdims=True)
    spatial = tuple(range(2, w.ndim))
    taps = np.square(finite_size(w), dtype=np.float64).sum(spatial)
    filters = taps.sum(1 if node.op == "Conv" else 0)
    mean = np.full((1, 1, *w.shape[2:]), 1 / w[0, 0].size)
    windows = evaluate(replace(node, inputs=node.inputs[:2]), squares, mean)
    return WINOGRAD * np.sqrt(windows * np.expand_dims(filters, (0, *spatial)))


def bound_of_product(node, y, x, w, *others, is_compared):
    terms = size_of_terms(node, x, w, *others)
    # Anywhere else, Winograd or a scale that is folded into the weights would round even these.
    are_counts = is_compared and are_whole(*map(finite_size, (x, w, *others)))
    bound = np.minimum(terms, FLUSHED_SUMS) + units_of(terms + 3 * finite_size(y))
    bound = np.where((terms == 0) | are_counts & (terms + finite_size(y) < 2**24), 0, bound)
    if may_use_winograd(node, x) and not is_compared:
        return bound + bound_of_winograd(node, x, w)
    return bound


def magnitude(node, y, x, *others):
    """That of the largest intermediate result, as it shows in the node's own."""
    size = np.abs(y)
    match node.op:
        case "Gelu":  # x / 2 * (1 + erf(...))
            return np.where(x > -6, np.abs(x), 0)
        case "HardSigmoid":
            return np.where(np.abs(x) < 2.6, 1, 0)
        case "HardSwish":
            return np.where(np.abs(x) < 3.1, np.abs(x), 0)
        case "Softmax" | "LogSoftmax":  # The exponent of a small probability is large, and rounded.
            return size * (4 - np.log(np.clip(size, LEAST_DENORMAL, 1)))
        case "ReduceL2" | "ReduceSumSquare":
            return 4 * size
        case "LayerNormalization":
            scale, _ = others
            terms = np.abs(x) + np.abs(x).mean(-1, keepdims=True)
            return size + 2 * terms * np.abs(scale) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        case "BatchNormalization":
            scale, bias, mean, variance = (c.reshape(-1, *[1] * (x.ndim - 2)) for c in others)
            return np.abs(bias) + (np.abs(x) + np.abs(mean)) * np.abs(scale) / np.sqrt(variance)
    return size


def is_swamped(a, b):
    """Whether one term is a mask's lowest number, beside which the other leaves no trace."""
    sizes = np.abs(a), np.abs(b)
    return (np.maximum(*sizes) == np.finfo(np.float32).max) & (np.minimum(*sizes) < 1e20)


def bound(node, y, operands, readers, rounded_operands):
    """`y` is the result on `ref`, and `readers` are the operators of the nodes that read it.

    `rounded_operands` are masks of the elements that the operands' own nodes rounded.
    """
    if y.dtype != np.float32 or y.size == 0:
        return 0
    if node.op in EXACT or node.attributes.get("mode") == "nearest":
        return 0
    if node.op in PRODUCTS:
        return bound_of_product(node, y, *operands, is_compared=bool(readers & COMPARISONS))
    if node.op in SUMS | MEANS:
        return bound_of_sum(node, y, *operands)
    wide = [x.astype(np.float64) for x in (y, *operands)]
    size = finite_size(magnitude(node, *wide))
    is_exact = IS_EXACT[node.op](*wide) if node.op in IS_EXACT else size == 0
    if node.op in ("Add", "Sub"):  # With a rounded term, it is exact on `ref` only by chance.
        for is_rounded in rounded_operands:
            is_exact = is_exact & ((size == 0) | np.logical_not(is_rounded))
        is_exact = is_exact | is_swamped(*wide[1:])
    return units_of(size, is_exact)
