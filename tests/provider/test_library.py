"""The provider as programs in other languages meet it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime

ROOT = Path(__file__).resolve().parents[2]
SHAPES = ROOT / "examples/shapes.onnx"


def output_of(*command):
    return subprocess.check_output(command, text=True)


def test_it_exports_two_functions_and_is_not_linked_to_onnxruntime(library):
    symbols = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", library)
    assert symbols.split() == ["CreateEpFactories", "ReleaseEpFactory"]
    assert "libonnxruntime" not in output_of("ldd", library)


def test_the_cpp_example(library, tmp_path):
    (runtime,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
    (tmp_path / "libonnxruntime.so.1").symlink_to(runtime)
    example = Path(library).resolve().parent / "provider/libprovider_example.a"
    output_of("clang++-19", example, runtime, f"-Wl,-rpath,{tmp_path}", "-o", tmp_path / "app")
    printed = output_of(tmp_path / "app", library, SHAPES)

    grey = np.full((1, 3, 32, 32), 0.5, np.float32)
    (expected,) = onnxruntime.InferenceSession(SHAPES).run(None, {"image": grey})
    np.testing.assert_allclose([float(p) for p in printed.split()], expected[0], rtol=1e-3)


def test_it_can_be_unregistered_and_registered_again():
    script = f"""
import numpy as np, onnxruntime
from graphkiln import provider
for _ in range(2):
    options = onnxruntime.SessionOptions()
    provider.add_to(options, threads=2)
    session = onnxruntime.InferenceSession({str(SHAPES)!r}, options)
    session.run(None, {{"image": np.zeros((1, 3, 32, 32), np.float32)}})
    print(session.get_providers()[0])
    del session, options
    onnxruntime.unregister_execution_provider_library("graphkiln")
"""
    assert output_of(sys.executable, "-c", script).split() == ["GraphkilnExecutionProvider"] * 2
