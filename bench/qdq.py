"""Quantised copies of models, made by ONNX Runtime's static quantiser."""

import shutil
import sys
import tempfile
from pathlib import Path

from bench.arrays import Array
from bench.engines import OnnxRuntime
from bench.models import inputs_of, is_complete


class _Samples:
    """A CalibrationDataReader, which ONNX Runtime knows by this one method."""

    def __init__(self, samples: list[dict[str, Array]]) -> None:
        self._rest = iter(samples)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._rest, None)


def find(model: Path, folder: Path) -> Path:
    """The copy of `model` in `folder`, with its inputs beside it. It is made on first use."""
    copy = folder / model.name
    if copy.resolve() == model.resolve():
        raise FileExistsError(f"{model}: its quantised copy needs another folder")
    if not is_complete(copy) or copy.stat().st_mtime < model.stat().st_mtime:
        print(f"quantising to {copy}", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        copy.with_suffix(".npz").unlink(missing_ok=True)
        _quantize(model, copy)
        shutil.copyfile(model.with_suffix(".npz"), copy.with_suffix(".npz"))
    return copy


def _quantize(model: Path, copy: Path) -> None:
    OnnxRuntime()  # Imports it without telemetry.
    from onnxruntime import quantization

    with tempfile.TemporaryDirectory() as scratch:
        prepared = Path(scratch) / model.name
        # Symbolic inference would need sympy, and adds nothing where every size is fixed.
        quantization.quant_pre_process(model, prepared, skip_symbolic_shape=True)
        quantization.quantize_static(
            prepared,
            copy,
            _Samples([inputs_of(model)]),
            quant_format=quantization.QuantFormat.QDQ,
            per_channel=True,
            # The pair that x86 multiplies natively.
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )
