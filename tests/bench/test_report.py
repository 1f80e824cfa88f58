import json

import pytest

from bench.measure import Comparison, Timing
from bench.report import Report, geometric_means


def comparison(model, **blocks_ms):
    timings = {name: Timing("1.0", 0.25, 64, 0, blocks) for name, blocks in blocks_ms.items()}
    return Comparison(model, 1, timings)


def cells(report):
    rows = [line for line in report.markdown().splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in rows]


@pytest.fixture
def report():
    small = comparison("small", a=[1], b=[2], c=[4])
    large = comparison("large", a=[10], b=[80], c=[5])
    return Report("Some CPU", 1, [small, large], ["odd: c crashed"])


def test_ratios_are_taken_within_a_round():
    # The ratio of the two medians would be 1.5.
    assert comparison("m", a=[1, 2, 10], b=[2, 3, 20]).speedups() == {"b": 2}


def test_markdown(report):
    assert cells(report)[0] == ["model", "a ms", "b ms", "c ms", "vs b", "vs c", "vs best rival"]
    assert cells(report)[2:5] == [
        ["small", "1.000", "2.000", "4.000", "2.00x", "4.00x", "2.00x"],
        ["large", "10.00", "80.00", "5.000", "8.00x", "0.50x", "0.50x"],
        ["geometric mean", "", "", "", "4.00x", "1.41x", "1.00x"],
    ]
    assert cells(report)[-1] == ["large", "0.25", "0.25", "0.25", "64", "64", "64"]
    for fact in "Some CPU", "a 1.0, b 1.0, c 1.0", "- odd: c crashed":
        assert fact in report.markdown()


def test_json(report):
    content = json.loads(report.json())
    assert content["comparisons"][1]["timings"]["b"]["blocks_ms"] == [80]
    assert content["geometric_means"]["1"] == pytest.approx({"b": 4, "c": 2**0.5, "best rival": 1})


def test_one_engine_has_no_ratios():
    rows = cells(Report("Some CPU", 1, [comparison("m", a=[3])]))
    assert [rows[0], rows[2]] == [["model", "a ms"], ["m", "3.000"]]


def test_a_rival_that_skips_a_model_has_the_mean_of_the_others():

    ours = {"graphkiln-f16": [1], "graphkiln": [1.5], "x": [8], "y": [9]}
    group = [comparison("a", **ours), comparison("b", **ours, ncnn=[2])]
    means = {"graphkiln": 1.5, "x": 8, "y": 9, "ncnn": 2, "best rival": 4}
    assert geometric_means(group) == pytest.approx(means)
    assert "| vs ncnn |" in Report("cpu", 1, group).markdown()
