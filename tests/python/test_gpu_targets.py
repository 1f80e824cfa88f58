"""The GPU targets as a caller meets them. PoCL stands in where there is no GPU."""

import multiprocessing

import numpy as np
import pytest

import graphkiln
from tests import small_models as models

MODEL = models.add_relu(["n", 4])
X = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)


@pytest.fixture(scope="module")
def model():
    return graphkiln.compile(MODEL, target="opencl")


def check(model):
    y = np.empty_like(X)
    model.run({"a": X, "b": X}, out={"y": y})
    np.testing.assert_array_equal(y, np.maximum(2 * X, 0))


def test_gpu_never_means_the_cpu():
    if any(device.is_gpu for device in graphkiln.devices()):
        return check(graphkiln.compile(MODEL, target="gpu"))
    with pytest.raises(graphkiln.Error, match=r'no GPU was found: .*only with target "opencl"'):
        graphkiln.compile(MODEL, target="gpu")


def test_cuda_needs_its_driver():
    if any(device.target == "cuda" for device in graphkiln.devices()):
        return check(graphkiln.compile(MODEL, target="cuda"))
    with pytest.raises(graphkiln.Error, match=r"CUDA|NVIDIA"):
        graphkiln.compile(MODEL, target="cuda")


@pytest.mark.parametrize("target", ["cuda", "opencl", "gpu"])
def test_a_missing_device_is_refused_though_compiling_must_wait_for_a_run(target):
    with pytest.raises(graphkiln.Error, match=r"no device 99|no GPU|CUDA|NVIDIA"):
        graphkiln.compile(models.sum_over_given_axis(), target=target, device=99)


def test_a_saved_model_keeps_its_target_and_its_kernels(model, tmp_path, monkeypatch):
    check(model)
    model.save(tmp_path / "model.kiln")
    cache = tmp_path / "cache"
    monkeypatch.setenv("GRAPHKILN_CACHE_DIR", str(cache))
    check(graphkiln.load(tmp_path / "model.kiln"))
    assert not list(cache.glob("*/*"))
    check(graphkiln.load(tmp_path / "model.kiln", target="cpu"))
    assert list(cache.glob("*/*"))


def test_a_forked_child_is_refused_and_can_still_use_the_cpu(model):
    def work():
        with pytest.raises(graphkiln.Error, match="does not survive fork"):
            check(model)
        with pytest.raises(graphkiln.Error, match="does not survive fork"):
            graphkiln.compile(MODEL, target="opencl")
        check(graphkiln.compile(MODEL))

    check(model)
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
    check(model)
