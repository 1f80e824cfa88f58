"""A compiled model, fed as Frigate feeds it."""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

import graphkiln
from graphkiln._boxes import Floats
from graphkiln.frigate._deadline import Deadline
from graphkiln.frigate._decoders import check_decodable, decode

SIZES_INPUT = "orig_target_sizes"  # D-FINE's second input.
CHANNELS = (1, 3)
WARM_UP_SIDE = 320


class Detector:
    def __init__(self, model: graphkiln.Model, deadline: Deadline) -> None:
        pictures = [port for port in model.inputs if port.name != SIZES_INPUT]
        if len(pictures) != 1 or len(pictures[0].shape or range(4)) != 4:
            raise ValueError(
                f"a detector takes one picture of rank 4, and perhaps {SIZES_INPUT}, but this "
                f"model takes {', '.join(f'{port.name}: {port.shape}' for port in model.inputs)}"
            )
        self._model = model
        self._deadline = deadline
        self._picture = pictures[0]
        self._takes_sizes = len(model.inputs) > 1
        self._quantizations = {port.name: port.quantization for port in model.outputs}

    def detect(self, picture: NDArray[Any], model_type: str) -> Floats:
        wanted = picture.dtype if self._picture.dtype is None else self._picture.dtype
        if wanted == np.int8 and picture.dtype.kind == "f" and self._picture.quantization:
            scale, zero_point = self._picture.quantization  # Frigate cannot send int8.
            picture = np.rint(picture / scale + zero_point).clip(-128, 127).astype(np.int8)
        # Pixels of 0 to 255 for a model of floats may be unscaled by mistake, so they are refused.
        if wanted.kind != picture.dtype.kind:
            raise ValueError(
                f"the model takes {wanted}, but the picture is {picture.dtype}; "
                "change input_dtype in Frigate's configuration"
            )
        start = time.monotonic()
        outputs = self._run(picture.astype(wanted, copy=False))
        rows = decode(model_type, outputs, *_height_and_width(picture))
        self._deadline.check("a frame", time.monotonic() - start)
        return rows

    def warm_up(self) -> None:
        """Pay for the first run, and any compilation that waits for it, before a frame does.

        Raises if no frame could be served.
        """
        declared = self._picture.shape or ("",) * 4
        side = WARM_UP_SIDE
        guess = (1, side, side, 3) if declared[3] in CHANNELS else (1, 3, side, side)
        shape = [a if isinstance(a, int) else b for a, b in zip(declared, guess, strict=True)]
        picture = np.zeros(shape, self._picture.dtype)
        try:
            outputs = self._run(picture)
        except graphkiln.Error:
            # Where a size was guessed, the fault may be the guess's.
            if all(isinstance(size, int) for size in declared[1:]):
                raise
            return
        check_decodable(outputs, *_height_and_width(picture))
        # Only a second run tells what a frame will cost.
        start = time.monotonic()
        self._run(picture)
        self._deadline.check("the warm-up", time.monotonic() - start)

    def _run(self, picture: NDArray[Any]) -> list[Floats]:
        feed = {self._picture.name: picture}
        if self._takes_sizes:
            feed[SIZES_INPUT] = np.array([_height_and_width(picture)], np.int64)
        results = self._model.run(feed)
        return [_real(output, self._quantizations[name]) for name, output in results.items()]


def _real(output: NDArray[Any], quantization: tuple[float, int] | None) -> Floats:
    values = np.asarray(output, np.float32)
    return (values - quantization[1]) * quantization[0] if quantization else values


def _height_and_width(picture: NDArray[Any]) -> tuple[int, int]:
    _, first, second, third = picture.shape
    return (second, third) if first in CHANNELS else (first, second)
