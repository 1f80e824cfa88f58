"""What a clone or a download leaves in place of a file, and the names that people give files."""

import numpy as np
import onnx
import pytest

import graphkiln
from tests.small_models import dense_layer

# Fewer bytes than a pointer or a page has, so that either could pass for them.
WEIGHTS = np.float32([[1, 2], [3, 4]])
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 16\n"


def write_model(path, data, weights=WEIGHTS):
    source = onnx.load_from_string(dense_layer(weights))
    onnx.save(source, path, save_as_external_data=True, location=data, size_threshold=0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (POINTER, "Git LFS pointer.*git lfs pull"),
        (POINTER.replace(b"\n", b"\r\n"), "Git LFS pointer"),
        (b"<!doctype html><title>Sign in</title>", "HTML"),
        (b"\n\n\n\n\n\n<!DOCTYPE html>\n<html>", "HTML"),
        (b'\xef\xbb\xbf<HTML lang="en"><body>', "HTML"),
        (b'<?xml version="1.0"?><Error>AccessDenied</Error>', "XML"),
    ],
)
@pytest.mark.parametrize(
    ("name", "where"), [("m.onnx", "m.onnx"), ("data", 'data "data"'), ("m.kiln", "m.kiln")]
)
def test_the_file_and_the_cause_are_named(tmp_path, name, where, content, message):
    write_model(tmp_path / "m.onnx", "data")
    (tmp_path / name).write_bytes(content)
    with pytest.raises(graphkiln.Error, match=f"{where}: this is .*{message}"):
        if name == "m.kiln":
            graphkiln.load(tmp_path / name)
        else:
            graphkiln.compile(tmp_path / "m.onnx")


@pytest.mark.parametrize("start", [b"<<<<<<<<", b"\n\n <htm?", b"<html???", b"version?"])
def test_weights_may_look_like_text(tmp_path, start):
    weights = np.frombuffer(start, np.float32).reshape(1, 2)
    write_model(tmp_path / "m.onnx", "data", weights)
    y = graphkiln.compile(tmp_path / "m.onnx", "ref").run({"x": np.float32([[1]])})["y"]
    np.testing.assert_array_equal(y, weights)


def test_paths_with_spaces_and_accents(tmp_path, monkeypatch):
    folder = tmp_path / "Mes modèles (模型)"
    folder.mkdir()
    monkeypatch.setenv("GRAPHKILN_CACHE_DIR", str(folder / "cache à part"))
    write_model(folder / "réseau 1.onnx", "poids à part")
    graphkiln.compile(folder / "réseau 1.onnx").save(folder / "réseau 1.kiln")
    model = graphkiln.load(folder / "réseau 1.kiln")
    assert model.run({"x": np.float32([[1, 1]])})["y"].tolist() == [[4, 6]]
    assert list(folder.glob("cache à part/*/*"))
