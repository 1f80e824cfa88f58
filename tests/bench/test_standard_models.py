"""The benchmark's models, as both of PyTorch's exporters write them."""

import subprocess

import onnxruntime
import pytest

import graphkiln
from bench import models
from bench.arrays import relative_error

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["dynamo", "legacy"])
def paths(request):
    folder = models.CACHE / request.param
    found = models.find(models.STANDARD, folder, legacy=request.param == "legacy")
    return dict(zip(models.STANDARD, found, strict=True))


def test_every_recipe_is_a_standard_model():
    from bench.export_models import RECIPES

    assert tuple(RECIPES) == models.STANDARD


@pytest.mark.parametrize("name", models.STANDARD)
def test_matches_onnxruntime(paths, name):
    inputs = models.inputs_of(paths[name])
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    want = onnxruntime.InferenceSession(paths[name], options).run(None, inputs)
    for threads in 1, 2:
        got = graphkiln.compile(paths[name], threads=threads).run(inputs)
        assert relative_error(list(got.values()), want) <= 1e-3


@pytest.mark.parametrize("name", models.STANDARD)
def test_no_step_falls_back(paths, name):
    command = [models.ROOT / "build" / "dev" / "graphkiln", "perf", paths[name]]
    profile = subprocess.check_output(command, text=True)
    assert ", 0 on the reference fallback" in profile
