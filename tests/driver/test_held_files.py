"""A model's files are held open, not copied, and are never read once they have changed."""

import os
import resource

import numpy as np
import onnx
import pytest

import graphkiln
from tests import small_models as models
from tests.small_models import node, tensor

RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.integers(-4, 5, (300, 256)).astype(np.float32)  # Their sums are exact.
X = RANDOM.integers(-4, 5, (2, 300)).astype(np.float32)
CHANGED = r"m\.(onnx|data|kiln) was overwritten"


def summed_layer():
    """y = sum(x @ w) over an axis that each run gives, and so is compiled for."""
    nodes = [node("MatMul", ["x", "w"], "h"), node("ReduceSum", ["h", "axis"], "y", keepdims=0)]
    inputs = [tensor("x", [2, 300]), tensor("axis", [1], np.int64)]
    return onnx.load_from_string(models.model(nodes, inputs, [tensor("y", None)], w=WEIGHTS))


def check_sum(model, axis):
    y = model.run({"x": X, "axis": np.int64([axis])})["y"]
    np.testing.assert_array_equal(y, (X @ WEIGHTS).sum(axis))


@pytest.fixture(params=["whole", "external", "saved"])
def opened(request, tmp_path):
    """A model that has compiled nothing yet, and the file that holds its weights."""
    path = tmp_path / "m.onnx"
    is_external = request.param == "external"
    onnx.save(summed_layer(), path, save_as_external_data=is_external, location="m.data")
    if request.param != "saved":
        return graphkiln.compile(path), tmp_path / "m.data" if is_external else path
    graphkiln.compile(path).save(tmp_path / "m.kiln")
    return graphkiln.load(tmp_path / "m.kiln"), tmp_path / "m.kiln"


def flip_a_weight_and_hide_it(path):
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(before.st_size // 2)
        file.write(b"\x41" * 4)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def replace(path):
    path.with_name("new").write_bytes(bytes(path.stat().st_size))
    path.with_name("new").replace(path)


OVERWRITES = [flip_a_weight_and_hide_it, lambda path: path.write_bytes(b"")]


@pytest.mark.parametrize("change", [os.unlink, replace, os.utime])
def test_removing_replacing_or_touching_a_file_is_harmless(opened, change, tmp_path):
    model, path = opened
    change(path)
    check_sum(model, 0)
    model.save(tmp_path / "again.kiln")
    check_sum(graphkiln.load(tmp_path / "again.kiln"), 1)


@pytest.mark.parametrize("overwrite", OVERWRITES)
def test_what_needs_an_overwritten_file_fails(opened, overwrite, tmp_path):
    model, path = opened
    overwrite(path)
    for _ in range(2):
        with pytest.raises(graphkiln.Error, match=CHANGED):
            check_sum(model, 0)
    with pytest.raises(graphkiln.Error, match=CHANGED):
        model.save(tmp_path / "again.kiln")
    assert not (tmp_path / "again.kiln").exists()


@pytest.mark.parametrize("overwrite", OVERWRITES)
def test_a_specialisation_takes_its_weights_from_the_one_before(opened, overwrite):
    model, path = opened
    check_sum(model, 0)
    overwrite(path)
    check_sum(model, 1)
    assert model.compile_count == 2


def test_a_model_can_be_saved_over_the_file_that_it_was_loaded_from(opened):
    model, path = opened
    model.save(path)
    check_sum(model, 0)
    check_sum(graphkiln.load(path), 1)


def test_compiling_a_file_writes_no_copy(tmp_path, monkeypatch):
    def written():
        with open("/proc/self/io") as file:
            return int(dict(line.split() for line in file)["wchar:"])

    onnx.save(summed_layer(), tmp_path / "m.onnx")
    monkeypatch.setenv("GRAPHKILN_CACHE_MIB", "0")
    before = written()
    check_sum(graphkiln.compile(tmp_path / "m.onnx"), 0)
    assert written() - before < 4096


@pytest.mark.parametrize("scratch_folder", [".", "none"])
def test_bytes_are_copied(tmp_path, monkeypatch, scratch_folder):
    monkeypatch.setenv("TMPDIR", str(tmp_path / scratch_folder))
    source = bytearray(summed_layer().SerializeToString())
    model = graphkiln.compile(source)
    source[:] = bytes(len(source))
    assert not list(tmp_path.iterdir())
    check_sum(model, 0)
    model.save(tmp_path / "m.kiln")
    check_sum(graphkiln.load(tmp_path / "m.kiln"), 1)


def test_a_model_with_more_files_than_a_process_may_open(tmp_path):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = max(map(int, os.listdir("/proc/self/fd"))) + 20
    nodes = [node("Add", [f"v{i}", f"w{i}"], f"v{i + 1}") for i in range(40)]
    weights = {f"w{i}": WEIGHTS for i in range(40)}
    ports = [tensor("v0", [1])], [tensor("v40", None)]
    source = onnx.load_from_string(models.model(nodes, *ports, **weights))
    onnx.save(source, tmp_path / "m", save_as_external_data=True, all_tensors_to_one_file=False)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
    try:
        model = graphkiln.compile(tmp_path / "m")
        for i in range(0, 40, 2):
            (tmp_path / f"w{i}").unlink()
        model.save(tmp_path / "m.kiln")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    model = graphkiln.load(tmp_path / "m.kiln")
    np.testing.assert_array_equal(model.run({"v0": np.float32([0])})["v40"], 40 * WEIGHTS)
