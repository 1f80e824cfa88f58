"""A program that ends while daemon threads are in the library."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import graphkiln
from tests import small_models as models

PROGRAM = """
import graphkiln, numpy, os, sys, threading, time

dense, counter = map(graphkiln.compile, sys.argv[1:])
x = numpy.ones((64, 256), numpy.float32)
started = threading.Event()

class Slow:
    "Gives up the GIL inside run, while its input is being read."
    def __dlpack_device__(self):
        return x.__dlpack_device__()
    def __dlpack__(self, **options):
        while True:
            time.sleep(0.001)

class Lingering:
    "Lets the other thread ask for the GIL during finalisation."
    def __del__(self, sleep=time.sleep):
        sleep(0.05)

def work():
    started.set()
    while True:
        {}

sys.modules["lingering"] = Lingering()
threading.Thread(target=work, daemon=True).start()
started.wait()
time.sleep(0.05)
if os.fork():  # The child exits without the thread.
    assert os.wait()[1] == 0
"""


@pytest.mark.parametrize(
    "work",
    [
        "dense.run({'x': x})",
        "dense.run({'x': Slow()})",
        "counter.run({'n': numpy.array(-1)})",  # It never ends.
        "graphkiln.compile(sys.argv[1])",
        "graphkiln.quantize_int8(dense, [{'x': x}])",
    ],
)
def test_it_exits_cleanly(work, tmp_path):
    paths = tmp_path / "dense.onnx", tmp_path / "counter.onnx"
    paths[0].write_bytes(models.dense_layer(np.ones((256, 256), np.float32)))
    paths[1].write_bytes(models.count_to_n())
    settings = {"PYTHONPATH": str(Path(graphkiln.__file__).parents[1]), "GRAPHKILN_CACHE_MIB": "0"}
    command = [sys.executable, "-W", "ignore", "-c", PROGRAM.format(work), *paths]
    result = subprocess.run(command, env=os.environ | settings, capture_output=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, b"")
