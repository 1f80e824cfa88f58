"""Where weights come from, how much memory they take, and that a compiled model owns them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import graphkiln

from .cases import assert_same, declare, make_model, parse, rand

W = rand(100, 100)
X = rand(1, 100)
MIB = 2**20


def external(name, shape, **entries):
    tensor = TensorProto(name=name, dims=shape, data_type=TensorProto.FLOAT)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def adding(weight, rows=1):
    node = helper.make_node("Add", ["x", "w"], ["y"])
    return make_model([node], [declare("x", np.float32, [rows, 100])], ["y"], [weight])


def write(path, model):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize("offset", [0, 3])
@pytest.mark.parametrize("rows", [0, 1, 100])
def test_external_data(tmp_path, check, offset, rows):
    path = write(tmp_path / "m", adding(external("w", (rows, 100), location="d/w", offset=offset)))
    (tmp_path / "d").mkdir()
    (tmp_path / "d/w").write_bytes(bytes(offset) + W.tobytes())
    assert_same(graphkiln.compile(path, check.target).run({"x": X}), [X + W[:rows]])


def test_external_data_as_onnx_writes_it_for_an_attribute(tmp_path):
    constant = helper.make_node("Constant", [], ["y"], value=numpy_helper.from_array(W))
    model = make_model([constant], [], ["y"])
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, convert_attribute=True)
    assert (tmp_path / "m.onnx").stat().st_size < W.nbytes
    assert_same(graphkiln.compile(tmp_path / "m.onnx").run({}), [W])


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "gone"}, '"gone": cannot find .*gone: No such file'),
        ({"location": "w", "offset": 4}, "40000 bytes from offset 4, but the file has only 40000"),
        ({"location": "w", "offset": 2**63 - 1}, "may be cut short"),
        ({"location": "w", "offset": -4}, '"-4", which is no number of bytes'),
        ({"location": "w", "length": 8}, "takes 40000 bytes, but its external data has length 8"),
        ({"location": "."}, "this is a folder"),
        ({"location": "w\0"}, "no valid location"),
        ({"location": "../private"}, "must be a relative path that stays in the model's folder"),
        ({"location": "{root}/private"}, "must be a relative path"),
        ({"location": "link"}, "a link that leaves the model's folder"),
        ({"location": "up/private"}, "a link that leaves the model's folder"),
    ],
)
def test_bad_external_data(tmp_path, entries, message):
    entries = {**entries, "location": entries["location"].format(root=tmp_path)}
    path = write(tmp_path / "model/m", adding(external("w", W.shape, **entries)))
    W.tofile(tmp_path / "model/w")
    W.tofile(tmp_path / "private")
    (tmp_path / "model/link").symlink_to("../private")
    (tmp_path / "model/up").symlink_to("..")
    with pytest.raises(graphkiln.Error, match=f'tensor "w": .*{message}'):
        graphkiln.compile(path)


def test_bytes_have_no_external_data(check):
    with pytest.raises(graphkiln.Error, match="compile it from its path"):
        check.compile(adding(external("w", W.shape, location="w")))


def test_a_cache_of_links(tmp_path):
    write(tmp_path / "blobs/1a", adding(external("w", W.shape, location="model.data")))
    W.tofile(tmp_path / "blobs/2b")
    snapshot = tmp_path / "snapshots/main"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../blobs/1a")
    (snapshot / "model.data").symlink_to("../../blobs/2b")
    assert_same(graphkiln.compile(snapshot / "model.onnx").run({"x": X}), [X + W])

    (tmp_path / "blobs/2b").rename(tmp_path / "private")
    (tmp_path / "blobs/2b").symlink_to("../private")
    with pytest.raises(graphkiln.Error, match="a link that leaves"):
        graphkiln.compile(snapshot / "model.onnx")


def test_a_weight_that_is_folded_and_then_read_again(check):
    model = parse("""() => (float[] y, float[] same) {
        same = Identity(w)
        alias = Identity(w)
        t = Transpose(w)
        u = Neg(t)
        y = Add(u, alias)
    }""")
    w = rand(200, 200)
    model.graph.initializer.append(numpy_helper.from_array(w, "w"))
    assert_same(check.compile(model).run({}), [w - w.T, w])
    assert_same(check.compile(model, outputs=["y"]).run({}), [w - w.T])


def write_layers(folder, count, width):
    """Each layer moves the elements on by one place, and adds to the first its own number."""
    weights, nodes = [], []
    with (folder / "w").open("wb") as file:
        for i in range(count):
            place = {"location": "w", "offset": file.tell(), "length": 4 * width * width}
            weights.append(external(f"w{i}", (width, width), **place))
            matrix = np.eye(width, k=-1, dtype=np.float32)
            matrix[0, -1] = i
            matrix.tofile(file)
            nodes.append(helper.make_node("Gemm", [f"v{i}", f"w{i}"], [f"v{i + 1}"], transB=1))
    inputs = [declare("v0", np.float32, ["n", width])]
    return write(folder / "m.onnx", make_model(nodes, inputs, [f"v{count}"], weights))


def peak_growth(path, count, width):
    """The bytes that compiling and running those layers add to a new process's peak."""
    script = f"""
import re, graphkiln, numpy as np
def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before = peak()
model = graphkiln.compile({str(path)!r}, threads=1)
(y,) = model.run({{"v0": np.ones((1, {width}), "f4")}}).values()
assert y[0].tolist() == [*reversed(range({count}))] + [1] * ({width} - {count})
print(peak() - before)
"""
    folder = Path(graphkiln.__file__).parents[1]
    return int(subprocess.check_output([sys.executable, "-c", script], cwd=folder))


@pytest.mark.parametrize("is_external", [True, False])
def test_weights_are_held_once(tmp_path, is_external):
    path = write_layers(tmp_path, 40, 1024)
    if not is_external:
        write(path, onnx.load(path))
    assert peak_growth(path, 40, 1024) < 1.4 * 160 * MIB


@pytest.mark.slow
def test_a_model_over_2_gb(tmp_path):
    path = write_layers(tmp_path, 36, 4096)
    assert peak_growth(path, 36, 4096) < 1.1 * 36 * 64 * MIB
    (tmp_path / "w").unlink()


def sparse(indices):
    values = numpy_helper.from_array(np.float32([7, 8]), "w")
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensors(check, indices):
    nodes = [
        helper.make_node("Identity", ["w"], ["y"]),
        helper.make_node("Constant", [], ["z"], sparse_value=sparse(indices)),
    ]
    model = make_model(nodes, [], ["y", "z"], sparse_initializer=[sparse(indices)])
    assert_same(check.compile(model).run({}), 2 * [np.float32([[0, 7, 0], [0, 0, 8]])])


@pytest.mark.parametrize(
    ("indices", "message"),
    [
        ([1, 6], "index 6 is out"),
        ([[0, 3], [1, 0]], "index 3 is out"),
        ([1], "do not fit 2 values"),
    ],
)
def test_bad_sparse_tensors(check, indices, message):
    with pytest.raises(graphkiln.Error, match=f'sparse tensor "w": .*{message}'):
        check.compile(make_model([], [], ["w"], sparse_initializer=[sparse(indices)]))


def test_an_initializer_that_is_also_an_input(check):
    model = adding(numpy_helper.from_array(W, "w"))
    model.graph.input.append(declare("w", np.float32, W.shape))
    with pytest.raises(graphkiln.Error, match=r'"w" has a value in the model.*option "inputs"'):
        check.compile(model).run({"x": X, "w": -W})
    assert_same(check.compile(model, inputs=["x", "w"]).run({"x": X, "w": -W}), [X - W])


def test_weights_that_are_both_packed_and_read_as_they_are(check, tmp_path):
    model = parse("""(float[128, 128] x) => (y, z) {
        y = MatMul(x, w)
        z = Add(x, w)
    }""")
    x, w = rand(128, 128), rand(128, 128, seed=1) / 16
    model.graph.initializer.append(numpy_helper.from_array(w, "w"))
    onnx.save(model, tmp_path / "model.onnx")
    compiled = graphkiln.compile(tmp_path / "model.onnx", target=check.target, threads=1)
    assert_same(compiled.run({"x": x}), [x.astype(np.float64).dot(w).astype(np.float32), x + w])
