"""The caller's floating-point mode reaches no result, and is left as it was."""

import ctypes
import platform

import numpy as np
import pytest

import graphkiln
from tests.small_models import model, node, tensor

LIBM = ctypes.CDLL("libm.so.6")
UPWARD = {"x86_64": 0x800, "aarch64": 0x400000}[platform.machine()]


@pytest.mark.parametrize("target", ["cpu", "ref"])
def test_folding_and_running_round_to_nearest(target):
    one = np.ones(1, np.float32)
    source = model(
        [node("Add", ["one", "tiny"], "folded"), node("Add", ["x", "tiny"], "y")],
        [tensor("x", [1])],
        [tensor("folded", [1]), tensor("y", [1])],
        one=one,
        tiny=one * np.float32(1e-10),
    )
    LIBM.fesetround(UPWARD)
    try:
        results = graphkiln.compile(source, target=target).run({"x": one})
        assert LIBM.fegetround() == UPWARD
    finally:
        LIBM.fesetround(0)
    assert [y.item() for y in results.values()] == [1, 1]
