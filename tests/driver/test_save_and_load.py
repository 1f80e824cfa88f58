import os
import resource
import struct
from pathlib import Path

import numpy as np
import pytest
import xxhash

import graphkiln
from tests.small_models import add_relu, dense_layer, sum_over_given_axis

RANDOM = np.random.default_rng(0)
# Large enough to stay in its file, and whole numbers, so that the sums are exact.
WEIGHTS = RANDOM.integers(-4, 5, (300, 256)).astype(np.float32)
X = RANDOM.integers(-4, 5, (2, 300)).astype(np.float32)
VERSION_1 = Path(__file__).with_name("version_1.kiln")


def check_dense_layer(model):
    np.testing.assert_array_equal(model.run({"x": X})["y"], np.maximum(X @ WEIGHTS, 0))


def field(number, content):
    """Of a protobuf message, with a length of under 128 bytes."""
    tag = number << 3 | 2
    return (
        bytes([tag] if tag < 128 else [tag & 127 | 128, tag >> 7]) + bytes([len(content)]) + content
    )


def written_by_hand(manifest, files):
    """The file as the manual describes it."""
    sizes = struct.pack("<3Q", 1, 32 + len(manifest) + len(files) + 16, len(manifest))
    covered = b"\x89KILN\r\n\x1a" + sizes + manifest + files
    return covered + xxhash.xxh3_128_digest(covered)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.kiln"


@pytest.fixture
def saved(path):
    graphkiln.compile(dense_layer(WEIGHTS)).save(path)
    return path


def test_a_saved_model_needs_no_compiler_even_when_saved_again(saved, new_cache):
    entries = new_cache()
    graphkiln.load(saved).save(saved)
    check_dense_layer(graphkiln.load(saved))
    assert not entries()


def test_kernels_from_the_cache_are_saved_too(path, new_cache):
    graphkiln.compile(dense_layer(WEIGHTS))
    graphkiln.compile(dense_layer(WEIGHTS)).save(path)
    entries = new_cache()
    graphkiln.load(path)
    assert not entries()


def test_the_kernels_of_earlier_runs_are_saved(path, new_cache):
    model = graphkiln.compile(sum_over_given_axis())
    x = np.float32([[1, 2, 3], [4, 5, 6]])
    model.run({"x": x, "axis": np.int64([0])})
    model.save(path)
    entries = new_cache()
    loaded = graphkiln.load(path)
    assert loaded.run({"x": x, "axis": np.int64([0])})["y"].tolist() == [5, 7, 9]
    assert not entries()
    assert loaded.run({"x": x, "axis": np.int64([1])})["y"].tolist() == [6, 15]
    assert entries()


def test_a_cut_is_kept(path):
    graphkiln.compile(add_relu([2]), inputs=["b", "a"], outputs=["sum", "y"]).save(path)
    loaded = graphkiln.load(path)
    assert [port.name for port in (*loaded.inputs, *loaded.outputs)] == ["b", "a", "sum", "y"]


def test_the_target_is_kept_unless_another_is_asked_for(path, entries):
    graphkiln.compile(dense_layer(WEIGHTS), target="ref").save(path)
    check_dense_layer(graphkiln.load(path))
    assert not entries()
    check_dense_layer(graphkiln.load(path, target="cpu", threads=2))
    assert entries()
    with pytest.raises(graphkiln.Error, match="threads must be"):
        graphkiln.load(path, threads=0)


def test_a_file_of_version_1(entries):
    """It holds relu(x @ w), with w as external data, cut at the product, for two rows."""
    model = graphkiln.load(VERSION_1)
    x, w = np.float32([[1, 2, 3], [-1, 0, 2]]), np.arange(-6, 6).reshape(3, 4)
    assert model.inputs[0].shape == (2, 3)
    np.testing.assert_array_equal(model.run({"x": x})["product"], x @ w)
    assert entries()  # Its kernels are those of another build.


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (field(120, b"disposable"), None),
        (field(4, b"lasting"), "newer release, to read field 4 of the manifest"),
        (field(3, field(9, b"")), "newer release, to read field 9 of the calibration"),
        (field(3, field(1, field(9, b""))), "newer release, to read field 9 of a layer's"),
        (field(3, field(1, field(1, b"y") + b"\x1d\0\0\0\0")), 'layer "y" has scale 0'),
        (field(1, field(15, b"option")), "newer release, to read field 15 of the options"),
        (field(2, field(1, b"data") + b"\x10\x01"), "damaged: its parts do not fit"),
        (b"\x0a\x7f", "damaged: its manifest cannot be read"),
    ],
)
def test_files_written_from_the_manual(path, more, message):
    source = add_relu([1])
    entry = field(2, b"\x10" + bytes([len(source) & 127 | 128, len(source) >> 7]))
    path.write_bytes(written_by_hand(field(1, field(1, b"ref")) + entry + more, source))
    if message:
        with pytest.raises(graphkiln.Error, match=message):
            graphkiln.load(path)
    else:
        assert graphkiln.load(path).run({"a": np.float32([1]), "b": np.float32([2])})["y"] == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda b: b"", "this is empty"),
        (lambda b: b[:20], "cut short after 20 bytes"),
        (lambda b: b[:-1], r"cut short, with \d+ of its \d+ bytes"),
        (lambda b: b + b"\n", "damaged: it is longer"),
        (lambda b: b.replace(b"\r\n", b"\n"), "copied as text"),
        (lambda b: b[:-99] + bytes([b[-99] ^ 1]) + b[-98:], "checksum does not match"),
        (lambda b: b[:8] + b"\2" + b[9:], "format version 2.*upgrade"),
        (lambda b: add_relu([1]), r"not a model that graphkiln saved.*use compile\(\)"),
    ],
)
def test_a_bad_file_is_explained(path, change, message):
    path.write_bytes(change(VERSION_1.read_bytes()))
    with pytest.raises(graphkiln.Error, match=f"model.kiln: .*{message}"):
        graphkiln.load(path)


def test_a_change_of_any_byte_is_noticed(path):
    sound = VERSION_1.read_bytes()
    for position in [*range(64), *range(64, len(sound), 37), len(sound) - 1]:
        path.write_bytes(sound[:position] + bytes([sound[position] ^ 1]) + sound[position + 1 :])
        with pytest.raises(graphkiln.Error):
            graphkiln.load(path)


@pytest.mark.parametrize("source", [VERSION_1, "bytes"])
def test_compile_takes_no_machine_code(source):
    with pytest.raises(graphkiln.Error, match=r"saved model.*load\(\)"):
        graphkiln.compile(VERSION_1.read_bytes() if source == "bytes" else source)


def test_a_failed_save_leaves_the_old_file(saved):
    before, model = saved.read_bytes(), graphkiln.load(saved)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        with pytest.raises(graphkiln.Error, match="cannot write the file: File too large"):
            model.save(saved)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_saving_keeps_links_and_permissions(saved):
    link = saved.with_name("link")
    link.symlink_to(saved)
    saved.chmod(0o640)
    graphkiln.load(VERSION_1).save(link)
    assert link.is_symlink()
    assert saved.stat().st_mode & 0o777 == 0o640
    assert graphkiln.load(saved).outputs[0].name == "product"


def test_places_that_cannot_hold_a_file(tmp_path):
    model = graphkiln.load(VERSION_1)
    os.mkfifo(tmp_path / "pipe")
    for name, message in {".": "a folder", "pipe": "a pipe", "none/m": "No such file"}.items():
        with pytest.raises(graphkiln.Error, match=message):
            model.save(tmp_path / name)
