"""Compares `cpu` and ONNX Runtime with `ref`."""

from dataclasses import dataclass

import numpy as np
from onnx import helper

import graphkiln
from tests.random_graphs.draft import REFUSALS
from tests.random_graphs.rounding import NEAR_ONE_IN_ONNXRUNTIME, Rounding, distance

# ONNX does not say what these make of a NaN, and ONNX Runtime's answer depends on where it lies.
OPEN_ON_NAN = {
    "ArgMax", "ArgMin", "LogSoftmax", "MaxPool", "QuantizeLinear", "ReduceMax", "ReduceMin",
    "Softmax",
}  # fmt: skip


@dataclass
class Verdict:
    fault: str = ""  # who is at odds with `ref`, or what else went wrong
    detail: str = ""
    elements: int = 0
    ill_conditioned: int = 0  # elements of `cpu` that are 0.1% off, as rounding explains
    unspecified: int = 0  # elements that ONNX Runtime was not asked about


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
    if node.op == "Cast":  # It merges a cast to f16 with the next, and so skips its rounding.
        return x.dtype == np.float16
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


def difference(results, rounding):
    """What rounding does not explain, in words."""
    rows = list(zip(rounding.case.outputs, results, rounding.wanted, strict=True))
    for name, got, want in rows:
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            return f"{name} is {got.dtype} {got.shape}, and on ref {want.dtype} {want.shape}"
    for (name, got, want), mask in zip(rows, rounding.unexplained(results), strict=True):
        if mask.any():
            at = tuple(np.argwhere(mask)[0].tolist())
            count = f"{mask.sum()} of {mask.size} differ"
            return f"{name}{list(at)} is {got[at]!s}, and on ref {want[at]!s}; {count}"
    return ""


def count_far(got, want):
    peak = np.abs(want[np.isfinite(want)].astype(np.float64)).max(initial=0)
    return int((distance(got, want) > 1e-3 * peak).sum())


def run_graphkiln(case, **options):
    model = graphkiln.compile(case.model().SerializeToString(), **options)
    return [list(model.run(feed).values()) for feed in case.feeds()]


def judge(case, run_cpu=run_graphkiln):
    try:
        wanted = run_graphkiln(case, target="ref")
        results = run_cpu(case, **case.options)
        others = case.run_onnxruntime()
    except graphkiln.Error as error:
        return Verdict("error", str(error))
    except REFUSALS as error:
        return Verdict("refused by onnxruntime", str(error))

    verdict = Verdict()
    rows = zip(case.runs, case.feeds(), wanted, results, others, strict=True)
    for run, feed, want, got, theirs in rows:
        rounding = Rounding(case, feed, want)
        if detail := difference(got, rounding):
            return Verdict("cpu", detail)
        verdict.ill_conditioned += sum(map(count_far, got, want))
        verdict.elements += sum(y.size for y in want)

        left_open = unspecified_values(case, run)
        for index, name in enumerate(case.outputs):
            if name in left_open:
                theirs[index] = want[index]
                verdict.unspecified += want[index].size
        if any(node.op in NEAR_ONE_IN_ONNXRUNTIME for node in case.nodes):
            rounding = Rounding(case, feed, want, NEAR_ONE_IN_ONNXRUNTIME)
        if detail := difference(theirs, rounding):
            return Verdict("onnxruntime", detail)
    return verdict
