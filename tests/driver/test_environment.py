import resource

import numpy as np
import pytest

import graphkiln
from tests.small_models import add_relu

RUNS = 200


@pytest.mark.parametrize(("value", "is_on"), [("1", True), ("0", False), ("", False)])
def test_guard_pages_are_on_only_for_1(monkeypatch, value, is_on):
    """They show as page faults, since each run maps its buffers anew."""
    monkeypatch.setenv("GRAPHKILN_GUARD_PAGES", value)
    model, x = graphkiln.compile(add_relu([3]), threads=1), np.ones(3, np.float32)
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    for _ in range(RUNS):
        model.run({"a": x, "b": x})
    assert (resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before >= RUNS) == is_on


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("GRAPHKILN_GUARD_PAGES", "false"),
        ("GRAPHKILN_GUARD_PAGES", "2"),
        ("GRAPHKILN_CACHE_MIB", "off"),
        ("GRAPHKILN_CACHE_MIB", "-1"),
        ("GRAPHKILN_CACHE_MIB", "1G"),
    ],
)
def test_a_value_that_could_be_misread_is_refused(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(graphkiln.Error, match=f'{name} is "{value}"; set it to a whole number'):
        graphkiln.compile(add_relu([3]))
