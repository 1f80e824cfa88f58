"""Inputs and outputs that are named before a run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import numpy.typing as npt

from graphkiln import Error
from graphkiln.onnxruntime._providers import find_gpu

if TYPE_CHECKING:
    from graphkiln.onnxruntime._session import InferenceSession

Array = npt.NDArray[Any]


def type_name(dtype: np.dtype[Any] | None) -> str:
    """As ONNX spells a tensor's type."""
    name = "undefined" if dtype is None else dtype.name
    name = {"float32": "float", "float64": "double", "float4_e2m1fn": "float4e2m1"}.get(name, name)
    return f"tensor({name.replace('_', '').replace('e8m0fnu', 'e8m0')})"


def _check_device(device_type: str, device_id: int) -> None:
    if device_type == "cuda":
        find_gpu("cuda", device_id, 'device type "cuda"')
    elif device_type != "cpu":
        raise Error(f'there is no device type "{device_type}"; use "cpu" or "cuda"')


class OrtValue:
    """A tensor. Whatever its device, its elements are in the processor's memory between runs."""

    def __init__(self, array: Array, device_type: str = "cpu") -> None:
        self._array = array
        self._device_type = device_type

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0
    ) -> Self:
        """On the processor it shares the array's memory; on a GPU it is a copy."""
        _check_device(device_type, device_id)
        return cls(numpy_obj if device_type == "cpu" else numpy_obj.copy(), device_type)

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: npt.DTypeLike,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> Self:
        _check_device(device_type, device_id)
        return cls(np.zeros(shape, element_type), device_type)

    def update_inplace(self, data: "Array | OrtValue") -> None:
        new = data._array if isinstance(data, OrtValue) else data
        if (new.dtype, new.size) != (self._array.dtype, self._array.size):
            raise Error(
                f"update_inplace needs {self._array.size} elements of {self._array.dtype}, "
                f"not {new.size} of {new.dtype}"
            )
        self._array[...] = new.reshape(self._array.shape)

    def numpy(self) -> Array:
        return self._array if self._device_type == "cpu" else self._array.copy()

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return type_name(self._array.dtype)

    def device_name(self) -> str:
        return self._device_type

    def is_tensor(self) -> bool:
        return isinstance(self._array, np.ndarray)


class IOBinding:
    def __init__(self, session: "InferenceSession") -> None:
        self._inputs: dict[str, OrtValue] = {}
        # By name, the value to write into, or else the device type of the new one.
        self._outputs: dict[str, OrtValue | str] = {}
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._inputs[name] = OrtValue(arr_on_cpu)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_output(self, name: str, device_type: str = "cpu", device_id: int = 0) -> None:
        _check_device(device_type, device_id)
        self._outputs[name] = device_type

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        """Of the last run, in the order in which they were bound."""
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [value._array.copy() for value in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Nothing is ever in flight between runs."""

    def synchronize_outputs(self) -> None:
        """Likewise."""
