"""Finds the models to time, exporting the standard ones on first use."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from bench.arrays import Array, load_arrays

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / "build" / "models"

# The recipes of export_models.py, which is too slow to import just for their names.
STANDARD = (
    "yolo_n_320",
    "yolo_s_640",
    "resnet50",
    "mobilenet_v2",
    "efficientnet_b0",
    "vit_small",
    "minilm_128",
)


def inputs_of(model: Path) -> dict[str, Array]:
    return load_arrays(model.with_suffix(".npz"))


def is_complete(model: Path) -> bool:
    # The exporter writes the inputs last, so an interrupted export is not taken for a model.
    return model.is_file() and model.with_suffix(".npz").is_file()


def find(names: Sequence[str], folder: Path, legacy: bool = False) -> list[Path]:
    """The file for each name, which is a path ending in .onnx or a model's name in `folder`."""
    paths = [Path(name) if name.endswith(".onnx") else folder / f"{name}.onnx" for name in names]
    missing = {name: path for name, path in zip(names, paths, strict=True) if not is_complete(path)}
    for name, path in missing.items():
        if name not in STANDARD:
            raise FileNotFoundError(
                f"{name}: needs {path} and its inputs in {path.with_suffix('.npz')}; "
                f"the standard models are {', '.join(STANDARD)}"
            )
    if missing:
        export(list(missing), folder, legacy)
    return paths


def export(names: Sequence[str], folder: Path, legacy: bool) -> None:
    print(f"exporting to {folder}: {', '.join(names)}", file=sys.stderr)
    command = [sys.executable, "-m", "bench.export_models", str(folder.resolve()), *names]
    if legacy:
        command.append("--legacy")
    subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)
