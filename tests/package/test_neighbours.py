"""graphkiln lives in one process with other compilers, in whatever order they are imported."""

import os
import subprocess
import sys
from pathlib import Path

import onnx.parser
import pytest

import graphkiln
from tests.package import neighbours


@pytest.mark.slow
@pytest.mark.parametrize(
    "order",
    [
        "graphkiln torch tensorflow onnx numba",
        "numba onnx tensorflow torch graphkiln",
        "tensorflow numba graphkiln onnx torch",
        "torch onnx graphkiln numba tensorflow",
    ],
)
def test_each_package_computes(order, tmp_path):
    onnx.save(onnx.parser.parse_model(neighbours.MODEL), tmp_path / "affine.onnx")
    paths = [str(Path(graphkiln.__file__).parents[1]), *sys.path]
    printed = subprocess.check_output(
        [sys.executable, neighbours.__file__, *order.split()],
        cwd=tmp_path,
        # With no cache, LLVM works for each compilation.
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths), "GRAPHKILN_CACHE_MIB": "0"},
        text=True,
    )
    assert printed.splitlines() == [f"{name} 1 3 5 7 9 11 13 15" for name in order.split() * 2]
