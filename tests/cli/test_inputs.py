from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests import small_models as models

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
RGBA = np.random.default_rng(0).integers(0, 256, (5, 7, 4), np.uint8)
RGB = RGBA[..., :3]


@pytest.mark.parametrize(
    "x",
    [
        *(X.astype(dtype) for dtype in "?bhiqBHIQefd"),
        np.asfortranarray(X),
        np.asfortranarray(X.astype(">i2")),
        X.astype(">f8"),
        np.array(2**63 - 1),
        X[:0],
    ],
)
def test_npy(program, x):
    np.save("x.npy", x)
    dtype = x.dtype.newbyteorder("=")
    y = program.outputs(models.identity(x.shape, dtype), "-i", "x.npy")["y"]
    np.testing.assert_array_equal(y, x.astype(dtype), strict=True)


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_npy_versions(program, version):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, X, version)
    np.testing.assert_array_equal(program.outputs(models.identity(None), "-i", "x.npy")["y"], X)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(program, save):
    save("in.npz", b=X[0], a=X)
    y = program.outputs(models.add_relu([2, 3, 4], [3, 4]), "-i", "in.npz")["y"]
    np.testing.assert_array_equal(y, X + X[0])


def test_unnamed_files_take_the_inputs_that_are_left(program):
    np.save("big.npy", X)
    np.save("small=.npy", X[0])
    model = models.add_relu([2, 3, 4], [3, 4])
    y = program.outputs(model, "-i", "small=.npy", "-i", "a=big.npy")["y"]
    np.testing.assert_array_equal(y, X + X[0])


def test_generated_inputs_follow_the_seed(program):
    model = models.identity([100])
    first, again, other = (program.outputs(model, "--seed", seed)["y"] for seed in "112")
    assert first.tolist() == again.tolist() != other.tolist()
    assert 0 <= first.min() < first.max() <= 1
    assert set(program.outputs(models.identity([100], np.int64))["y"]) == {0, 1}


def test_symbolic_sizes_are_set_or_said(program):
    result = program.call("run", models.identity(["n", "h", "w"]), "--size", "h=5")
    assert "y: f32[1, 5, 64]" in result.stdout
    assert "size w = 64" in result.stderr
    assert "size h" not in result.stderr


def test_generated_inputs_take_sizes_from_given_ones(program):
    np.save("a.npy", X)
    assert program.outputs(models.add_relu(["n", 3, "m"]), "-i", "a.npy")["y"].shape == X.shape


@pytest.mark.parametrize(
    ("pixels", "shape", "expected"),
    [
        (RGB, ["n", 3, "h", "w"], RGB.transpose(2, 0, 1)[None]),
        (RGB, [2, 5, 7, 3], np.stack([RGB, RGB])),
        (RGBA, [5, 7, 3], RGB),
        (RGBA, [5, 7, 4], RGBA),
        (RGB[..., 0], [1, 1, 5, 7], RGB[None, None, ..., 0]),
        (RGB[..., 0], [5, 7, 3], RGB[..., [0, 0, 0]]),
        (
            np.uint16([[1, 256], [40000, 65535]]),
            [1, 2, 2],
            np.r_[1, 256, 40000, 65535].reshape(1, 2, 2) / 257,
        ),
    ],
    ids=["nchw", "nhwc-batch", "drops-alpha", "keeps-alpha", "grey", "grey-as-rgb", "16-bit"],
)
def test_images(program, pixels, shape, expected):
    Image.fromarray(pixels).save("in.png")
    y = program.outputs(models.identity(shape), "-i", "in.png")["y"]
    np.testing.assert_allclose(y, expected / 255, rtol=1e-6)


@pytest.mark.parametrize(
    ("mode", "name"),
    [
        *((mode, "in.png") for mode in ["1", "LA", "P"]),
        *((mode, "in.bmp") for mode in ["1", "L", "P", "RGBA"]),
        *((mode, "in.jpg") for mode in ["L", "RGB", "CMYK"]),
    ],
)
def test_every_kind_of_pixel_gives_the_same_colours(program, mode, name):
    Image.fromarray(RGB).convert(mode).save(name, subsampling=0, progressive=mode == "RGB")
    y = program.outputs(models.identity([5, 7, 3]), "-i", name, "--scale", "1")["y"]
    # JPEG leaves the rounding to the decoder.
    np.testing.assert_allclose(y, Image.open(name).convert("RGB"), atol=3 * (name == "in.jpg"))


def exif_of(orientation, endian):
    exif = Image.Exif()
    exif.endian, exif[0x112] = endian, orientation
    return exif.tobytes()


@pytest.mark.parametrize("orientation", range(10))  # 0 and 9 mean nothing.
@pytest.mark.parametrize(("name", "endian"), [("in.jpg", "<"), ("in.png", ">")])
def test_an_image_is_turned_by_its_exif_orientation(program, name, endian, orientation):
    Image.fromarray(RGB).save(name, exif=exif_of(orientation, endian), subsampling=0)
    y = program.outputs(models.identity(["h", "w", 3]), "--ref", "-i", name, "--scale", "1")["y"]
    upright = ImageOps.exif_transpose(Image.open(name))
    assert upright.size == ((5, 7) if 5 <= orientation <= 8 else (7, 5))
    np.testing.assert_allclose(y, upright, atol=3 * (name == "in.jpg"))


@pytest.mark.parametrize(
    ("marker", "contents"),
    [(0xE1, b"http://ns.adobe.com/xap/1.0/\0<x/>"), (0xE2, b"MPF\0"), (0xFE, b"a comment")],
)
def test_exif_is_found_behind_another_segment(program, marker, contents):
    Image.fromarray(RGB).save("in.jpg", exif=exif_of(6, ">"))
    data = Path("in.jpg").read_bytes()
    segment = bytes([0xFF, marker, 0, len(contents) + 2]) + contents
    Path("in.jpg").write_bytes(data[:2] + segment + data[2:])
    y = program.outputs(models.identity(["h", "w", 3]), "--ref", "-i", "in.jpg")["y"]
    assert y.shape == (7, 5, 3)


def test_a_bmp_from_the_top_down(program):
    Image.fromarray(RGB).save("in.bmp")
    data = Path("in.bmp").read_bytes()
    Path("in.bmp").write_bytes(data[:22] + np.int32(-5).tobytes() + data[26:])
    y = program.outputs(models.identity([5, 7, 3], np.uint8), "-i", "in.bmp")["y"]
    np.testing.assert_array_equal(y, RGB[::-1])


@pytest.mark.parametrize("name", ["in.png", "in.jpg", "in.bmp"])
def test_an_image_that_is_cut_short(program, name):
    Image.fromarray(RGB).save(name)
    data = Path(name).read_bytes()
    for size in 20, len(data) - 20:
        Path(name).write_bytes(data[:size])
        assert "cut short" in program.refusal("run", models.identity([5, 7, 3]), "-i", name)


def test_names_with_spaces_and_accents(program):
    folder = Path("Mes modèles, été 2")
    folder.mkdir()
    model, saved, x, y = (folder / name for name in ["a é.onnx", "b é.kiln", "x é.npz", "y é.npz"])
    ports = [models.tensor("entrée 1", X.shape)], [models.tensor("résultat 1", None)]
    model.write_bytes(models.model([models.node("Neg", ["entrée 1"], "résultat 1")], *ports))
    np.savez(x, **{"entrée 1": X})
    program.call_with("compile", model, "-o", saved).check_returncode()
    program.call_with("run", saved, "-i", x, "-o", y).check_returncode()
    np.testing.assert_array_equal(np.load(y)["résultat 1"], -X)


def test_image_scale(program):
    Image.fromarray(RGB).save("in.bmp")
    y = program.outputs(models.identity([5, 7, 3], np.uint8), "-i", "in.bmp")["y"]
    np.testing.assert_array_equal(y, RGB)
    y = program.outputs(models.identity([5, 7, 3]), "-i", "in.bmp", "--scale", "2")["y"]
    np.testing.assert_array_equal(y, 2.0 * RGB)


def test_images_are_resized_bilinearly(program):
    image = Image.fromarray(RGB)
    image.save("in.png")
    y = program.outputs(models.identity([10, 21, 3]), "-i", "in.png", "--scale", "1")["y"]
    # Pillow rounds to a whole number after each of its two passes.
    np.testing.assert_allclose(y, np.asarray(image.resize((21, 10), Image.BILINEAR)), atol=1.01)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-i", "missing.npy"], "missing.npy: cannot read the file"),
        (["-i", "short.npy"], "short.npy: the .npy data is cut short"),
        (["-i", "short.npz"], "short.npz: cannot open it as a .npz file: it is damaged or cut"),
        (["-i", "pointer.npy"], "pointer.npy: this is a Git LFS pointer"),
        (["-i", "text.npy"], "but is string["),
        (["-i", "f64.npy"], 'input "x" must be f32[n, 2], but is f64[3, 2]'),
        (["-i", "other.npz"], 'there is no input "z"; the model takes "x"'),
        (["-i", "z=f64.npy"], 'there is no input "z"'),
        (["-i", "f64.npy", "-i", "f64.npy"], "no input is left"),
        (["-i", "x=f64.npy", "-i", "x=f64.npy"], "given twice"),
        (["-i", "model.onnx"], "no .npy or .npz file"),
        (["-i", "in.png"], 'an image does not fit input "x"'),
        (["--size", "m=3"], 'no symbolic size "m"; the inputs have n'),
        (["--size", "n=-3"], "whole number"),
        (["--size", "n=99999999999999"], 'input "x"'),
        (["--input-shape", "1,2"], "give a name and a value"),
        (["--input-shape", "x=1x2"], '"1x2" is no number or name'),
    ],
)
def test_bad_inputs(program, flags, message):
    np.save("f64.npy", np.ones((3, 2)))
    np.save("text.npy", np.array(["a"]))
    np.savez("other.npz", z=X)
    Path("pointer.npy").write_text("version https://git-lfs.github.com/spec/v1\n")
    Path("short.npy").write_bytes(Path("f64.npy").read_bytes()[:-1])
    Path("short.npz").write_bytes(Path("other.npz").read_bytes()[:-30])
    Image.fromarray(RGB).save("in.png")
    assert message in program.refusal("run", models.identity(["n", 2]), *flags)
