"""Where ONNX Runtime may differ from `ref`: it is less accurate, or ONNX leaves the result open."""

import numpy as np
from onnx import helper

from tests.random_graphs import bounds

# ONNX does not say what these make of a NaN, and ONNX Runtime's answer depends on where it lies.
OPEN_ON_NAN = {
    "ArgMax", "ArgMin", "LogSoftmax", "MaxPool", "QuantizeLinear", "ReduceMax", "ReduceMin",
    "Softmax",
}  # fmt: skip
# The error of its approximations to these does not shrink with their result.
NEAR_ONE = {"Elu", "LogSoftmax", "Sigmoid"}


def allowance(node, y, x, *_):
    if node.op in ("ReduceMean", "ReduceSum") and y.dtype == np.float32 and x.size > 4096 * y.size:
        return bounds.finite_size(y) * 2.0**-32 * x.size / max(y.size, 1)  # Its long sums drift.
    if node.op in ("Softmax", "Tanh"):  # It loses results that are denormal, or their digits.
        return bounds.LEAST_NORMAL
    return bounds.UNITS if node.op in NEAR_ONE else 0


def is_unspecified(node, x, second=None, *_):
    """Whether ONNX leaves the node's result open, for these operands."""
    if node.op == "Cast" and x.dtype.kind == "f":
        to = helper.tensor_dtype_to_np_dtype(node.attributes["to"])
        x = x.astype(np.float64)
        return to.kind in "iu" and not np.all((x >= np.iinfo(to).min) & (x < np.iinfo(to).max))
    if node.op == "Resize" and node.attributes["mode"] == "linear":  # A weight may be 0.
        return not np.isfinite(x).all()
    if node.op == "Clip" and "" in node.inputs:
        # By ONNX's text an absent bound is the last finite number; by its function, there is none.
        return np.isinf(x).any()
    if node.op == "ConvTranspose":  # It may or may not multiply its weights by a border of zeros.
        return not np.isfinite(second).all()
    if node.op == "AveragePool":  # A window's taps may all miss the image.
        return (np.array(x.shape[2:]) < node.attributes["dilations"]).any()
    if node.op == "ReduceMean":
        return x.size == 0
    return node.op in OPEN_ON_NAN and np.isnan(x).any()


def is_wrong_in_onnxruntime(node, x, y):
    if node.op == "Cast":  # It merges two casts, and so skips rounding to f16, or wrapping around.
        return x.dtype == np.float16 or (x.dtype.kind == y.dtype.kind == "i" and (x != y).any())
    if node.op == "Sigmoid":  # It gives 0 for a denormal.
        return ((x > -104) & (x < -87)).any()
    # It starts a max pool from the lowest finite number, not from minus infinity.
    return node.op == "MaxPool" and (y == np.finfo(np.float32).min).any()


def unspecified_values(case, run):
    values, names = case.constants | run, set()
    for node in case.nodes:
        operands = [values.get(name) for name in node.inputs]
        if (
            names.intersection(node.inputs)
            or is_unspecified(node, *operands)
            or is_wrong_in_onnxruntime(node, operands[0], values[node.output])
        ):
            names.add(node.output)
    return names
