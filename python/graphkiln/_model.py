import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np

from graphkiln import _core
from graphkiln._arrays import numpy_dtype
from graphkiln._core import Error
from graphkiln._cuda import stream_handle
from graphkiln._custom import CustomOp, checked
from graphkiln._graph import LABEL, Graph
from graphkiln._session import Session

Source = str | os.PathLike[str] | bytes | bytearray | memoryview
Step = tuple[str, list[str], float]  # A kernel, its source nodes, and its seconds.
_Options = TypeVar("_Options", _core.Options, _core.LoadOptions, _core.QuantizeOptions)

_OPTION_TYPES = {
    "target": "a str",
    "device": "a small int or None",
    "threads": "a small int or None",
    "memory_limit": "an int of bytes or None",
    "precision": "a str",
    "input_shapes": "a dict from input names to sequences of ints and names",
    "inputs": "a list of tensor names",
    "outputs": "a list of tensor names",
    "max_isa": "a str or None",
    "signature": "a str",
    "estimator": "a str",
    "percentile": "a number",
    "max_error": "a number or None",
    "operators": "a list of names",
}


@dataclass(frozen=True)
class Port:
    """An input or output of a model.

    A size that varies is a name, or an expression over names. What only a run can tell is None.
    The `dtype` and `shape` of a sequence are those of each of its arrays. Strings have the
    `dtype` object. A map has a `key_dtype`, and the `dtype` and `shape` of its values: with one
    axis it is a dict, and with two a list of dicts. `quantization` is the scale and the zero point
    of its integers, if the model declares them.
    """

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str, ...] | None
    is_sequence: bool = False
    is_optional: bool = False
    key_dtype: np.dtype[Any] | None = None
    quantization: tuple[float, int] | None = None


@dataclass(frozen=True)
class Quantization:
    """What `quantize_int8` found.

    An error is the root mean square of the difference from f32 on the samples, as a share of that
    of the values in f32.
    """

    @dataclass(frozen=True)
    class Layer:
        name: str  # Of its result, in the source model.
        error: float  # Of that result in int8, given an exact input.
        is_int8: bool

    error: float  # Of the model's worst output.
    layers: tuple[Layer, ...]  # The worst first.
    # How many layers stayed in float and why, and which outputs the samples do not test. It is
    # empty if there is nothing to tell, and is not saved.
    note: str = field(default="", compare=False)


class Model:
    """A compiled model, from `compile` or `load`. Any number of threads may run it at once."""

    def __init__(
        self, compiled: _core.Model, label: str, custom_ops: Sequence[CustomOp] = ()
    ) -> None:
        self._compiled = compiled
        self._custom_ops = tuple(custom_ops)
        self._label = label
        self._inputs = tuple(_port(*port) for port in compiled.inputs())
        self._outputs = tuple(_port(*port) for port in compiled.outputs())
        self._output_names = tuple(port.name for port in self._outputs)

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

    @property
    def precision(self) -> str:
        """What its convolutions and products really compute in: "f32", "bf16", "f16" or "i16"."""
        return self._compiled.precision()

    @property
    def quantization(self) -> Quantization | None:
        """What `quantize_int8` found, if it made this model. It is saved with the model."""
        if (found := _core.quantization(self._compiled)) is None:
            return None
        error, layers, note = found
        return Quantization(error, tuple(Quantization.Layer(*layer) for layer in layers), note)

    def run(
        self,
        inputs: Mapping[str, object],
        *,
        out: Mapping[str, object] | None = None,
        timeout: float | None = None,
        stream: object = None,
    ) -> dict[str, Any]:
        """Run on an array for each input, and return new, writable arrays in output order.

        An input is a numpy array, or anything with DLPack or the buffer protocol. It may have any
        strides or byte order, but must have the model's element type. A sequence is a list of
        arrays, a map is a dict, and an absent optional is None. Strings are an array or nested
        lists of str or bytes, and come back as an array of str objects. On target "cuda" the inputs
        may all be dense CUDA arrays, and each result is then a `CudaArray`.

        The outputs that `out` names are written into its arrays, which are then the results. Each
        must be dense, have its output's type and shape, and overlap no other array of the run.

        A run on CUDA arrays, whose buffers must be such arrays too, may return before the device is
        done. Its work goes on `stream`: a handle, or an object with `cuda_stream` or
        `__cuda_stream__`. See `synchronize` for the errors that it finds later.

        A run ends between its steps with an `Error` after `timeout` seconds, or on Ctrl-C.
        """
        try:
            feed, buffers = {**inputs}, {} if out is None else {**out}
        except TypeError:
            role, given = ("output", out) if hasattr(inputs, "keys") else ("input", inputs)
            raise Error(
                f"{self._label}: run takes a dict of arrays by {role} name, "
                f"not {type(given).__name__}"
            ) from None
        return self._run(feed, buffers, timeout, None, None, stream)

    def _run(
        self,
        feed: dict[str, object],
        buffers: dict[str, object],
        timeout: float | None,
        stop: _core.StopFlag | None,
        profile: list[Step] | None,
        stream: object = None,
    ) -> dict[str, Any]:
        try:
            handle = None if stream is None else stream_handle(stream)
            names = self._output_names
            return self._compiled.run(feed, buffers, names, timeout, stop, profile, handle)
        except ValueError as error:
            raise Error(f"{self._label}: {error}") from error.__cause__

    def synchronize(self) -> None:
        """Wait for its runs on CUDA arrays, and raise an `Error` if one met an index out of range.

        Such a run has returned already, and its results have every bit set: floats are NaN.
        """
        self._compiled.synchronize()

    def session(self, state: Mapping[str, str] = MappingProxyType({})) -> Session:
        """Start runs in which each output that `state` names becomes that input of the next run.

        Such outputs stay in the session, and a decoder's cache grows there without being copied.
        So do the variables of a TensorFlow Lite model, which need no naming.
        """
        try:
            session = self._compiled.session({**state})
        except TypeError:
            raise Error(
                f"{self._label}: session takes a dict from output names to input names"
            ) from None
        outputs = [x for x in self._output_names if x not in state]
        return Session(session, self._label, outputs, self._custom_ops)

    def _with_inputs(self, names: Sequence[str]) -> "Model":
        return Model(self._compiled.with_inputs(names), self._label, self._custom_ops)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all that `load` needs into one file, which is replaced whole or not at all."""
        if not isinstance(path, (str, os.PathLike)):
            raise Error(f"{self._label}: save takes a path, not {type(path).__name__}")
        self._compiled.save(os.fsencode(path))

    def __reduce__(self) -> tuple[Callable[[bytes], "Model"], tuple[bytes]]:
        reopen = partial(load, custom_ops=self._custom_ops) if self._custom_ops else load
        return reopen, (self._compiled.to_bytes(),)

    def __repr__(self) -> str:
        return f"<graphkiln.Model {self._label}>"


def compile(
    source: Source | Graph,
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
    memory_limit: int | None = None,
    custom_ops: Sequence[CustomOp] = (),
) -> Model:
    """Compile a model for this machine.

    Args:
        source: The model's path, its contents, or a `Graph`. The format is told by content.
        target: "cpu", "cuda", "opencl", "gpu" for the best GPU of those two, or "ref" for the
            slow, plain evaluation that others are checked against.
        threads: By default, the physical cores that the affinity mask and the cgroup quota allow.
        precision: "bf16" or "f16" permits computing in less than "f32". If the target cannot do
            so on this machine, there is a RuntimeWarning, and the model runs in f32.
        input_shapes: Shapes in place of the declared ones: {"images": (1, 3, "height", "width")}.
        inputs: Tensor names at which to cut the graph, in place of the model's own inputs.
        outputs: Likewise, in place of its outputs.
        device: A number from `devices()`; with "gpu", it counts the GPUs there from 0.
        max_isa: On x86, use at most "sse4", "avx2" or "avx512". By default, all there is.
        signature: Which signature of a SavedModel or a TensorFlow Lite model, if not its default.
        memory_limit: The most bytes of the host's memory that its weights and the tensors of its
            runs may take at once. By default, what the machine or the cgroup has.
        custom_ops: Each a `Composition` or a `HostFunction`, for an operator of an ONNX model.

    Raises:
        Error: The model or an option is bad, or the model needs what is not supported.
    """
    custom_ops = checked(custom_ops)
    options = _filled(
        _core.Options(),
        target=target,
        device=device,
        threads=threads,
        precision=precision,
        input_shapes=input_shapes,
        inputs=inputs,
        outputs=outputs,
        max_isa=max_isa,
        signature=signature,
        memory_limit=memory_limit,
        custom_ops=[operator._to_core() for operator in custom_ops],
    )
    if isinstance(source, Graph):
        model = Model(_core.compile_graph(source._graph, options), LABEL, custom_ops)
    else:
        model = Model(*_open(source, options, _core.compile_file, _core.compile_bytes), custom_ops)
    if model.precision == "f32" != options.precision:
        warnings.warn(
            f'target "{options.target}" has no {precision} here, so the model runs in f32',
            RuntimeWarning,
            stacklevel=2,
        )
    return model


def load(
    source: Source,
    *,
    target: str | None = None,
    device: int | None = None,
    threads: int | None = None,
    memory_limit: int | None = None,
    custom_ops: Sequence[CustomOp] = (),
) -> Model:
    """Read a saved model. It holds machine code: load only what you would trust as a program.

    Args:
        source: The path of what `Model.save` wrote, or its contents.
        target: As for `compile`. Like the rest, it stays as it was compiled if it is None.
        device: Another target starts from its default device.
        threads: If `compile` was given none either, this machine decides.
        memory_limit: Likewise.
        custom_ops: Those that the model needs, since they are not saved.

    Raises:
        Error: The file is no saved model, is damaged, or needs a newer release.
    """
    custom_ops = checked(custom_ops)
    options = _filled(
        _core.LoadOptions(),
        target=target,
        device=device,
        threads=threads,
        memory_limit=memory_limit,
        custom_ops=[operator._to_core() for operator in custom_ops],
    )
    return Model(*_open(source, options, _core.load_file, _core.load_bytes), custom_ops)


# Pickles name this function, so they must name it as users do.
load.__module__ = "graphkiln"


def _open(
    source: Source,
    options: _Options,
    from_file: Callable[[bytes, _Options], _core.Model],
    from_bytes: Callable[[bytes, _Options], _core.Model],
) -> tuple[_core.Model, str]:
    if isinstance(source, (bytes, bytearray, memoryview)):
        return from_bytes(bytes(source), options), "<bytes>"
    if isinstance(source, (str, os.PathLike)):
        return from_file(os.fsencode(source), options), os.fsdecode(source)
    raise Error(f"the source must be a path or bytes, not {type(source).__name__}")


def _filled(options: _Options, /, **given: object) -> _Options:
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
    key_dtype: _core.DType | None,
    quantization: tuple[float, int] | None,
) -> Port:
    elements, keys = (None if each is None else numpy_dtype(each) for each in (dtype, key_dtype))
    return Port(name, elements, shape, is_sequence, is_optional, keys, quantization)
