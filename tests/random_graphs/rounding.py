"""How far rounding alone can move each element of a graph's results.

`ref` runs the graph node by node, with a few units of noise in the last place around each operation
that rounds. An element's tolerance is a multiple of how far it strays. So it is none for moves and
integers, tiny for most arithmetic, and wide only after cancellation or a near-tie.
"""

import numpy as np

import graphkiln
from tests.random_graphs.case import Case

NOISE = 2.0**-22
SLACK = 8
SAMPLES = 48
FLUSHED = 1.7e-38  # Denormals, and the least results of `exp`: see docs/cpu.md.

EXACT = {
    "Abs", "ArgMax", "ArgMin", "Cast", "Ceil", "Clip", "Concat", "Equal", "Expand", "Floor",
    "Gather", "Greater", "GreaterOrEqual", "IsInf", "IsNaN", "Less", "Max", "MaxPool", "Min",
    "Neg", "Pad", "QuantizeLinear", "ReduceMax", "ReduceMin", "Relu", "Reshape", "Round",
    "Shape", "Sign", "Slice", "Squeeze", "Tile", "Transpose", "Unsqueeze", "Where",
}  # fmt: skip
# Their errors add up over many terms, in an order that is free.
SUMS = {
    "AveragePool", "Conv", "ConvTranspose", "CumSum", "Gemm", "GlobalAveragePool",
    "LayerNormalization", "LogSoftmax", "MatMul", "MatMulNBits", "ReduceL1", "ReduceL2",
    "ReduceMean", "ReduceSum", "ReduceSumSquare", "Softmax",
}  # fmt: skip
# The other operands of these are parameters, which stay as they are.
FIRST_OPERAND_ONLY = {"DequantizeLinear", "MatMulNBits", "Pow", "Resize"}
# These add to 1, or take from it, so their error does not shrink with their result.
NEAR_ONE = {"Elu", "Gelu"}
# ONNX Runtime's approximations of these are like that too.
NEAR_ONE_IN_ONNXRUNTIME = NEAR_ONE | {"Erf", "LogSoftmax", "Sigmoid", "Sin", "Softplus", "Tanh"}


def may_use_winograd(node, operands):
    return (
        node.op in ("Conv", "ConvTranspose")
        and operands[0].shape[1] >= 8
        and node.attributes["kernel_shape"] == [3, 3]
        and node.attributes["strides"] == node.attributes["dilations"] == [1, 1]
        and node.attributes["group"] == 1
    )


class Rounding:
    """For one run of a case, whose outputs on `ref` are `wanted`."""

    def __init__(self, case, feed, wanted, near_one=NEAR_ONE):
        self.case, self.wanted, self.near_one = case, wanted, near_one
        self.given = case.constants | feed
        self.rng = np.random.default_rng(0)
        self.models = {}
        self.strayed = [np.zeros(y.shape) for y in wanted]
        self.samples = 0

    def unexplained(self, results):
        """A mask for each result, of the elements that are further off than rounding explains."""
        errors = [distance(got, want) for got, want in zip(results, self.wanted, strict=True)]
        while True:
            masks = [e > SLACK * strayed for e, strayed in zip(errors, self.strayed, strict=True)]
            if self.samples == SAMPLES or not any(mask.any() for mask in masks):
                return masks
            self.sample()

    def sample(self):
        self.samples += 1
        values = dict(self.given)
        with np.errstate(all="ignore"):
            for node in self.case.nodes:
                operands = [values.get(name) for name in node.inputs]
                values[node.output] = self.vary_zeros(self.evaluate_roughly(node, operands))
        for index, name in enumerate(self.case.outputs):
            error = distance(values[name], self.wanted[index])
            self.strayed[index] = np.maximum(self.strayed[index], error)

    def evaluate_roughly(self, node, operands):
        if node.op in EXACT or node.attributes.get("mode") == "nearest":
            return self.evaluate(node, operands)
        noise = NOISE * (4 if node.op in SUMS else 1)
        count = 1 if node.op in FIRST_OPERAND_ONLY else len(operands)
        shaken = [self.shake(x, noise) for x in operands[:count]]
        y = self.shake(self.evaluate(node, shaken + operands[count:]), noise)
        if node.op in self.near_one:
            y = self.shake(y, noise, 1)
        if self.samples % 4 == 0 and y.dtype.kind == "f":
            # Noise can carry a result across zero, but would hardly ever land on it.
            plain = self.evaluate(node, operands)
            y = np.where(np.abs(plain) < np.abs(y - plain), y.dtype.type(0), y)
        if may_use_winograd(node, operands):  # which mixes the errors of neighbouring pixels
            y = self.shake(y, noise, np.abs(y[np.isfinite(y)]).max(initial=0))
        return y

    def evaluate(self, node, operands):
        feed = {name: x for name, x in zip(node.inputs, operands, strict=True) if name}
        if node.output not in self.models:
            model = Case([node], [node.output], {}, [feed]).model().SerializeToString()
            self.models[node.output] = graphkiln.compile(model, target="ref", threads=1)
        return self.models[node.output].run(feed)[node.output]

    def shake(self, x, noise, magnitude=None):
        if x is None or x.dtype.kind != "f":
            return x
        draws = self.rng.random(x.shape, np.float32) - 0.5
        change = (draws + np.copysign(0.5, draws)) * noise
        return np.asarray(x + change * magnitude if magnitude else x * (1 + change), x.dtype)

    def vary_zeros(self, y):
        """Denormals may be flushed, and a zero may have either sign."""
        if y.dtype != np.float32 or self.samples % 2:
            return y
        zeros = np.copysign(np.float32(0), self.rng.random(y.shape, np.float32) - np.float32(0.5))
        return np.where(np.abs(y) < FLUSHED, zeros, y)


def distance(a, b):
    """Infinite where just one is NaN."""
    with np.errstate(invalid="ignore"):
        gap = np.abs(a.astype(np.float64) - b.astype(np.float64))
        same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(same, 0, np.where(np.isnan(gap), np.inf, gap))
