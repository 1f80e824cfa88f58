"""A quick round of random graphs, and checks that the judge and the shrinker do their jobs."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from tests.random_graphs.case import Case
from tests.random_graphs.draft import Draft
from tests.random_graphs.generate import generate
from tests.random_graphs.judge import judge, run_graphkiln
from tests.random_graphs.shrink import shrink


@pytest.mark.parametrize("seed", range(30))
def test_cpu_ref_and_onnxruntime_agree(seed):
    verdict = judge(generate(seed))
    assert not verdict.fault, f"{verdict.detail}; to shrink it: ./dev graphs 1 --first {seed}"


def test_a_seed_always_gives_the_same_case():
    first, second = generate(3), generate(3)
    assert first.model() == second.model()
    np.testing.assert_equal(first.feeds(), second.feeds())


def chain(x, *steps):
    """A case in which each step, an operator and its constants, works on the result before it."""
    g = Draft(0)
    g.runs = [{"x": np.array(x, np.float32)}]
    y = "x"
    for op, *constants in steps:
        y = g.op(op, y, *constants)
    return Case(g.nodes, [y], g.constants, g.runs)


def giving(result):
    return lambda _: [[np.array(result, np.float32)]]


@pytest.mark.parametrize(
    ("x", "steps", "result", "fault"),
    [
        ([1, 1e-9], [("Mul", 3.0)], [3.0000002, 3e-9], ""),
        ([1, 1e-9], [("Mul", 3.0)], [3.0001, 3e-9], "cpu"),
        ([1, 1e-9], [("Mul", 3.0)], [3, 0], "cpu"),  # A large neighbour is no excuse.
        ([1], [("Neg",)], [-1.0000001], "cpu"),  # Nothing rounds.
        ([1], [("Neg",)], [[-1]], "cpu"),
        ([0.1], [("Mul", 10.0), ("Floor",)], [0], ""),  # a near-tie
        ([0.11], [("Mul", 10.0), ("Floor",)], [0], "cpu"),
        ([np.inf], [("Mul", 3.0)], [np.nan], "cpu"),
        ([np.nan], [("Relu",)], [0], "cpu"),
    ],
)
def test_the_judge_excuses_rounding_and_nothing_else(x, steps, result, fault):
    assert judge(chain(x, *steps), giving(result)).fault == fault


def test_a_planted_fault_shrinks_to_its_node_and_is_written_out(tmp_path):
    def mistake_tanh(case):
        nodes = [replace(n, op="Erf") if n.op == "Tanh" else n for n in case.nodes]
        return run_graphkiln(replace(case, nodes=nodes), target="ref")

    case = chain([0.25, -0.5], ("Mul", 3.0), ("Abs",), ("Tanh",), ("Add", 1.0), ("Sqrt",))
    shrink(case, lambda smaller: judge(smaller, mistake_tanh).fault == "cpu").write(tmp_path)
    (node,) = onnx.load(tmp_path / "model.onnx").graph.node
    assert node.op_type == "Tanh"
    assert np.load(tmp_path / "run0.npz")[node.input[0]].tolist() == [0.75, 1.5]
