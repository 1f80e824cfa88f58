"""Splits one of Dynamo's graphs into the work to export, and the views that PyTorch then takes.

ONNX has only values. So that outputs share memory with inputs and with each other as they do in
eager mode, an output that is a view is taken again from the tensor that owns the memory.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

from graphkiln import Error

# They read a layout, or change one under the views that were taken before.
_ABOUT_LAYOUT = (
    *("stride", "storage_offset", "resize_", "resize_as_", "squeeze_", "unsqueeze_"),
    *("t_", "transpose_", "swapaxes_", "swapdims_"),
)


class Partition:
    """Raises `Error` for a graph that only PyTorch can run. Arguments go by their positions."""

    def __init__(self, graph: fx.GraphModule, examples: Sequence[Any]) -> None:
        self._graph = graph
        self._arguments = list(graph.graph.find_nodes(op="placeholder"))
        _check_arguments(examples)
        _check_state(graph)
        used = {i: node for i, node in enumerate(self._arguments) if node.users}
        self.floats = [i for i, node in used.items() if _is_python_float(node)]
        self._sizes = self._find_sizes()
        # Of the exported graph, with the axes that vary, or None for an int.
        self.inputs = {
            i: _varying_axes(_example(node))
            for i, node in enumerate(self._arguments)
            if i not in self.floats and node not in self._sizes
        }
        self.weights = [i for i in used if self.inputs.get(i) == [] and _is_weight(examples[i])]
        self.results: list[fx.Node] = []
        self._views = self._split_views()
        self._layouts = [_layout(_example(node)) for node in self.results]

    def core(self, args: Sequence[Any]) -> fx.GraphModule:
        """From `inputs` to `results` as tensors, with the Python floats in `args` as constants."""
        core = fx.Graph()
        copies = {self._arguments[i]: core.placeholder(f"input{i}") for i in self.inputs}
        for node, (tensor, axis) in self._sizes.items():
            copies[node] = core.call_method("size", (copies[tensor], axis))
        for i in self.floats:
            copies[self._arguments[i]] = None
            copies |= dict.fromkeys(self._arguments[i].users, args[i].item())
        core.graph_copy(self._graph.graph, copies)
        core.output(tuple(_as_tensor(core, copies[node], _example(node)) for node in self.results))
        return fx.GraphModule(self._graph, core).eval()

    def finish(self, args: Sequence[Any], results: Sequence[torch.Tensor]) -> Any:
        """The whole graph's outputs."""
        with torch.no_grad():
            return self._views.forward(args, list(map(_restored, results, self._layouts)))

    def _find_sizes(self) -> dict[fx.Node, tuple[fx.Node, int]]:
        """The ints among the arguments that only repeat a tensor's size."""
        axes = {
            _example(node).shape[axis].node.expr: (node, axis)
            for node in self._arguments
            for axis in _varying_axes(_example(node)) or ()
        }
        return {
            node: axes[value.node.expr]
            for node in self._arguments
            if isinstance(value := _example(node), torch.SymInt) and value.node.expr in axes
        }

    def _split_views(self) -> fx.GraphModule:
        views = fx.Graph()
        args, results = (fx.Proxy(views.placeholder(name)) for name in ("args", "results"))
        copies: dict[fx.Node, fx.Node] = {}

        def copy(node: fx.Node) -> fx.Node:
            if node not in copies:
                copies[node] = make(node)
            return copies[node]

        def make(node: fx.Node) -> fx.Node:
            if node.op == "placeholder":
                return args[self._arguments.index(node)].node
            value = _example(node)
            for operand in node.all_input_nodes:
                if isinstance(value, torch.Tensor) and _example(operand) is value:
                    return copy(operand)  # It worked in place, or did nothing.
            if _is_view(node):
                return views.node_copy(node, copy)
            if not isinstance(value, (torch.Tensor, torch.SymInt, torch.SymBool, int)):
                raise Error(f"it returns a {type(value).__name__}")
            self.results.append(node)
            return results[len(self.results) - 1].node

        views.output(fx.map_arg(self._graph.graph.output_node().args[0], copy))
        return fx.GraphModule(torch.nn.Module(), views)


def _check_arguments(examples: Sequence[Any]) -> None:
    for value in examples:
        if isinstance(value, (int, torch.SymInt)):
            continue
        if type(value) not in (torch.Tensor, torch.nn.Parameter):
            raise Error(f"it takes a {type(value).__name__}")
        if not value.is_cpu or value.layout != torch.strided or value.is_complex():
            raise Error(f"it takes a {value.type()}, and not dense real tensors on the CPU alone")


def _check_state(graph: fx.GraphModule) -> None:
    """An exported graph neither follows nor changes PyTorch's modes."""
    has_gradients = torch.is_grad_enabled()
    for output in _tensors(graph.graph.output_node().all_input_nodes):
        if output.requires_grad and (has_gradients or output.grad_fn is not None):
            raise Error("it needs gradients; for inference, call it under torch.no_grad()")
    if torch.is_autocast_enabled("cpu"):
        raise Error('it runs under autocast; use options={"precision": "bf16"} instead')
    for node in graph.graph.nodes:
        name = getattr(node.target, "__name__", str(node.target))
        if node.target is torch._C._set_grad_enabled:
            has_gradients = node.args[0]
        elif name.lstrip("_").startswith("set_") or name == "_enter_autocast":
            raise Error(f"it calls {name}")
        elif name.startswith("as_strided") or name in _ABOUT_LAYOUT:
            raise Error(f"it depends on a layout in memory, through {name}")
    if has_gradients != torch.is_grad_enabled():
        raise Error("it turns gradients on or off")
    if [*graph.parameters(), *graph.buffers()]:
        raise Error("it holds tensors that Dynamo does not pass as arguments")


def _example(node: fx.Node) -> Any:
    return node.meta.get("example_value")


def _tensors(nodes: Sequence[fx.Node]) -> list[torch.Tensor]:
    values = tree_leaves([_example(node) for node in nodes])
    return [value for value in values if isinstance(value, torch.Tensor)]


def _is_view(node: fx.Node) -> bool:
    """An element of a tuple is one only if the tuple holds views, as that of `split` does."""
    operands = node.all_input_nodes
    if operands and isinstance(_example(operands[0]), (tuple, list)):
        return isinstance(_example(node), torch.Tensor) and _is_view(operands[0])
    return any(torch._C._is_alias_of(a, b) for a in _tensors([node]) for b in _tensors(operands))


def _is_weight(example: torch.Tensor) -> bool:
    # Dynamo marks the buffers and other tensors of modules so.
    return isinstance(example, torch.nn.Parameter) or hasattr(example, "_dynamo_static_input_type")


def _is_python_float(node: fx.Node) -> bool:
    """Dynamo passes a float that may vary as a tensor, which the graph unwraps."""
    value = _example(node)
    is_double = isinstance(value, torch.Tensor) and value.dtype == torch.float64
    return is_double and value.ndim == 0 and all(user.target == "item" for user in node.users)


def _varying_axes(value: Any) -> list[int] | None:
    if not isinstance(value, torch.Tensor):
        return None
    sizes = enumerate(value.shape)
    return [i for i, n in sizes if isinstance(n, torch.SymInt) and n.node.expr.free_symbols]


def _as_tensor(graph: fx.Graph, node: fx.Node, example: Any) -> fx.Node:
    if isinstance(example, torch.Tensor):
        return node
    dtype = torch.bool if isinstance(example, (bool, torch.SymBool)) else torch.int64
    return graph.call_function(torch.scalar_tensor, (node,), {"dtype": dtype})


def _layout(example: Any) -> list[int] | None:
    """Its axes from the outermost in memory, or None for a Python number."""
    if not isinstance(example, torch.Tensor):
        return None
    strides = [n.node.hint if isinstance(n, torch.SymInt) else n for n in example.stride()]
    axes = list(range(example.ndim))
    return axes if None in strides else sorted(axes, key=lambda axis: -strides[axis])


def _restored(result: torch.Tensor, layout: list[int] | None) -> Any:
    if layout is None:
        return result.item()
    if layout == sorted(layout) or result.permute(layout).is_contiguous():
        return result
    return torch.empty_permuted(result.shape, layout, dtype=result.dtype).copy_(result)
