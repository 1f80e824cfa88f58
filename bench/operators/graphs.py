"""Small ONNX graphs, each with its inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node as node

Array = NDArray[Any]
Shape = Sequence[int]
Declared = Mapping[str, Sequence[int | str]]  # the shapes of inputs that have symbolic sizes

rng = np.random.default_rng(0)


@dataclass
class Probe:
    model: bytes
    feed: dict[str, Array]


@dataclass
class Const:
    """An operand that is stored in the model, and not fed to it."""

    array: Array


def normal(*shape: int) -> Array:
    return rng.standard_normal(shape, dtype=np.float32)


def uniform(*shape: int) -> Array:
    return rng.random(shape, dtype=np.float32)


def weights(*shape: int) -> Array:
    return normal(*shape) / np.float32(np.prod(shape[1:]) ** 0.5)


def below(limit: int, *shape: int) -> Array:
    return rng.integers(0, limit, shape)


def ints(*values: int) -> Array:
    return np.array(values, np.int64)


def floats(values: float | Sequence[float]) -> Const:
    return Const(np.array(values, np.float32))


def graph(
    nodes: Sequence[onnx.NodeProto],
    feed: dict[str, Array],
    constants: Mapping[str, Any] | None = None,
    outputs: Sequence[str] = ("y",),
    *,
    opset: int = 20,
    shapes: Declared | None = None,
) -> Probe:
    inputs = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), (shapes or {}).get(name, x.shape)
        )
        for name, x in feed.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    stored = [numpy_helper.from_array(np.asarray(x), name) for name, x in (constants or {}).items()]
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    body = helper.make_graph(nodes, "probe", inputs, results, stored)
    model = helper.make_model(body, opset_imports=opsets, ir_version=10)
    return Probe(model.SerializeToString(), feed)


def op(
    kind: str,
    *operands: Array | Const | None,
    outputs: int = 1,
    opset: int = 20,
    shapes: Declared | None = None,
    **attributes: Any,
) -> Probe:
    """One node, whose operands are named x0, x1 and so on."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
    named = list(zip(names, operands, strict=True))
    feed = {name: x for name, x in named if isinstance(x, np.ndarray)}
    constants = {name: x.array for name, x in named if isinstance(x, Const)}
    results = [f"y{i}" for i in range(outputs)]
    nodes = [node(kind, names, results, **attributes)]
    return graph(nodes, feed, constants, results, opset=opset, shapes=shapes)


def conv(image: Shape, filters: Shape, kind: str = "Conv", **attributes: Any) -> Probe:
    return op(kind, normal(*image), Const(weights(*filters)), **attributes)


def conv_chain(nans: int) -> Probe:
    """Four layers that suit Winograd, on an image with so many NaNs from its middle on."""
    x = normal(1, 64, 56, 56)
    x.flat[(28 * 57 + np.arange(nans)) % x.size] = np.nan
    nodes = [node("Conv", [f"t{i}", f"w{i}"], [f"t{i + 1}"], pads=[1] * 4) for i in range(4)]
    return graph(nodes, {"t0": x}, {f"w{i}": weights(64, 64, 3, 3) for i in range(4)}, ["t4"])


def resize(image: Shape, size: Shape, dtype: DTypeLike = np.float32, **attributes: Any) -> Probe:
    x = (uniform(*image) * 255).astype(dtype)
    return op("Resize", x, None, None, Const(ints(*image[:2], *size)), **attributes)


def recurrent(kind: str, steps: int, features: int, hidden: int) -> Probe:
    width = {"RNN": 1, "GRU": 3, "LSTM": 4}[kind] * hidden
    stored = [Const(normal(1, width, size) * 0.05) for size in (features, hidden)]
    bias = Const(normal(1, 2 * width) * 0.1)
    return op(kind, normal(steps, 1, features), *stored, bias, hidden_size=hidden)


def suppression(count: int, classes: int, threshold: float, kept: int = 100) -> Probe:
    """Where there is a threshold, few scores pass it, as in a detector."""
    centres, sides = uniform(1, count, 2) * 640, uniform(1, count, 2) * 100 + 10
    boxes = np.concatenate([centres - sides / 2, centres + sides / 2], -1)
    scores = uniform(1, classes, count) ** (200 if threshold else 1)
    limits = Const(ints(kept)), floats([0.45]), floats([threshold])
    return op("NonMaxSuppression", boxes, scores, *limits)


def uneven_regions() -> Probe:
    """Many small boxes, and one that covers the map."""
    small = np.tile(uniform(99, 2) * 60, 2) + np.array([0, 0, 7, 7])
    boxes = np.concatenate([small, [[0, 0, 99, 99]]]).astype(np.float32)
    images = np.zeros(100, np.int64)
    return op("RoiAlign", normal(1, 256, 100, 100), boxes, images, output_height=7, output_width=7)


def attention(tokens: int, *, symbolic: bool = False) -> Probe:
    nodes = [
        node("Transpose", ["k"], ["kt"], perm=[0, 1, 3, 2]),
        node("MatMul", ["q", "kt"], ["s"]),
        node("Mul", ["s", "c"], ["m"]),
        node("Softmax", ["m"], ["p"]),
        node("MatMul", ["p", "v"], ["y"]),
    ]
    feed = {name: normal(1, 8, tokens, 64) for name in "qkv"}
    shapes: Declared = dict.fromkeys("qkv", (1, 8, "t", 64)) if symbolic else {}
    return graph(nodes, feed, {"c": np.float32(0.125)}, shapes=shapes)


def loop(
    count: int,
    step: Sequence[onnx.NodeProto],
    start: Array,
    constants: Mapping[str, Array],
    *,
    grows: bool = False,
    stacks: bool = False,
) -> Probe:
    """`step` makes the state "s2" from "s" and the iteration "i"."""
    declare = helper.make_tensor_value_info
    before: Sequence[int | str] = ["m", 64] if grows else start.shape
    after: Sequence[int | str] = ["k", 64] if grows else start.shape
    inputs = [
        declare("i", TensorProto.INT64, []),
        declare("c", TensorProto.BOOL, []),
        declare("s", TensorProto.FLOAT, before),
    ]
    outputs = [declare("c2", TensorProto.BOOL, []), declare("s2", TensorProto.FLOAT, after)]
    nodes, results = [node("Identity", ["c"], ["c2"]), *step], ["y"]
    if stacks:
        nodes.append(node("Identity", ["s2"], ["o"]))
        outputs.append(declare("o", TensorProto.FLOAT, after))
        results.append("z")
    body = helper.make_graph(nodes, "body", inputs, outputs)
    outer = [node("Loop", ["n", "t", "x"], results, body=body)]
    return graph(outer, {"n": np.array(count), "x": start}, {"t": True, **constants}, results)


def product_loop(count: int, *, stacks: bool = False) -> Probe:
    step = [node("MatMul", ["s", "w"], ["m"]), node("Tanh", ["m"], ["s2"])]
    matrix = np.eye(64, dtype=np.float32) * 1.5
    return loop(count, step, normal(1, 64), {"w": matrix}, stacks=stacks)


def scatter_loop(count: int) -> Probe:
    step = [
        node("Reshape", ["i", "one"], ["ix"]),
        node("GatherND", ["s", "ix"], ["r"]),
        node("Tanh", ["r"], ["r2"]),
        node("ScatterND", ["s", "ix", "r2"], ["s2"]),
    ]
    return loop(count, step, normal(count, 64), {"one": ints(1, 1)})


def concat_loop(count: int) -> Probe:
    step = [node("Concat", ["s", "row"], ["s2"], axis=0)]
    return loop(count, step, normal(1, 64), {"row": normal(1, 64)}, grows=True)
