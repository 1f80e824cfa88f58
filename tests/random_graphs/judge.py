"""Compares `cpu` and ONNX Runtime with `ref`."""

from dataclasses import dataclass

import numpy as np

import graphkiln
from tests.random_graphs import peer
from tests.random_graphs.draft import REFUSALS
from tests.random_graphs.generate import generate
from tests.random_graphs.rounding import Rounding

MAX_UNJUDGED = 1e-3  # of a round's elements


@dataclass
class Verdict:
    fault: str = ""  # who is at odds with `ref`, or what else went wrong
    detail: str = ""
    elements: int = 0
    unjudged: int = 0  # elements of `cpu` that are off, where rounding would excuse anything
    unspecified: int = 0  # elements that ONNX Runtime was not asked about


def share(verdicts, field):
    total = sum(verdict.elements for verdict in verdicts)
    return sum(getattr(verdict, field) for verdict in verdicts) / max(total, 1)


def compare(results, rounding):
    """What rounding does not explain, in words; and how many elements are not judged."""
    rows = list(zip(rounding.case.outputs, results, rounding.wanted, strict=True))
    for name, got, want in rows:
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            return f"{name} is {got.dtype} {got.shape}, and on ref {want.dtype} {want.shape}", 0
    masks, unjudged = rounding.compare(results)
    for (name, got, want), mask in zip(rows, masks, strict=True):
        if mask.any():
            at = tuple(np.argwhere(mask)[0].tolist())
            count = f"{mask.sum()} of {mask.size} differ"
            return f"{name}{list(at)} is {got[at]!s}, and on ref {want[at]!s}; {count}", unjudged
    return "", unjudged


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
        detail, unjudged = compare(got, Rounding(case, feed, want))
        if detail:
            return Verdict("cpu", detail)
        verdict.unjudged += unjudged
        verdict.elements += sum(y.size for y in want)

        left_open = peer.unspecified_values(case, run)
        for index, name in enumerate(case.outputs):
            if name in left_open:
                theirs[index] = want[index]
                verdict.unspecified += want[index].size
        detail, _ = compare(theirs, Rounding(case, feed, want, peer.allowance))
        if detail:
            return Verdict("onnxruntime", detail)
    return verdict


def judge_seed(seed):
    return judge(generate(seed))
