import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from graphkiln.onnxruntime._binding import IOBinding
from graphkiln.onnxruntime._description import ModelMetadata, NodeArg
from graphkiln.onnxruntime._devices import HOST_MEMORY, OrtMemoryInfo
from graphkiln.onnxruntime._engine import Engine
from graphkiln.onnxruntime._environment import without_effect
from graphkiln.onnxruntime._errors import InvalidArgument, refusal
from graphkiln.onnxruntime._options import RunOptions, SessionOptions
from graphkiln.onnxruntime._providers import Providers, Settings, choose
from graphkiln.onnxruntime._types import ElementType
from graphkiln.onnxruntime._value import OrtValue


class InferenceSession:
    """A compiled ONNX model. Any number of threads may run it at once.

    Packages read its private attributes too, so those are named as ONNX Runtime names them.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Settings] | None = None,
        **kwargs: object,
    ) -> None:
        """The first of `providers` that can be used runs all of the model."""
        if isinstance(path_or_bytes, (str, os.PathLike)):
            self._source: str | bytes = os.fsdecode(path_or_bytes)
        elif isinstance(path_or_bytes, (bytes, bytearray, memoryview)):
            self._source = bytes(path_or_bytes)
        else:
            kind = type(path_or_bytes).__name__
            raise InvalidArgument(f"the model must be a path or bytes, not {kind}")
        self._model_path = self._source if isinstance(self._source, str) else None
        self._model_bytes = self._source if isinstance(self._source, bytes) else None
        self._sess_options = sess_options or SessionOptions()
        self._create_inference_session(providers, provider_options)

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Settings] | None = None
    ) -> None:
        """Compile the model again. If that fails, the session stays as it was."""
        self._create_inference_session(providers, provider_options)

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs_meta)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs_meta)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [port.reported() for port in self._sess.description.overridable]

    def get_modelmeta(self) -> ModelMetadata:
        return self._model_meta

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The outputs that are named, or else all of them."""
        engine = self._sess
        if output_names:
            engine.check_outputs(output_names)
        feed = {
            name: value if type(value) is np.ndarray else _fed(value, engine.tensor_types.get(name))
            for name, value in input_feed.items()
            if value is not None
        }
        results = engine.run(feed, {}, run_options)
        return [results[name] for name in output_names or engine.output_names]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        results = InferenceSession.run(self, output_names, input_dict_ort_values, run_options)
        return [OrtValue(result) for result in results]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """On another thread, `callback` gets the results, `user_data` and any error's message."""

        def work(feed: Mapping[str, Any]) -> None:
            try:
                results, message = InferenceSession.run(self, output_names, feed, run_options), ""
            except Exception as error:  # The caller waits for the callback.
                results, message = [], str(error)
            callback(results, user_data, message)

        threading.Thread(target=work, args=[dict(input_feed)]).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        iobinding._run(self._sess, run_options)

    def end_profiling(self) -> str:
        """Write the profile, and give its file's name. That is empty if there is none."""
        profiler, self._sess.profiler = self._sess.profiler, None
        return (profiler.end() or "") if profiler else ""

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start_time_ns

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [HOST_MEMORY] * len(self._inputs_meta)

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [HOST_MEMORY] * len(self._outputs_meta)

    def get_tuning_results(self) -> list[object]:
        """graphkiln keeps its own in the kernel cache."""
        return []

    def create_ortvalue_from_shape_and_type(
        self,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str,
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        return OrtValue.ortvalue_from_shape_and_type(shape, element_type, device_type, device_id)

    disable_fallback = enable_fallback = without_effect  # A run is never tried on another provider.
    release_captured_graph = set_ep_dynamic_options = set_tuning_results = without_effect
    get_input_epdevices = get_provider_graph_assignment_info = refusal("partitions of a graph")
    run_with_ortvaluevector = refusal("run_with_ortvaluevector")

    def _create_inference_session(
        self, providers: Providers | None, provider_options: Sequence[Settings] | None
    ) -> None:
        options = self._sess_options
        choice = choose(providers or options._providers, provider_options)
        engine = Engine(self._source, options, choice)
        self._profiling_start_time_ns = engine.profiler.start_ns if engine.profiler else 0
        self._sess = engine
        self._inputs_meta, self._outputs_meta = engine.inputs, engine.outputs
        self._model_meta = engine.description.metadata
        self._provider_options = choice.reported()
        self._providers = list(self._provider_options)


def _fed(value: object, dtype: np.dtype[Any] | None) -> object:
    """`dtype` is None unless the input is a tensor, for which nested lists may stand."""
    if isinstance(value, OrtValue):
        return value._read()
    return np.array(value, dtype) if isinstance(value, list) and dtype is not None else value
