"""Finds the models to time, exporting the standard ones on first use."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from bench.arrays import Array, load_arrays

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / "build" / "models"
PROGRAM = ROOT / "build" / "dev" / "graphkiln"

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

# The frozen TensorFlow graphs that export_keras.py makes, with the Keras application of each.
FROZEN = {"keras_mobilenet_v2": "MobileNetV2", "keras_efficientnet_b0": "EfficientNetB0"}


def inputs_of(model: Path) -> dict[str, Array]:
    return load_arrays(model.with_suffix(".npz"))


def outputs_of(model: Path) -> list[str] | None:
    """A frozen graph does not say which tensors are its outputs, so a file beside it does."""
    return model.with_suffix(".outputs").read_text().split() if model.suffix == ".pb" else None


def is_complete(model: Path) -> bool:
    # The exporter writes the inputs last, so an interrupted export is not taken for a model.
    return model.is_file() and model.with_suffix(".npz").is_file()


def path_of(name: str, folder: Path) -> Path:
    if name in FROZEN:
        return CACHE / "keras" / f"{name}.pb"
    return Path(name) if name.endswith((".onnx", ".pb")) else folder / f"{name}.onnx"


def find(names: Sequence[str], folder: Path, legacy: bool = False) -> list[Path]:
    """The file for each name, which is a path ending in .onnx or .pb, or a model's name."""
    paths = [path_of(name, folder) for name in names]
    missing = {name: path for name, path in zip(names, paths, strict=True) if not is_complete(path)}
    for name, path in missing.items():
        if name not in STANDARD and name not in FROZEN:
            raise FileNotFoundError(
                f"{name}: needs {path} and its inputs in {path.with_suffix('.npz')}; "
                f"the standard models are {', '.join([*STANDARD, *FROZEN])}"
            )
    if standard := [name for name in missing if name in STANDARD]:
        export("bench.export_models", standard, folder, ["--legacy"] if legacy else [])
    if frozen := [name for name in missing if name in FROZEN]:
        export("bench.export_keras", frozen, missing[frozen[0]].parent)
    return paths


def export(module: str, names: Sequence[str], folder: Path, flags: Sequence[str] = ()) -> None:
    print(f"exporting to {folder}: {', '.join(names)}", file=sys.stderr)
    command = [sys.executable, "-m", module, str(folder.resolve()), *names, *flags]
    subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)
