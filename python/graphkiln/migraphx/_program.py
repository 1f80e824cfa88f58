import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

import graphkiln
from graphkiln import Error, Model, Port, devices
from graphkiln._arrays import DeviceArray
from graphkiln._quantize import MAX_ERROR
from graphkiln.migraphx import _gpu
from graphkiln.migraphx._argument import argument
from graphkiln.migraphx._module import module
from graphkiln.migraphx._shape import shape, shape_from

_T = TypeVar("_T")

TO_NCHW, TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)
_TARGETS = ("cpu", "gpu", "ref", "cuda", "opencl")
_OPERATORS = {"convolution": "conv", "dot": "matmul"}


@dataclass(frozen=True)
class target:
    name: str


def get_target(name: str) -> target:
    if name not in _TARGETS:
        raise Error(f'there is no target "{name}"; use {", ".join(_TARGETS)}')
    if name == "gpu" and not any(device.is_gpu for device in devices()):
        raise Error('no CUDA or OpenCL driver offers a GPU; use get_target("cpu")')
    return target(name)


class program:
    """A model, from a parse function or `load`, or else an empty one to add instructions to."""

    def __init__(
        self,
        open_model: Callable[..., Model] | None = None,
        is_nhwc: bool = False,
        loaded: Model | None = None,
    ) -> None:
        self._main: module | None = None
        if open_model is None:
            self._main = module()
            open_model = self._main._compile
        self._open = open_model  # It takes a target, and unless the model was saved, a precision.
        self._build = open_model  # The same, with any calibration.
        self._is_nhwc = is_nhwc  # The model's images are, while its user's are NCHW.
        self._options: dict[str, str] = {}
        self._model = loaded
        self._is_compiled = loaded is not None
        self._gpu: str | None = None  # The target, if the arguments are on its device.

    def compile(
        self,
        t: target,
        offload_copy: bool = True,
        fast_math: bool = True,
        exhaustive_tune: bool = False,
    ) -> None:
        """The last two arguments have no effect."""
        _check_target("compile", t)
        is_resident = not offload_copy and t.name not in ("cpu", "ref")
        if is_resident and self._is_nhwc:
            raise Error("offload_copy=False is not supported with is_nhwc; parse without it")
        self._model = self._build(target=t.name, **self._options)
        self._is_compiled = True
        self._gpu = t.name if is_resident else None
        if is_resident:
            _gpu.make_current(self._model, t.name)

    def is_compiled(self) -> bool:
        return self._is_compiled

    def get_main_module(self) -> module:
        if self._main is None:
            raise Error("a parsed or loaded program cannot be edited; start from program()")
        return self._main

    def get_parameter_names(self) -> list[str]:
        inputs = (
            self._main._parameters if self._main else (p.name for p in self._described().inputs)
        )
        return [*inputs, *self._output_parameters()]

    def get_parameter_shapes(self) -> dict[str, shape]:
        outputs = {name: self._shape_of(port) for name, port in self._output_parameters().items()}
        if self._main:
            return self._main._parameters | outputs
        return {port.name: self._shape_of(port) for port in self._described().inputs} | outputs

    def get_output_shapes(self) -> list[shape]:
        if self._main:
            return [each.shape() for each in self._main._outputs]
        return [self._shape_of(port) for port in self._described().outputs]

    def run(self, params: Mapping[str, Any]) -> list[Any]:
        results = self.run_async(params, 0, "")
        self._described().synchronize()
        return results

    def run_async(self, params: Mapping[str, Any], stream: int, stream_name: str) -> list[Any]:
        """`stream` is a CUDA stream's handle, or 0. With offload_copy, it waits as `run` does."""
        if not self._is_compiled:
            raise Error('the program is not compiled; call its compile(get_target("cpu"))')
        if self._gpu:
            return self._run_on_gpu(self._gpu, params, stream)
        outputs = self._described().run(self._feed(params))
        return [self._result(name, value) for name, value in outputs.items()]

    def _run_on_gpu(self, on: str, params: Mapping[str, Any], stream: int) -> list[Any]:
        def given(ports: Mapping[str, Port]) -> dict[str, object]:
            return {
                port.name: _gpu.on_gpu(f'parameter "{name}"', params[name], on, port.shape == ())
                for name, port in ports.items()
                if name in params
            }

        model = self._described()
        feed = given({port.name: port for port in model.inputs})
        out = given(self._output_parameters())
        outputs = model.run(feed, out=out, stream=_gpu.stream_for(on, stream))
        return [
            _gpu.gpu_argument(y._tensor) if isinstance(y, DeviceArray) else self._result(name, y)
            for name, y in outputs.items()
        ]

    def _output_parameters(self) -> dict[str, Port]:
        """With arguments on a GPU, those that take the outputs whose shapes are fixed."""
        return {
            f"main:#output_{number}": port
            for number, port in enumerate(self._described().outputs if self._gpu else ())
            if port.shape is not None
            and not port.is_sequence
            and all(isinstance(size, int) for size in port.shape)
        }

    def _described(self) -> Model:
        if self._model is None:
            self._model = self._open(target="ref")
        return self._model

    def _shape_of(self, port: Port) -> shape:
        if port.shape is None or port.is_sequence:
            raise Error(f'"{port.name}" has no shape before a run')
        sizes = reordered(port.shape, TO_NCHW) if self._is_nhwc else port.shape
        return shape_from(port.dtype, sizes)

    def _feed(self, params: Mapping[str, Any]) -> dict[str, np.ndarray[Any, Any]]:
        # As in MIGraphX, what is no parameter is ignored.
        inputs = self._described().inputs
        return {p.name: self._fed(p, params[p.name]) for p in inputs if p.name in params}

    def _fed(self, port: Port, value: Any) -> np.ndarray[Any, Any]:
        array = np.asarray(value)
        if port.shape == () and array.shape == (1,):
            return array.reshape(())
        return array.transpose(TO_NHWC) if self._is_nhwc and array.ndim == 4 else array

    def _result(self, name: str, value: object) -> argument:
        if not isinstance(value, np.ndarray):
            raise Error(f'output "{name}" is no tensor; use graphkiln.compile')
        if self._is_nhwc and value.ndim == 4:
            return argument(np.ascontiguousarray(value.transpose(TO_NCHW)))
        return argument(value)

    def _permit(self, precision: str) -> None:
        self._check_not_compiled()
        self._options["precision"] = precision

    def _check_not_compiled(self) -> None:
        if self._is_compiled:
            raise Error("a compiled or loaded program cannot be quantised; quantise after parsing")


def quantize_fp16(prog: program, ins_names: Sequence[str] = ("all",)) -> None:
    """Permit computing in f16. The target decides where, whatever `ins_names` is."""
    prog._permit("f16")


def quantize_bf16(prog: program, ins_names: Sequence[str] = ("all",)) -> None:
    """Likewise, in bf16."""
    prog._permit("bf16")


def quantize_int8(
    prog: program,
    t: target,
    calibration: Sequence[Mapping[str, Any]] = (),
    ins_names: Iterable[str] = ("dot", "convolution"),
    *,
    max_error: float | None = MAX_ERROR,
) -> None:
    """Calibrate on the parameter maps in `calibration`, of which there must be at least one.

    `max_error`, which MIGraphX lacks, is that of `graphkiln.quantize_int8`.
    """
    prog._check_not_compiled()
    _check_target("quantize_int8", t)
    names = list(ins_names)
    if not names or not set(names) <= set(_OPERATORS):
        raise Error(f"ins_names must list some of {', '.join(_OPERATORS)}, not {ins_names!r}")
    if not all(isinstance(params, Mapping) for params in calibration):
        raise Error("calibration must be a list of dicts of arguments, by parameter name")
    samples = [{n: x.copy() for n, x in prog._feed(params).items()} for params in calibration]
    open_model, operators = prog._open, [_OPERATORS[name] for name in names]

    # Compiling for another target or precision calibrates again.
    @functools.lru_cache(maxsize=1)
    def build(**options: str) -> Model:
        exact = open_model(**options)
        return graphkiln.quantize_int8(exact, samples, max_error=max_error, operators=operators)

    build(target=t.name, **prog._options)
    prog._build = build


def _check_target(function: str, t: object) -> None:
    if not isinstance(t, target):
        raise Error(f"{function} takes what get_target returns, not {t!r}")


def reordered(sizes: Sequence[_T], order: Sequence[int]) -> Sequence[_T]:
    """The sizes of an image in another layout, and any others as they are."""
    return [sizes[axis] for axis in order] if len(sizes) == len(order) else sizes
