"""A graph as ONNX. Its weights are inputs there, so that one export serves whatever they hold."""

import logging
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
import torch
from torch.export import Dim
from torch.export.graph_signature import OutputKind

import graphkiln
from graphkiln import Error, Model
from graphkiln.torch._partition import Partition

_WEIGHTS_FILE = "weights"
_ALIGNMENT = 64
# ATen's operators that take no negative indices, and the place of those among their arguments.
_STRICT_INDICES = {"embedding": 1, "embedding_bag": 1} | dict.fromkeys(
    (
        "gather",
        "index_select",
        "index_add",
        "index_copy",
        "scatter",
        "scatter_add",
        "scatter_reduce",
    ),
    2,
)


class Export:
    def __init__(self, partition: Partition, args: Sequence[Any]) -> None:
        self._floats = {i: args[i].item().hex() for i in partition.floats}
        self._positions = {f"input{i}": i for i in partition.inputs}
        exported = _export(partition, args)
        self._proto = exported.model_proto
        program = exported.exported_program
        signature = program.graph_signature
        if any(output.kind != OutputKind.USER_OUTPUT for output in signature.output_specs):
            raise Error("it changes an input or a buffer in place")
        traced = {n.name: n.meta["val"] for n in program.graph.find_nodes(op="placeholder")}
        # The exporter may assume more about sizes than Dynamo did.
        self._guarded = [i for i, axes in partition.inputs.items() if axes != []]
        self._guards = _Guards([traced[f"input{i}"] for i in self._guarded])

    def accepts(self, args: Sequence[Any]) -> bool:
        has_floats = all(args[i].item().hex() == value for i, value in self._floats.items())
        return has_floats and self._guards.hold([_plain(args[i]) for i in self._guarded])

    def compile(self, constants: Mapping[int, torch.Tensor], options: Mapping[str, Any]) -> Model:
        """The weights go in a file of their own, as a protobuf holds at most 2 GiB."""
        model = onnx.ModelProto()
        model.CopyFrom(self._proto)
        del model.graph.input[:]
        with tempfile.TemporaryDirectory(prefix="graphkiln-") as folder:
            with Path(folder, _WEIGHTS_FILE).open("wb") as file:
                for port in self._proto.graph.input:
                    if (weight := constants.get(self._positions[port.name])) is None:
                        model.graph.input.append(port)
                    else:
                        model.graph.initializer.append(_store(port, weight, file))
            path = Path(folder, "model.onnx")
            path.write_bytes(model.SerializeToString())
            return graphkiln.compile(path, **options)

    def run(self, model: Model, args: Sequence[Any]) -> list[torch.Tensor]:
        feed = {port.name: _fed(port, args[self._positions[port.name]]) for port in model.inputs}
        return [_to_torch(array) for array in model.run(feed).values()]


class _Guards:
    """What tracing assumed about the sizes of tensors and the values of ints."""

    def __init__(self, traced: Sequence[Any]) -> None:
        mode = torch._guards.detect_fake_mode(traced)
        symbols = [value for value in traced if isinstance(value, torch.SymInt)]
        if mode or symbols:
            self._shapes = mode.shape_env if mode else symbols[0].node.shape_env
            source = self._shapes.produce_guards_expression(traced, ignore_static=False)
        else:
            self._shapes = torch.fx.experimental.symbolic_shapes.ShapeEnv()
            source = " and ".join(f"L['t{i}'] == {n}" for i, n in enumerate(traced))
        self._code = compile(source or "True", "<guards>", "eval")

    def hold(self, args: Sequence[Any]) -> bool:
        return bool(self._shapes.evaluate_guards_expression(self._code, args))


def _export(partition: Partition, args: Sequence[Any]) -> Any:
    examples = tuple(_plain(args[i]) for i in partition.inputs)
    varying = tuple(
        Dim.AUTO if axes is None else dict.fromkeys(axes, Dim.AUTO)
        for axes in partition.inputs.values()
    )
    with _quietly():
        program = torch.export.export(
            partition.core(args), examples, dynamic_shapes=varying, strict=False
        )
        _refuse_negative_indices(program.graph_module)
        return torch.onnx.export(program, optimize=False, verbose=False)


def _refuse_negative_indices(module: torch.fx.GraphModule) -> None:
    """ONNX counts them from the end. Out of range, they fail the run, as they do in PyTorch."""
    aten, graph = torch.ops.aten, module.graph
    for node in list(graph.nodes):
        place = _STRICT_INDICES.get(getattr(node.target, "__name__", "").partition(".")[0])
        if node.op != "call_function" or place is None:
            continue
        index = node.args[place]
        with graph.inserting_before(node):
            is_negative = graph.call_function(aten.lt.Scalar, (index, 0))
            strict = graph.call_function(aten.masked_fill.Scalar, (index, is_negative, 2**31 - 1))
        node.update_arg(place, strict)
    module.recompile()


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter's warnings are about a graph that the user did not write."""
    log = logging.getLogger("torch.onnx")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        log.setLevel(level)


def _plain(value: Any) -> Any:
    """For its sizes alone: tracing would otherwise assume the offset of a slice, too."""
    if not isinstance(value, torch.Tensor):
        return value
    return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype)


def _store(port: onnx.ValueInfoProto, weight: torch.Tensor, file: BinaryIO) -> onnx.TensorProto:
    file.write(bytes(-file.tell() % _ALIGNMENT))
    offset = file.tell()
    # A copy, since lending the weight's own memory to numpy counts as a change.
    dense = weight.detach().clone(memory_format=torch.contiguous_format)
    length = file.write(dense.view(-1).view(torch.uint8).numpy())
    place = {"location": _WEIGHTS_FILE, "offset": offset, "length": length}
    return onnx.TensorProto(
        name=port.name,
        data_type=port.type.tensor_type.elem_type,
        dims=weight.shape,
        data_location=onnx.TensorProto.EXTERNAL,
        external_data=[onnx.StringStringEntryProto(key=k, value=str(v)) for k, v in place.items()],
    )


def _fed(port: graphkiln.Port, value: Any) -> object:
    if isinstance(value, torch.Tensor):
        return value.detach().resolve_neg()
    return np.full([1] * len(port.shape or ()), value, port.dtype)


def _to_torch(array: np.ndarray[Any, Any]) -> torch.Tensor:
    # As integers, since numpy's DLPack lacks bfloat16.
    bits = torch.from_dlpack(array.view(f"i{array.itemsize}"))
    return bits.view(getattr(torch, array.dtype.name))
