from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import graphkiln
from tests.small_models import dense_layer, model, node, tensor

RANDOM = np.random.default_rng(0)
DENSE = dense_layer(RANDOM.standard_normal((6, 4), np.float32))
X = RANDOM.standard_normal((3, 2, 6), np.float32)


@pytest.fixture
def folder(program):
    Path("samples/more").mkdir(parents=True)
    return Path("samples")


def quantize(program, source, *flags):
    Path("model.onnx").write_bytes(source)
    return program.call_with("quantize", "model.onnx", "samples", "-o", "out.kiln", *flags)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ([], {}),
        (["--estimator", "minmax", "--operators", "matmul"], {"estimator": "minmax"}),
        (["--percentile", "90"], {"estimator": "percentile", "percentile": 90}),
        (["--max-error", "0"], {"max_error": 0}),
    ],
)
def test_a_folder_of_arrays_among_stray_files(program, folder, flags, options):
    np.savez(folder / "a.npz", x=X[0])
    np.save(folder / "b.npy", X[1])
    np.savez(folder / "more" / "c.npz", x=X[2])
    (folder / ".git").mkdir()
    for stray in "README.txt", "Thumbs.db", ".DS_Store", "._a.npz", ".git/d.npz":
        (folder / stray).write_text("stray")
    result = quantize(program, DENSE, *flags)

    samples = [{"x": x} for x in X]
    want = graphkiln.quantize_int8(graphkiln.compile(DENSE), samples, **options).quantization
    assert graphkiln.load("out.kiln").quantization == want
    skipped = "skipped 2 files of another kind, such as samples/README.txt"
    assert result.stderr.strip() == f"{skipped}\n{want.note}".strip()
    [layer] = want.layers
    _, row, summary, _ = result.stdout.splitlines()
    assert row.split() == [f"{layer.error:.4f}", "int8" if layer.is_int8 else "float", "product"]
    assert summary.endswith(f"on 3 samples is {want.error:.4f}")


@pytest.mark.parametrize(("flags", "in_float"), [([], 1), (["--max-error", "inf"], 0)])
def test_there_is_a_budget_unless_it_is_lifted(program, folder, flags, in_float):
    weights, x = np.eye(6, dtype=np.float32), X[0].copy()
    weights[0], x[:, 0] = 0, 1000  # This leaves no codes for the columns that count.
    np.save(folder / "a.npy", x)
    result = quantize(program, dense_layer(weights), *flags)
    assert f"{1 - in_float} of 1 layer in int8, and {in_float} in float;" in result.stdout
    assert ("no faster" in result.stderr) == bool(in_float)


def test_images_of_several_sizes(program, folder):
    ports = [tensor("x", [1, 3, "h", "w"])], [tensor("y", None)]
    source = model([node("Conv", ["x", "w"], "y")], *ports, w=np.ones((1, 3, 1, 1), np.float32))
    Image.new("RGB", (5, 4), (10, 20, 30)).save(folder / "a.PNG")
    Image.new("L", (5, 4), 7).save(folder / "b.jpg")
    Image.new("RGB", (3, 6), (0, 200, 0)).save(folder / "c.bmp")
    result = quantize(program, source, "--scale", "0.5", "--estimator", "minmax")
    assert result.stderr.count("f32[1, 3, 4, 5]") == 1
    # Each channel is clipped at the brightest pixel.
    y = graphkiln.load("out.kiln").run({"x": np.full((1, 3, 1, 1), 999, np.float32)})["y"]
    assert y.item() == pytest.approx(300)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: path.write_bytes(b""), "no .npy or .npz file"),
        (lambda path: path.write_bytes(Path("samples/a.npz").read_bytes()[:99]), "cut short"),
        (lambda path: path.symlink_to("gone"), "No such file"),
        (lambda path: np.savez(path, image=X[0]), 'there is no input "image"'),
        (lambda path: np.savez(path, x=X[0].T), "[6, 2]"),
        (lambda path: np.savez(path, x=X[0] + np.inf), 'input "x" holds inf'),
        (np.savez, 'input "x" (f32[batch, 6]) is missing'),
    ],
)
def test_a_bad_sample_is_named(program, folder, write, message):
    np.savez(folder / "a.npz", x=X[0])
    write(folder / "b.npz")
    result = quantize(program, DENSE)
    assert result.returncode == 1
    assert result.stderr.startswith("graphkiln: samples/b.npz: ")
    assert message in result.stderr
    assert not Path("out.kiln").exists()


def test_a_folder_that_is_missing_or_has_no_samples(program):
    assert "samples: cannot list the samples: No such file" in quantize(program, DENSE).stderr
    Path("samples").mkdir()
    assert "samples: there is no .npz, .npy, PNG" in quantize(program, DENSE).stderr
