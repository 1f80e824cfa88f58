"""Runs each of Dynamo's graphs in graphkiln, or else in PyTorch."""

import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx

import graphkiln
from graphkiln import Error
from graphkiln.torch._export import Export
from graphkiln.torch._partition import Partition
from graphkiln.torch._weights import Models

_OPTIONS = ("threads", "precision", "target")
_MAX_EXPORTS = 8  # Of one graph, as Dynamo limits the graphs of one function.
# Far above the rounding of any precision: it is to catch an operator that was exported wrongly.
_MAX_RELATIVE_ERROR = 0.05
_exporting = threading.RLock()  # The exporter changes what the whole process shares.


def backend(
    graph: fx.GraphModule,
    examples: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """What `torch.compile` calls.

    `options` are those of `graphkiln.compile` in `_OPTIONS`. A `mode` only tunes Inductor.
    """
    options = {**(options or {})}
    _check(options)
    try:
        partition = Partition(graph, examples)
    except Error as error:
        _warn(error)
        return graph.forward  # type: ignore[no-any-return]
    return _CompiledGraph(graph, partition, options) if partition.results else graph.forward


class _CompiledGraph:
    """It exports in its first call, since that cannot be done while Dynamo traces."""

    def __init__(
        self, graph: fx.GraphModule, partition: Partition, options: dict[str, Any]
    ) -> None:
        self._eager = graph.forward
        self._partition = partition
        self._options = options
        self._exports: list[tuple[Export, Models]] = []
        self._may_export = True
        self._has_warned = False

    def __call__(self, *args: Any) -> Any:
        found = self._find(args)
        if found is None and self._may_export:
            with _exporting:
                # Another thread may have done the work while this one waited.
                found = self._find(args)
                if found is None and self._may_export:
                    return self._first_call(args)
        if found is None:
            return self._eager(*args)
        try:
            return self._run(*found, args)
        except Error as error:
            outputs = self._eager(*args)  # If the inputs are at fault, this says so.
            self._warn_once(error)
            return outputs

    def _find(self, args: Sequence[Any]) -> tuple[Export, Models] | None:
        return next((each for each in self._exports if each[0].accepts(args)), None)

    def _run(self, export: Export, models: Models, args: Sequence[Any]) -> Any:
        return self._partition.finish(args, export.run(models.get(args), args))

    def _first_call(self, args: Sequence[Any]) -> Any:
        random_state = torch.get_rng_state()
        expected = self._eager(*args)
        try:
            if not torch.equal(random_state, torch.get_rng_state()):
                raise Error("it draws random numbers, as dropout does before model.eval()")
            if len(self._exports) >= _MAX_EXPORTS:
                raise Error(f"{_MAX_EXPORTS} exports do not cover its sizes and Python numbers")
            export = Export(self._partition, args)
            models = Models(export, self._partition.weights, self._options)
            outputs = self._run(export, models, args)
            if not all(map(_agrees, outputs, expected)):
                raise Error("the exported graph's results differ from PyTorch's")
        except Exception as error:  # The exporter raises all kinds.
            self._may_export = False
            self._warn_once(error)
            return expected
        self._exports.append((export, models))
        return outputs

    def _warn_once(self, error: Exception) -> None:
        if not self._has_warned:
            self._has_warned = True
            _warn(error)


def _check(options: Mapping[str, Any]) -> None:
    """A bad option is the caller's mistake, and no reason to run in PyTorch."""
    if unknown := [name for name in options if name not in _OPTIONS]:
        raise Error(f'there is no option "{unknown[0]}"; use {", ".join(_OPTIONS)}')
    trivial = graphkiln.Graph()
    trivial.output("y", trivial.input("x", "float32", [1]))
    graphkiln.compile(trivial, **options)


def _agrees(got: Any, want: Any) -> bool:
    if not isinstance(want, torch.Tensor):
        return bool(got == want)
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return False
    got, want = got.double(), want.double()
    largest = want.nan_to_num(0, 0, 0).abs().max().item() if want.numel() else 0
    return bool(torch.allclose(got, want, 0, _MAX_RELATIVE_ERROR * largest, equal_nan=True))


def _warn(error: BaseException) -> None:
    while error.__cause__ is not None:
        error = error.__cause__
    reason = str(error).strip().partition("\n")[0] or type(error).__name__
    warnings.warn(f"graphkiln leaves a graph to PyTorch: {reason}", RuntimeWarning, stacklevel=2)
