"""The models and their inputs, which are downloaded or exported on first use."""

import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bench.arrays import Array, load_arrays
from bench.models import CACHE, ROOT

Feed = dict[str, Array]

MINILM = "Xenova/all-MiniLM-L6-v2"


class Unavailable(Exception):
    """A download failed."""


@dataclass(frozen=True)
class Entry:
    make: Callable[[Path], None]  # Writes the model there, and then its runs.
    original: str | None = None  # The f32 model, where this one is a rounded copy.
    optional: bool = False  # Not every mirror of the hub has it.


def find(name: str) -> Path:
    model = CACHE / "real" / name / "model.onnx"
    if not (model.is_file() and _run_path(model, 0).is_file()):
        print(f"preparing {model}", file=sys.stderr)
        model.parent.mkdir(parents=True, exist_ok=True)
        CATALOGUE[name].make(model)
    return model


def run_paths(model: Path) -> list[Path]:
    return sorted(model.parent.glob("run*.npz"))


def save_runs(model: Path, feeds: Sequence[Feed]) -> None:
    # The first is written last, so that an interrupted export is not taken for a model.
    for index, feed in reversed(list(enumerate(feeds))):
        np.savez(_run_path(model, index), allow_pickle=False, **feed)


def sentences(batch: int, length: int) -> Feed:
    """MiniLM's inputs. Each sentence has one more token of padding than the one before."""
    ids = np.random.default_rng(length).integers(1000, 30000, (batch, length))
    mask = (np.arange(length) < length - np.arange(batch)[:, None]).astype(np.int64)
    return {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def _run_path(model: Path, index: int) -> Path:
    return model.with_name(f"run{index}.npz")


def download(repository: str, file: str, model: Path) -> None:
    from huggingface_hub import errors, hf_hub_download

    try:
        cached = hf_hub_download(repository, file, cache_dir=CACHE / "hub")
    except (errors.EntryNotFoundError, OSError) as error:
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise Unavailable(f"cannot download {file} of {repository}: {cause}") from error
    model.unlink(missing_ok=True)
    model.hardlink_to(Path(cached).resolve())


def _minilm(file: str, model: Path) -> None:
    download(MINILM, f"onnx/{file}", model)
    save_runs(model, [sentences(3, 17), sentences(1, 128), sentences(1, 1)])


def _minilm_halved(model: Path) -> None:
    import onnx
    from onnxruntime.transformers.float16 import convert_float_to_float16

    original = find("minilm")
    onnx.save(convert_float_to_float16(onnx.load(original), keep_io_types=True), model)
    save_runs(model, [load_arrays(path) for path in run_paths(original)])


def _piper(model: Path) -> None:
    def phonemes(count: int) -> Feed:
        ids = np.random.default_rng(count).integers(14, 60, (1, count))
        ids[:, 1::2] = 0  # Piper puts padding between phonemes.
        scales = np.array([0, 1, 0], np.float32)  # Noise, length, and noise of the durations.
        return {"input": ids, "input_lengths": np.array([count]), "scales": scales}

    download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", model)
    save_runs(model, [phonemes(31), phonemes(101), phonemes(3)])


def _export(name: str, model: Path) -> None:
    command = [sys.executable, "-m", "bench.real.export", name, str(model)]
    subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)


CATALOGUE = {
    "minilm": Entry(partial(_minilm, "model.onnx")),
    "minilm_fp16": Entry(partial(_minilm, "model_fp16.onnx"), "minilm", optional=True),
    "minilm_halved": Entry(_minilm_halved, "minilm"),
    "minilm_quantized": Entry(partial(_minilm, "model_quantized.onnx"), "minilm"),
    "piper": Entry(_piper),
} | {
    name: Entry(partial(_export, name))
    for name in ("rt_detr", "clip", "whisper_encoder", "gpt2", "detector_nms")
}
