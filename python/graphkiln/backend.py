"""graphkiln behind the standard interface of `onnx.backend`. Only this module needs `onnx`.

    outputs = graphkiln.backend.prepare(onnx.load("model.onnx")).run([array])

Keyword arguments are options of `graphkiln.compile`.
"""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

import graphkiln

__all__ = ["Backend", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_OPTIONS = inspect.signature(graphkiln.compile).parameters


class _Prepared(base.BackendRep):
    def __init__(self, model: graphkiln.Model) -> None:
        self._model = model
        self._results = base.namedtupledict("Outputs", [port.name for port in model.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Run on a dict by name, a list in input order, or the array of the only input."""
        outputs = self._model.run(_by_name([port.name for port in self._model.inputs], inputs))
        return self._results(*(outputs[port.name] for port in self._model.outputs))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **{**kwargs, "target": "ref"})  # which generates no code
        except graphkiln.Error:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> base.BackendRep:
        if not cls.supports_device(device):
            raise graphkiln.Error(f'device "{device}" is not supported; use "CPU"')
        # onnx's test runner passes its own settings too, such as tolerances.
        options = {name: value for name, value in kwargs.items() if name in _OPTIONS}
        return _Prepared(graphkiln.compile(model.SerializeToString(), **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Run one node, at `opset_version` or else at the newest opset of its domain."""
        feed = _by_name([name for name in node.input if name], inputs)
        graph = helper.make_graph(
            [node],
            "node",
            [helper.make_value_info(name, _type_of(value)) for name, value in feed.items()],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        version = kwargs.get("opset_version", onnx.defs.onnx_opset_version())
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid(node.domain, version)])
        return cls.run_model(model, feed, device, **kwargs)


def _by_name(names: list[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, (list, tuple)) else [inputs]
    if len(values) > len(names):
        raise graphkiln.Error(f"there are {len(values)} inputs, but the model takes {len(names)}")
    return dict(zip(names, values, strict=False))


def _type_of(value: Any) -> onnx.TypeProto:
    if value is None:
        return helper.make_optional_type_proto(_type_of(np.float32(0)))
    is_sequence = isinstance(value, (list, tuple))
    example = next(iter(value), np.float32(0)) if is_sequence else value
    code = helper.np_dtype_to_tensor_dtype(np.asarray(example).dtype)
    tensor = helper.make_tensor_type_proto(code, None)
    return helper.make_sequence_type_proto(tensor) if is_sequence else tensor


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
