"""A quick round of random graphs, and checks that the judge and the shrinker do their jobs."""

import contextlib
import functools
from dataclasses import replace

import numpy as np
import onnx
import pytest

import graphkiln
from tests.random_graphs.__main__ import summarise
from tests.random_graphs.attention import MISSES, Spelling
from tests.random_graphs.case import Case
from tests.random_graphs.draft import Draft, UnfitError
from tests.random_graphs.extremes import conv_3x3
from tests.random_graphs.generate import generate
from tests.random_graphs.judge import MAX_UNJUDGED, Verdict, judge, judge_seed, run_graphkiln, share
from tests.random_graphs.shrink import shrink

QUICK_ROUND = range(80)
verdict_on = functools.cache(judge_seed)


@pytest.mark.parametrize("seed", QUICK_ROUND)
def test_cpu_ref_and_onnxruntime_agree(seed):
    verdict = verdict_on(seed)
    assert not verdict.fault, f"{verdict.detail}; to shrink it: ./dev graphs 1 --first {seed}"


def test_nearly_every_element_is_judged():
    assert share([verdict_on(seed) for seed in QUICK_ROUND], "unjudged") <= MAX_UNJUDGED


def test_a_seed_always_gives_the_same_case():
    first, second = generate(3), generate(3)
    assert first.model() == second.model()
    np.testing.assert_equal(first.feeds(), second.feeds())


def spelled_attention(seed, miss=None):
    """With several keys, since a softmax of one is simplified away."""
    g = Draft(seed)
    g.has_empties = False
    while True:
        with contextlib.suppress(UnfitError):
            batch = g.pick([], [3], [g.any_size(), 4], [1, 6], [2, 1])
            spelling = Spelling(g, g.input([*batch, g.any_size(), g.size()]), miss)
            if np.max(spelling.columns) > 1:
                outputs = [spelling.build()]
                return Case(g.nodes, outputs, g.constants, g.runs).pruned()


@pytest.mark.parametrize("seed", range(30))
def test_each_spelling_of_attention_is_recognised(seed):
    case, steps = spelled_attention(seed), []
    model = graphkiln.compile(case.model().SerializeToString())
    model._run(case.feeds()[0], {}, None, None, steps)
    kernels = " ".join(kernel for kernel, _, _ in steps)
    # A constant mask that hides everything leaves one product.
    assert "attention" in kernels or kernels.count("matmul") == 1, case.describe()


@pytest.mark.parametrize("miss", MISSES)
def test_each_near_miss_of_attention(miss):
    verdict = judge(spelled_attention(0, miss))
    assert not verdict.fault, verdict.detail


def chain(x, *steps):
    """A case in which each step, an operator or motif with constants, works on the last result."""
    g = Draft(0)
    g.runs = [{"x": np.array(x, np.float32)}]
    y = "x"
    for op, *constants in steps:
        y = op(g, y, *constants) if callable(op) else g.op(op, y, *constants)
    return Case(g.nodes, [y], g.constants, g.runs)


def giving(result):
    return lambda _: [[np.array(result, np.float32)]]


GUARD = [("Add", 1.0), ("Add", 1e-8), ("Log",)]
CANCELLATION = [("Sub", 1000.1), ("Mul", 3000.3), ("Add", 0.01)]
TIMES_ONES = [("MatMul", np.ones((2, 1), np.float32))]
PADDED_SOFTMAX = [("Mul", 3.0), ("Add", np.finfo(np.float32).min), ("Softmax",)]
ROOT_OF_NOISE = [("Mul", 10.0), ("Sub", 1.0), ("Sqrt",)]


@pytest.mark.parametrize(
    ("x", "steps", "result", "fault"),
    [
        ([0.1, 1e-9], [("Mul", 3.0)], [0.30000004, 3e-9], ""),
        ([1, 1e-9], [("Mul", 3.0)], [3.0000002, 3e-9], "cpu"),  # 1 times 3 is exact.
        ([0.1, 1e-9], [("Mul", 3.0)], [0.30001, 3e-9], "cpu"),
        ([1, 1e-9], [("Mul", 3.0)], [3, 0], "cpu"),  # A large neighbour is no excuse.
        ([1], [("Neg",)], [-1.0000001], "cpu"),  # Nothing rounds.
        ([1], [("Neg",)], [[-1]], "cpu"),
        ([0.1], [("Mul", 10.0), ("Floor",)], [0], ""),  # a near-tie
        ([0.11], [("Mul", 10.0), ("Floor",)], [0], "cpu"),
        ([np.inf], [("Mul", 3.0)], [np.nan], "cpu"),
        ([np.nan], [("Relu",)], [0], "cpu"),
        ([-1], GUARD, [-18.420683], ""),
        ([-1], GUARD, [-18.43], "cpu"),
        ([-1], GUARD, [-np.inf], "cpu"),
        ([1000.1], CANCELLATION, [0.01], ""),
        ([1000.1], CANCELLATION, [0], "cpu"),
        ([[0.1, 0.7]], PADDED_SOFTMAX, [[0.5, 0.5]], ""),
        ([[0.1, 0.7]], PADDED_SOFTMAX, [[0.4, 0.6]], "cpu"),  # Both scores round away.
        ([0.1], ROOT_OF_NOISE, [np.nan], ""),
        ([0.1], ROOT_OF_NOISE, [1], "cpu"),  # That it may be NaN does not let it be anything.
        ([0.1], [("Mul", 3.0), ("Sub", 0.29999998), ("Reciprocal",)], [np.inf], ""),  # at a pole
        ([[1e6, -1e6], [0.1, 0.2], [0, 0]], TIMES_ONES, [[0.1], [0.3], [0]], ""),
        ([[1e6, -1e6], [0.1, 0.2], [0, 0]], TIMES_ONES, [[0], [0.3001], [0]], "cpu"),
        ([[1e6, -1e6], [0.1, 0.2], [0, 0]], TIMES_ONES, [[0], [0.3], [1e-30]], "cpu"),
        ([3, -2], [("ReduceSum",)], [1.0000001], "cpu"),  # Whole numbers add up exactly.
        ([[1e-39, 1e-39]], TIMES_ONES, [[0]], ""),  # Only a product may flush denormals.
        ([1e-39, 1e-39], [("ReduceSum",)], [0], "cpu"),
        ([-90], [("Exp",)], [0], "cpu"),
        ([0], [("Max", 1e-38), ("Log",)], [-np.inf], "cpu"),
    ],
)
def test_the_judge_excuses_rounding_and_nothing_else(x, steps, result, fault):
    assert judge(chain(x, *steps), giving(result)).fault == fault


@pytest.mark.parametrize(
    ("row", "error", "fault"),
    [(2, 1.0, ""), (6, 1e-5, ""), (6, 1e-3, "cpu"), (10, 1e-30, "cpu")],
    ids=["at the outlier", "rounding", "away from the outlier", "in the hole"],
)
def test_a_convolution_is_judged_by_each_window(row, error, fault):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(1, 8, 14, 8)), rng.normal(size=(2, 8, 3, 3)) / 8
    x[0, 0, 3, 3], x[:, :, 9:] = 1e6, 0
    case = chain(x, (conv_3x3, np.float32(weights)))
    [[y]] = run_graphkiln(case, target="ref")
    y = y.copy()
    y[0, 0, row, 2] += error
    assert judge(case, giving(y)).fault == fault


@pytest.mark.parametrize(("result", "unjudged"), [([0, 3], 0), ([np.nan, 3], 1), ([1e-4, 3], 1)])
def test_an_element_that_rounding_leaves_open_is_not_judged(result, unjudged):
    verdict = judge(chain([0.1, 1], *ROOT_OF_NOISE), giving(result))
    assert (verdict.fault, verdict.unjudged, verdict.elements) == ("", unjudged, 2)


@pytest.mark.parametrize(("unjudged", "fails"), [(10, False), (11, True)])
def test_a_round_fails_if_too_much_is_not_judged(unjudged, fails):
    assert summarise({0: Verdict(elements=10_000, unjudged=unjudged)}) == fails


def test_a_planted_fault_shrinks_to_its_node_and_is_written_out(tmp_path):
    def mistake_tanh(case):
        nodes = [replace(n, op="Erf") if n.op == "Tanh" else n for n in case.nodes]
        return run_graphkiln(replace(case, nodes=nodes), target="ref")

    case = chain([0.25, -0.5], ("Mul", 3.0), ("Abs",), ("Tanh",), ("Add", 1.0), ("Sqrt",))
    shrink(case, lambda smaller: judge(smaller, mistake_tanh).fault == "cpu").write(tmp_path)
    (node,) = onnx.load(tmp_path / "model.onnx").graph.node
    assert node.op_type == "Tanh"
    assert np.load(tmp_path / "run0.npz")[node.input[0]].tolist() == [0.75, 1.5]
