"""The names of the real package, and the ways to take its place."""

import enum
import inspect
import os
import subprocess
import sys
from pathlib import Path

import onnxruntime as real
import pytest

import graphkiln
import graphkiln.onnxruntime as ours
from tests import small_models as models
from tests.python.onnxruntime_layer.common import X

# Of ONNX Runtime's own formats and providers, and what its `__init__` happens to import.
LEFT_OUT = (
    "ModelPackage",
    "OrtCompileApiFlags",
    "OrtDeviceMemoryType",
    "OrtDeviceVendorId",
    "OrtEpAssigned",
    "OrtEpContextData",
    "OrtExternalInitializerInfo",
    "OrtMemoryInfoDeviceType",
    "OrtSparseFormat",
    "OrtSyncStream",
    "import_capi_exception",
    "_",
)


@pytest.mark.parametrize(
    "name",
    ["InferenceSession", "IOBinding", "OrtDevice", "OrtValue", "RunOptions", "SessionOptions"],
)
def test_public_members(name):
    missing = set(dir(getattr(real, name))) - set(dir(getattr(ours, name)))
    assert {member for member in missing if not member.startswith("_")} == set()


def test_public_names():
    theirs = {name for name, x in vars(real).items() if not inspect.ismodule(x)}
    assert {name for name in theirs - set(dir(ours)) if not name.startswith(LEFT_OUT)} == set()


@pytest.mark.parametrize("name", ["InferenceSession", "IOBinding", "OrtValue"])
def test_arguments_are_named_as_in_the_real_library(name):
    for method, function in inspect.getmembers(getattr(ours, name), inspect.isroutine):
        if not method.startswith("_") or (name, method) == ("InferenceSession", "__init__"):
            got = list(inspect.signature(function).parameters)
            want = list(inspect.signature(getattr(getattr(real, name), method)).parameters)
            is_general = got == ["_", "__"]  # It refuses, or has no effect.
            assert is_general or got == want, method


def test_settings_start_as_in_the_real_library():
    for name in vars(ours.SessionOptions)["__dataclass_fields__"]:
        if not name.startswith("_"):
            got, want = getattr(ours.SessionOptions(), name), getattr(real.SessionOptions(), name)
            assert got == (want if isinstance(want, str) else int(want)), name


@pytest.mark.parametrize("name", [n for n, x in vars(ours).items() if isinstance(x, enum.EnumMeta)])
def test_enumerations(name):
    theirs = {key: int(value) for key, value in getattr(real, name).__members__.items()}
    assert getattr(ours, name).__members__ == theirs


@pytest.fixture
def python(tmp_path):
    """Runs the interpreter in a folder with model.onnx, and gives the words that it prints."""
    (tmp_path / "model.onnx").write_bytes(models.dense_layer(X.T))
    environment = os.environ | {"PYTHONPATH": str(Path(graphkiln.__file__).parents[1])}

    def run(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    return run


USE = """
import sys
import numpy as np
import onnxruntime
from onnxruntime import quantization
from onnxruntime.capi import _pybind_state
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
from onnxruntime.capi.onnxruntime_pybind11_state import NoSuchFile
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.tools import onnx_model_utils

assert quantization.quantize_dynamic is quantize_dynamic
assert _pybind_state.get_available_providers is onnxruntime.get_available_providers
try:
    InferenceSession("missing.onnx")
except NoSuchFile:
    quantize_dynamic("model.onnx", "int8.onnx")
    [y] = InferenceSession("int8.onnx").run(None, {"x": np.float32([[0, 0, 0, 1]])})
    print(onnxruntime.__name__, round(float(y[0, 2])))
assert not any("onnxruntime_pybind11_state.cpython" in line for line in open("/proc/self/maps"))
assert _pybind_state.quantize_matmul_4bits
"""


@pytest.mark.parametrize(
    "swap",
    [
        "import graphkiln.onnxruntime; graphkiln.onnxruntime.install()",
        "import sys, graphkiln.onnxruntime; sys.modules['onnxruntime'] = graphkiln.onnxruntime",
    ],
)
def test_a_swap_brings_the_submodules(python, swap):
    assert python("-c", swap + USE) == ["graphkiln.onnxruntime", "5"]


def test_a_late_swap_warns(python):
    swap = """
import onnxruntime, graphkiln.onnxruntime, pytest
with pytest.warns(UserWarning, match="imported already"):
    graphkiln.onnxruntime.install()
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
print(issubclass(Fail, graphkiln.Error))
"""
    assert python("-c", swap) == ["True"]


UNEDITED = """
import importlib.metadata, multiprocessing, os, subprocess, sys
import neighbour, onnxruntime

def engine():
    return onnxruntime.__name__

if __name__ == "__main__":
    assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
    assert os.path.samefile(sys.path[0], os.path.dirname(__file__))
    subprocess.run([sys.executable, "-c", "import onnxruntime; onnxruntime.install"], check=True)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(engine(), pool.apply(engine), *sys.argv[1:])
"""


@pytest.mark.parametrize("program", [["app/main.py"], ["-m", "main"]])
def test_an_unedited_program_and_its_workers(python, program, tmp_path):
    folder = tmp_path / Path(program[-1]).parent
    folder.mkdir(exist_ok=True)
    (folder / "main.py").write_text(UNEDITED)
    (folder / "neighbour.py").touch()
    printed = python("-m", "graphkiln.onnxruntime", *program, "--", "-m", "--help")
    assert printed == [*["graphkiln.onnxruntime"] * 2, "--", "-m", "--help"]
