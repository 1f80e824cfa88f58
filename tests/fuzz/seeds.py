"""Small, sound files from which fuzzing starts.

Most are the models that the importers' tests compile, for which this is a pytest plugin.
"""

import contextlib
import hashlib
import importlib
import io
import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import graphkiln

TESTS = Path(__file__).parents[1]
MOST_BYTES = 32_000
SAVED_MODEL_FILES = (
    "saved_model.pb",
    "variables/variables.index",
    "variables/variables.data-00000-of-00001",
)


def keep(folder, content):
    if len(content) <= MOST_BYTES:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / hashlib.sha1(content).hexdigest()).write_bytes(content)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def packed(folder):
    """A SavedModel, as saved_model.cpp takes it."""
    paths = [folder / name for name in SAVED_MODEL_FILES]
    files = [path.read_bytes() if path.is_file() else b"" for path in paths]
    return b"".join(
        varint(field << 3 | 2) + varint(len(file)) + file for field, file in enumerate(files, 1)
    )


def keep_source(corpus, source):
    if isinstance(source, bytes) and source[4:8] == b"TFL3":
        keep(corpus / "tflite", source)
    elif isinstance(source, bytes):
        keep(corpus / ("graph_def" if source.startswith(b"\n") else "onnx"), source)
    elif isinstance(source, Path) and source.is_dir():
        keep(corpus / "saved_model", packed(source))


def pytest_addoption(parser):
    parser.addoption("--corpus", type=Path)


@pytest.fixture(autouse=True, scope="session")
def harvest(pytestconfig):
    compile_model = graphkiln.compile

    def keep_and_compile(source, *args, **options):
        keep_source(pytestconfig.getoption("corpus"), source)
        return compile_model(source, *args, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(graphkiln, "compile", keep_and_compile)
        yield


def keep_tested_models(corpus):
    tests = [TESTS / "import", TESTS / "backend", "-k", "not cpu"]
    plugin = ["-p", __name__, f"--corpus={corpus}"]
    subprocess.run([sys.executable, "-m", "pytest", *tests, *plugin], check=True)


def keep_modules(corpus, scratch):
    """SavedModels of TensorFlow 2, whose variables are found through its graph of objects."""
    tf = importlib.import_module("tensorflow")
    module = tf.Module()
    module.w = tf.Variable([[1.0, 2.0], [3.0, 4.0]])
    for function in (
        lambda x: x @ module.w,
        lambda x: tf.cond(x[0, 0] > 0, lambda: x + module.w, lambda: -x),
        lambda x: tf.map_fn(lambda row: row * module.w[0], x),
    ):
        traced = tf.function(function, [tf.TensorSpec([None, 2])], autograph=False)
        tf.saved_model.save(module, scratch / "module", traced)
        keep_source(corpus, scratch / "module")


def keep_saved_models(corpus, scratch):
    for path in (TESTS / "driver").glob("*.kiln"):
        keep(corpus / "kiln", path.read_bytes())
    for path in sorted([*corpus.glob("onnx/*"), *corpus.glob("graph_def/*")])[::100]:
        with contextlib.suppress(graphkiln.Error):  # Some tests are of refusals.
            graphkiln.compile(path, target="ref", threads=1).save(scratch / "model.kiln")
            keep(corpus / "kiln", (scratch / "model.kiln").read_bytes())


def keep_arrays(corpus):
    for dtype, shape, order in itertools.product(["<f4", ">i2", "?"], [(), (0,), (2, 3)], "CF"):
        np.save(file := io.BytesIO(), np.ones(shape, dtype, order))
        keep(corpus / "npy", file.getvalue())


def make_seeds(corpus):
    keep_tested_models(corpus)
    with tempfile.TemporaryDirectory() as scratch:
        keep_modules(corpus, Path(scratch))
        keep_saved_models(corpus, Path(scratch))
    keep_arrays(corpus)
