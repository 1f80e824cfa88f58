"""Inputs and outputs that are named before a run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from graphkiln._arrays import Array
from graphkiln.onnxruntime._devices import OrtDevice
from graphkiln.onnxruntime._engine import Engine
from graphkiln.onnxruntime._errors import InvalidArgument, InvalidValue
from graphkiln.onnxruntime._options import RunOptions
from graphkiln.onnxruntime._types import ElementType
from graphkiln.onnxruntime._value import OrtValue, synchronize, value_at

if TYPE_CHECKING:
    from graphkiln.onnxruntime._session import InferenceSession


class IOBinding:
    def __init__(self, session: "InferenceSession") -> None:
        self._inputs: dict[str, OrtValue] = {}
        # By name, the value to write into, or else the device of the new one.
        self._outputs: dict[str, OrtValue | OrtDevice] = {}
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._inputs[name] = OrtValue(arr_on_cpu)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        device = OrtDevice.make(device_type, device_id)
        self._inputs[name] = value_at(buffer_ptr, element_type, shape, device)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        device = OrtDevice.make(device_type, device_id)
        if buffer_ptr is None:
            self._outputs[name] = device
        elif element_type is None or shape is None:
            raise InvalidValue("with buffer_ptr, give element_type and shape too")
        else:
            self._outputs[name] = value_at(buffer_ptr, element_type, shape, device)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        """Of the last run, or before one the bound values, in the order of binding."""
        bound = (
            to if isinstance(to, OrtValue) else OrtValue(None) for to in self._outputs.values()
        )
        return list(self._results or bound)

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [value._read().copy() if value.has_value() else None for value in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        synchronize(self._inputs.values())

    def synchronize_outputs(self) -> None:
        synchronize(self._outputs.values())

    def _run(self, engine: Engine, options: RunOptions | None) -> None:
        if not self._outputs:
            raise InvalidArgument("no output is bound; call bind_output for each that is wanted")
        engine.check_outputs(self._outputs)
        feed = {name: value._read() for name, value in self._inputs.items()}
        buffers = {
            name: to._data
            for name, to in self._outputs.items()
            if isinstance(to, OrtValue) and _is_direct(to._data, feed)
        }
        results = engine.run(feed, buffers, options)
        self._results = [_delivered(name, results[name], to) for name, to in self._outputs.items()]


def _is_direct(buffer: object, feed: dict[str, Any]) -> bool:
    """Whether a run can write there. Decoders bind one buffer as the past and as the present."""
    if not isinstance(buffer, np.ndarray):
        return False
    arrays = (value for value in feed.values() if isinstance(value, np.ndarray))
    return not any(np.may_share_memory(buffer, array) for array in arrays)


def _delivered(name: str, result: Any, to: OrtValue | OrtDevice) -> OrtValue:
    if isinstance(to, OrtDevice):
        return OrtValue(result, to)
    if result is not to._data:
        made = OrtValue(result)
        if (made.data_type(), made.shape()) != (to.data_type(), to.shape()):
            raise InvalidArgument(
                f'output "{name}" is {made.data_type()} {made.shape()}, '
                f"but its buffer is {to.data_type()} {to.shape()}"
            )
        to._write(result)
    return to
