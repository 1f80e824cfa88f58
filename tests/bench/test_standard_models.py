"""The benchmark's models, as both of PyTorch's exporters write them."""

import re
import subprocess

import onnxruntime
import pytest

import graphkiln
from bench import models
from bench.arrays import relative_error
from bench.spills.__main__ import kernels_of
from bench.spills.compilers import LIST_KERNELS

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["dynamo", "legacy"])
def paths(request):
    folder = models.CACHE / request.param
    found = models.find(models.STANDARD, folder, legacy=request.param == "legacy")
    return dict(zip(models.STANDARD, found, strict=True))


def test_every_recipe_is_a_standard_model():
    from bench.export_models import RECIPES

    assert tuple(RECIPES) == models.STANDARD


def oracle(path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options).run(None, models.inputs_of(path))


def error_of(path, **options):
    got = graphkiln.compile(path, **options).run(models.inputs_of(path))
    return relative_error(list(got.values()), oracle(path))


def cuda_steps(path, architecture, precision):
    command = [LIST_KERNELS, path, f"sm_{architecture}", precision]
    return subprocess.check_output(command, text=True)


@pytest.mark.parametrize("name", models.STANDARD)
def test_matches_onnxruntime(paths, name):
    for threads in 1, 2:
        assert error_of(paths[name], threads=threads) <= 1e-3


@pytest.mark.parametrize("name", models.STANDARD)
def test_matches_onnxruntime_on_opencl(paths, name):
    assert error_of(paths[name], target="opencl") <= 1e-3


@pytest.mark.parametrize("target", ["cpu", "opencl"])
@pytest.mark.parametrize("name", models.STANDARD)
def test_no_step_falls_back(paths, name, target):
    command = [models.PROGRAM, "perf", paths[name], "--target", target, "-n", "1"]
    profile = subprocess.check_output(command, text=True)
    assert ", 0 on the reference fallback" in profile


@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize("architecture", [75, 90])
class TestCudaKernels:
    @pytest.mark.parametrize("name", models.STANDARD)
    def test_no_step_is_on_the_host(self, paths, name, architecture, precision):
        steps = cuda_steps(paths[name], architecture, precision).splitlines()
        assert {step.partition(":")[0] for step in steps} == {"launch"}

    def test_the_small_detector_takes_few_launches(self, paths, architecture, precision):
        assert cuda_steps(paths["yolo_n_320"], architecture, precision).count("launch:") <= 90

    @pytest.mark.parametrize("name", models.STANDARD)
    def test_no_register_spills(self, paths, name, architecture, precision):
        for kernel in kernels_of(paths[name], f"sm_{architecture}", precision):
            command = [LIST_KERNELS, "--nvrtc", str(architecture)]
            report = subprocess.check_output(command, input=kernel.text, text=True)
            assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}, kernel.description
