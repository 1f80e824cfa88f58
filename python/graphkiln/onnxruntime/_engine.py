"""What is behind an InferenceSession: a model compiled for one provider."""

import functools
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

import graphkiln
from graphkiln import Error
from graphkiln._model import Step
from graphkiln.onnxruntime import _errors as errors
from graphkiln.onnxruntime._copy import write_copy
from graphkiln.onnxruntime._description import WrittenPort, describe, node_arg
from graphkiln.onnxruntime._options import RunOptions, SessionOptions
from graphkiln.onnxruntime._profiler import Profiler
from graphkiln.onnxruntime._providers import Choice

KEPT_VARIANTS = 4  # Compilations, each for another set of initializers that feeds override.

_as_strings = np.frompyfunc(lambda x: x if isinstance(x, (str, bytes)) else str(x), 1, 1)


class Engine:
    def __init__(self, source: str | bytes, options: SessionOptions, choice: Choice) -> None:
        self.description = description = describe(source)
        self.profiler: Profiler | None = None
        # Sessions of several models may share one set of options.
        given = options._initializers.items()
        self._initializers = {
            name: x._read() for name, x in given if name in description.initializers
        }
        if options.optimized_model_filepath:
            write_copy(source, description, options)
        self._overridable = frozenset(port.name for port in description.overridable)
        self._model = model = self._compile(source, options, choice)

        names = [port.name for port in model.inputs]
        self._variant = functools.lru_cache(KEPT_VARIANTS)(
            lambda fed: model._with_inputs([*names, *sorted(fed.difference(names))])
        )
        size_names = {size.name for port in description.inputs for size in port.shape or []}
        self.inputs = [
            node_arg(port, written, size_names)
            for port, written in zip(model.inputs, description.inputs, strict=False)
        ]
        self.outputs = [
            node_arg(port, written, size_names)
            for port, written in zip(model.outputs, description.outputs, strict=True)
        ]
        self._scalars = [port.name for port in model.inputs if port.shape == ()]
        if options.enable_profiling:
            self.profiler = Profiler(options.profile_file_prefix, choice.provider)
        self.output_names = [port.name for port in model.outputs]
        self.tensor_types = {
            p.name: p.dtype for p in model.inputs if not p.is_sequence and p.key_dtype is None
        }
        self._strings = [name for name, dtype in self.tensor_types.items() if dtype == np.object_]

    def check_outputs(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.output_names:
                known = ", ".join(f'"{each}"' for each in self.output_names)
                raise errors.InvalidArgument(
                    f'there is no output "{name}"; the model gives {known}'
                )

    def run(
        self, feed: dict[str, object], buffers: dict[str, object], options: RunOptions | None
    ) -> dict[str, Any]:
        stop = options._stop if options else None
        if stop and stop.is_raised:
            raise errors.Fail("the run was stopped by its options' terminate flag")
        if self._initializers:
            feed = self._initializers | feed
        for name in self._scalars:  # ONNX Runtime does not check the shape of these.
            if isinstance(value := feed.get(name), np.ndarray) and value.size == 1:
                feed[name] = value.reshape(())
        for name in self._strings:  # It spells any object, such as the NaN of a missing value.
            if isinstance(value := feed.get(name), np.ndarray) and value.dtype == np.object_:
                feed[name] = np.asarray(_as_strings(value), object)
        try:
            fed = self._overridable and self._overridable.intersection(feed)
            model = self._variant(fed) if fed else self._model
            if (profiler := self.profiler) is None:
                return model._run(feed, buffers, None, stop, None)
            start_ns, steps = time.time_ns(), list[Step]()
            results = model._run(feed, buffers, None, stop, steps)
        except Error as error:
            raise errors.classified(error, errors.Fail) from None
        profiler.add_run(start_ns, steps)
        return results

    def _compile(
        self, source: str | bytes, options: SessionOptions, choice: Choice
    ) -> graphkiln.Model:
        inputs = self.description.inputs
        shapes = {port.name: shape for port in inputs if (shape := _overridden(port, options))}
        # Initializers that the options replace are inputs, which each run is given.
        shapes |= {name: list(array.shape) for name, array in self._initializers.items()}
        names = [*(port.name for port in inputs), *self._initializers]
        try:
            return graphkiln.compile(
                source,
                threads=max(options.intra_op_num_threads, 0) or None,
                input_shapes=shapes,
                inputs=names if self._initializers else None,
                **choice.compile_options,
            )
        except Error as error:
            raise errors.classified(error, errors.InvalidGraph) from None


def _overridden(port: WrittenPort, options: SessionOptions) -> list[int | str] | None:
    """The input's shape, if the options fix any of its free dimensions."""
    shape: list[int | str] = []
    is_changed = False
    for axis, (number, name, denotation) in enumerate(port.shape or []):
        if number is None:
            by_denotation = options._sizes_by_denotation.get(denotation.lower())
            number = options._sizes_by_name.get(name, by_denotation)
            is_changed |= number is not None
        own_name = f"{port.name}_dim{axis}" if name in ("", "?") else name
        shape.append(own_name if number is None else number)
    return shape if is_changed else None
