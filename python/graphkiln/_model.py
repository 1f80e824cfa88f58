import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from graphkiln import _core
from graphkiln._arrays import from_library, numpy_dtype, to_library
from graphkiln._core import Error

_OPTION_TYPES = {
    "target": "a str",
    "device": "a small int or None",
    "threads": "a small int or None",
    "precision": "a str",
    "input_shapes": "a dict from input names to sequences of ints and names",
    "inputs": "a list of tensor names",
    "outputs": "a list of tensor names",
    "max_isa": "a str or None",
    "signature": "a str",
}


@dataclass(frozen=True)
class Port:
    """An input or output of a model.

    A size that varies is a name, or an expression over names. What only a run can tell is None.
    The `dtype` and `shape` of a sequence are those of each of its arrays.
    """

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str, ...] | None
    is_sequence: bool = False
    is_optional: bool = False


class Model:
    """A compiled model, as `compile` returns it. Any number of threads may run it at once."""

    def __init__(self, compiled: _core.Model, label: str) -> None:
        self._compiled = compiled
        self._label = label
        self._inputs = tuple(_port(*port) for port in compiled.inputs())
        self._outputs = tuple(_port(*port) for port in compiled.outputs())

    @property
    def inputs(self) -> tuple[Port, ...]:
        return self._inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        return self._outputs

    @property
    def compile_count(self) -> int:
        """How often it has been compiled or specialised: 0 while that waits for the first run."""
        return self._compiled.compile_count()

    def run(self, inputs: Mapping[str, npt.ArrayLike | None]) -> dict[str, Any]:
        """Run on an array for each input, and return new, writable arrays in output order.

        An input may have any strides or byte order, but must have the model's element type.
        A sequence is a list of arrays, and an absent optional is None.
        """
        if not hasattr(inputs, "items"):
            raise Error(
                f"{self._label}: run takes a dict of arrays by input name, "
                f"not {type(inputs).__name__}"
            )
        try:
            feed = [to_library(name, value) for name, value in inputs.items()]
        except ValueError as error:
            raise Error(f"{self._label}: {error}") from error.__cause__
        results = zip(self._outputs, self._compiled.run(feed), strict=True)
        return {port.name: from_library(result) for port, result in results}

    def __repr__(self) -> str:
        return f"<graphkiln.Model {self._label}>"


def compile(
    source: str | os.PathLike[str] | bytes | bytearray | memoryview,
    target: str = "cpu",
    threads: int | None = None,
    precision: str = "f32",
    input_shapes: Mapping[str, Sequence[int | str]] | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    *,
    device: int | None = None,
    max_isa: str | None = None,
    signature: str | None = None,
) -> Model:
    """Compile a model for this machine.

    Args:
        source: The model's path, or its contents. The format is told by content.
        target: "cpu", "cuda", "opencl", "gpu" for the best GPU of those two, or "ref" for the
            slow, plain evaluation that others are checked against.
        threads: By default, what the affinity mask and the cgroup quota allow.
        precision: "bf16" or "f16" permits computing in less than "f32".
        input_shapes: Shapes in place of the declared ones: {"images": (1, 3, "height", "width")}.
        inputs: Tensor names at which to cut the graph, in place of the model's own inputs.
        outputs: Likewise, in place of its outputs.
        device: A number from `devices()`; with "gpu", it counts the GPUs there from 0.
        max_isa: On x86, use at most "sse4", "avx2" or "avx512". By default, all there is.
        signature: Which signature of a TensorFlow SavedModel, if not its default.

    Raises:
        Error: The model or an option is bad, or the model needs what is not supported.
    """
    options = _options(
        target=target,
        device=device,
        threads=threads,
        precision=precision,
        input_shapes=input_shapes,
        inputs=inputs,
        outputs=outputs,
        max_isa=max_isa,
        signature=signature,
    )
    if isinstance(source, (bytes, bytearray, memoryview)):
        return Model(_core.compile_bytes(bytes(source), options), "<bytes>")
    if isinstance(source, (str, os.PathLike)):
        return Model(_core.compile_file(os.fsencode(source), options), os.fsdecode(source))
    raise Error(f"the source must be a path or bytes, not {type(source).__name__}")


def _options(**given: object) -> _core.Options:
    options = _core.Options()
    for name, value in given.items():
        if value is None:
            continue
        try:
            setattr(options, name, value)
        except TypeError:
            raise Error(f"{name} must be {_OPTION_TYPES[name]}, not {value!r}") from None
    return options


def _port(
    name: str,
    dtype: _core.DType | None,
    shape: tuple[int | str, ...] | None,
    is_sequence: bool,
    is_optional: bool,
) -> Port:
    return Port(
        name, None if dtype is None else numpy_dtype(dtype), shape, is_sequence, is_optional
    )
