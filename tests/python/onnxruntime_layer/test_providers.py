import os
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import graphkiln
import graphkiln.onnxruntime as ours
from graphkiln.onnxruntime import _providers
from graphkiln.onnxruntime.capi import onnxruntime_pybind11_state as errors
from tests.python.onnxruntime_layer.common import CPU, TWO_OUTPUTS, X

CUDA, MIGRAPHX, ROCM = (f"{name}ExecutionProvider" for name in ("CUDA", "MIGraphX", "ROCM"))


def with_gpus(monkeypatch, *gpus, refused=()):
    """Each is a target and a number."""
    monkeypatch.setattr(_providers, "provider_gpus", lambda: gpus)
    monkeypatch.setattr(_providers, "refusal_of", lambda *gpu: "it is broken" * (gpu in refused))


def test_providers_choose_the_target(monkeypatch):
    with_gpus(monkeypatch, ("cuda", 0), ("opencl", 1))
    asked, compile = [], graphkiln.compile

    def record(source, **options):
        asked.append([options.get(name) for name in ("threads", "target", "device", "precision")])
        return compile(source)

    monkeypatch.setattr(graphkiln, "compile", record)
    available = ours.get_available_providers()
    assert (available, ours.get_device()) == ([CUDA, MIGRAPHX, ROCM, CPU], "GPU")

    session = ours.InferenceSession(
        TWO_OUTPUTS, ours.SessionOptions(intra_op_num_threads=3), available
    )
    assert session.get_providers() == [CUDA, CPU]
    session.set_providers([(MIGRAPHX, {"device_id": "0", "migraphx_fp16_enable": True})])
    options = ours.SessionOptions()
    options.add_provider_for_devices(ours.get_ep_devices()[:1], {})
    ours.InferenceSession(TWO_OUTPUTS, options)
    assert asked == [[3, "cuda", 0, "f32"], [3, "opencl", 1, "f16"], [None, "cuda", 0, "f32"]]

    with pytest.raises(errors.EPFail, match=r"needs GPU 1, but this machine has 1"):
        session.set_providers([CUDA], [{"device_id": 1}])
    assert session.get_providers() == [MIGRAPHX, CPU]


def test_a_refused_gpu_keeps_its_device_id(monkeypatch):
    with_gpus(monkeypatch, ("cuda", 0), ("cuda", 1), refused=[("cuda", 0)])
    assert ours.get_available_providers() == [CUDA, CPU]
    assert ours.get_ep_devices()[0].device.device_id == 1
    assert _providers.choose([CUDA], [{"device_id": 1}]).compile_options["device"] == 1
    with pytest.raises(errors.EPFail, match="needs GPU 0, which is refused: it is broken"):
        ours.InferenceSession(TWO_OUTPUTS, providers=[CUDA])
    with pytest.raises(errors.InvalidArgument, match="needs GPU 0, which is refused"):
        ours.OrtValue.ortvalue_from_numpy(X, "cuda")


def test_what_is_not_available_is_passed_over_with_one_warning(monkeypatch):
    with_gpus(monkeypatch)
    assert (ours.get_available_providers(), ours.get_device()) == ([CPU], "CPU")
    with pytest.warns(UserWarning, match=f"{CUDA} needs.*no CoreML.*{ROCM} needs") as caught:
        session = ours.InferenceSession(TWO_OUTPUTS, None, [CUDA, "CoreML", ROCM, CPU])
    assert [warning.filename for warning in caught] == [__file__]
    assert session.get_providers() == [CPU]
    with warnings.catch_warnings(action="error"):
        ours.InferenceSession(TWO_OUTPUTS, providers=[CPU, CUDA])


@pytest.mark.parametrize("providers", [[CUDA], [ROCM, "CoreMLExecutionProvider"]])
def test_no_usable_provider_is_an_error(monkeypatch, providers):
    with_gpus(monkeypatch)
    with pytest.raises(errors.EPFail, match=f"{providers[0]} needs an .* providers are {CPU}"):
        ours.InferenceSession(TWO_OUTPUTS, providers=providers)
    with pytest.raises(errors.InvalidArgument, match='device type "cuda" needs GPU 0'):
        ours.OrtValue.ortvalue_from_numpy(X, "cuda")


def test_a_forked_child_has_the_processor():
    program = """
import os, graphkiln.onnxruntime as ort
ort.get_available_providers()  # Which loads the drivers.
if os.fork() == 0:
    print(*ort.get_available_providers())
else:
    os.wait()
"""
    environment = os.environ | {"PYTHONPATH": str(Path(graphkiln.__file__).parents[1])}
    assert subprocess.check_output(
        [sys.executable, "-c", program], env=environment, text=True
    ).split() == [CPU]
