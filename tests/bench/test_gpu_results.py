import json

import pytest

from bench.gpu.results import COMPILED, DEVICE, EAGER, HOST, Result, as_json, markdown


def timed(model, ours, eager, compiled, **more):
    blocks = {DEVICE: [ours], HOST: [100.0], EAGER: [eager], COMPILED: [compiled]}
    return Result(model, 1, "f16", blocks, **more)


def test_the_mean_is_over_the_faster_mode_and_leaves_out_failures():
    results = [timed("a", 1, 2, 5), timed("b", 1, 9, 8), timed("c", 1, 50, 50, failures=["wrong"])]
    means = json.loads(as_json({}, results))["geometric_means"]
    assert means == {"batch 1, f16": pytest.approx(4)}
    assert "4.00x" in markdown({}, results)
    assert "- c, batch 1, f16: wrong" in markdown({}, results)


@pytest.mark.parametrize(
    ("precision", "error", "fails"),
    [("f32", 9e-4, False), ("f32", 2e-3, True), ("f16", 9e-3, False), ("f16", 2e-2, True)],
)
def test_only_f16_may_be_as_far_off_as_pytorch(precision, error, fails):
    result = Result("a", 1, precision, errors={DEVICE: error, EAGER: 5e-3})
    result.check_errors()
    assert bool(result.failures) == fails
