import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import graphkiln
from graphkiln import Error, Port
from graphkiln.onnxruntime._binding import IOBinding, OrtValue, type_name
from graphkiln.onnxruntime._metadata import ModelMetadata, read_metadata
from graphkiln.onnxruntime._options import RunOptions, SessionOptions
from graphkiln.onnxruntime._providers import CPU, Providers, Settings, choose, compile_options


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A size that varies is its name in the model, or None if it has none."""

    name: str
    type: str
    shape: list[int | str | None]


class InferenceSession:
    """A compiled ONNX model. Any number of threads may run it at once."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Settings] | None = None,
        **kwargs: object,
    ) -> None:
        """The first of `providers` runs all of the model; if it lacks its GPU, that is an error."""
        self._options = sess_options or SessionOptions()
        self._provider, self._settings = choose(providers, provider_options)
        self._model = graphkiln.compile(
            path_or_bytes,
            threads=self._options.intra_op_num_threads or None,
            **compile_options(self._provider, self._settings),
        )
        self._metadata = read_metadata(path_or_bytes)
        self._tensor_types = {p.name: p.dtype for p in self._model.inputs if not p.is_sequence}
        self._output_names = [port.name for port in self._model.outputs]

    def get_inputs(self) -> list[NodeArg]:
        return [_describe(port) for port in self._model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_describe(port) for port in self._model.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        settings = {key: str(value) for key, value in self._settings.items()}
        return {self._provider: settings, CPU: {}}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The outputs that are named, or else all of them."""
        if output_names:
            self._check_outputs(output_names)
        results = self._model.run({name: self._fed(name, x) for name, x in input_feed.items()})
        return [results[name] for name in output_names or self._output_names]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        bound = iobinding._outputs
        if not bound:
            raise Error("no output is bound; call bind_output for each that is wanted")
        self._check_outputs(bound)
        results = self._model.run(
            {name: value._array for name, value in iobinding._inputs.items()},
            out={name: to._array for name, to in bound.items() if isinstance(to, OrtValue)},
        )
        iobinding._results = [
            to if isinstance(to, OrtValue) else OrtValue(results[name], to)
            for name, to in bound.items()
        ]

    def _fed(self, name: str, value: object) -> object:
        if isinstance(value, list) and name in self._tensor_types:
            return np.array(value, self._tensor_types[name])
        return value._array if isinstance(value, OrtValue) else value

    def _check_outputs(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._output_names:
                known = ", ".join(f'"{each}"' for each in self._output_names)
                raise Error(f'there is no output "{name}"; the model gives {known}')


def _describe(port: Port) -> NodeArg:
    kind = f"seq({type_name(port.dtype)})" if port.is_sequence else type_name(port.dtype)
    shape = [] if port.is_sequence else [_size(size) for size in port.shape or []]
    return NodeArg(port.name, f"optional({kind})" if port.is_optional else kind, shape)


def _size(size: int | str) -> int | str | None:
    """graphkiln calls a size that has no name after its tensor and axis."""
    return None if isinstance(size, str) and re.search(r"_dim\d+\b", size) else size
