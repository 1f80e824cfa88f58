"""MIGraphX's operators, spelled in ONNX's.

A function here takes the graph, the operands, and by keyword the attributes with their defaults.
"""

import enum
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import numpy.typing as npt

from graphkiln import Error, Graph
from graphkiln import GraphValue as Value
from graphkiln.migraphx._shape import dtype_of, shape, type_t

Ints = Sequence[int]
Sizes = Sequence[int | str]
Operator = Callable[..., Value]


class pooling_mode(enum.IntEnum):
    average = 0
    max = 1
    lpnorm = 2


def sizes(x: Value) -> tuple[int | str, ...]:
    if x.shape is None:
        raise Error("its shape is known only in a run")
    return x.shape


def _ints(numbers: Ints) -> npt.NDArray[np.int64]:
    return np.array(numbers or np.empty(0, np.int64)).astype(np.int64, casting="safe")


def _cast(g: Graph, x: Value, dtype: npt.DTypeLike | None) -> Value:
    return x if x.dtype == dtype else g.op("Cast", x, to=np.dtype(dtype))


def _check_equal(first: Sizes, *others: Sizes) -> None:
    """MIGraphX broadcasts nothing by itself. Sizes that vary are compared in the run."""
    for other in others:
        fixed = [(a, b) for a, b in zip(first, other, strict=False) if type(a) is type(b) is int]
        if len(first) != len(other) or any(a != b for a, b in fixed):
            raise Error(f"the sizes {list(first)} and {list(other)} must be equal")


def _check_alike(*operands: Value) -> None:
    _check_equal(*map(sizes, operands))
    if len({x.dtype for x in operands}) > 1:
        raise Error(f"the types {', '.join(str(x.dtype) for x in operands)} must be equal")


def _choice(attribute: str, number: int, choices: Sequence[str]) -> str:
    if number not in range(len(choices)):
        raise Error(f"{attribute} must be from 0 to {len(choices) - 1}, not {number!r}")
    return choices[number]


def _unary(type: str, g: Graph, x: Value) -> Value:
    return g.op(type, x)


def _binary(type: str, g: Graph, a: Value, b: Value) -> Value:
    _check_alike(a, b)
    return _cast(g, g.op(type, a, b), a.dtype)  # Even a comparison has its operands' type.


def _logical(type: str, g: Graph, a: Value, b: Value) -> Value:
    _check_alike(a, b)
    return _cast(g, g.op(type, _cast(g, a, bool), _cast(g, b, bool)), a.dtype)


def _not(g: Graph, x: Value) -> Value:
    return _cast(g, g.op("Not", _cast(g, x, bool)), x.dtype)


def _sqdiff(g: Graph, a: Value, b: Value) -> Value:
    difference = _binary("Sub", g, a, b)
    return g.op("Mul", difference, difference)


def _fmod(g: Graph, a: Value, b: Value) -> Value:
    _check_alike(a, b)
    return g.op("Mod", a, b, fmod=1)


def _mod(g: Graph, a: Value, b: Value) -> Value:
    """It has the divisor's sign."""
    rest, zero = _fmod(g, a, b), np.zeros((), a.dtype)
    signs_differ = g.op("Xor", g.op("Less", rest, zero), g.op("Less", b, zero))
    is_off = g.op("And", signs_differ, _cast(g, rest, bool))
    return g.op("Where", is_off, g.op("Add", rest, b), rest)


def _clip(g: Graph, x: Value, low: Value, high: Value) -> Value:
    return _binary("Min", g, _binary("Max", g, x, low), high)


def _where(g: Graph, condition: Value, a: Value, b: Value) -> Value:
    _check_alike(a, b)
    _check_equal(sizes(condition), sizes(a))
    return g.op("Where", _cast(g, condition, bool), a, b)


def _convert(g: Graph, x: Value, *, target_type: type_t = type_t.half_type) -> Value:
    """It saturates where a float is too large for the new type."""
    dtype = dtype_of(shape(target_type).type())
    y = _cast(g, x, dtype)
    if dtype not in (np.float16, np.float32) or np.can_cast(np.dtype(x.dtype), dtype):
        return y
    return g.op("Clip", y, np.finfo(dtype).min, np.finfo(dtype).max)


def _dot(g: Graph, a: Value, b: Value) -> Value:
    if min(len(sizes(a)), len(sizes(b))) < 2:
        raise Error("both operands must have at least two axes")
    _check_equal(sizes(a)[:-2], sizes(b)[:-2])
    return g.op("MatMul", a, b)


def _window(padding: Ints, stride: Ints, dilation: Ints, padding_mode: int) -> dict[str, Any]:
    auto_pad = _choice("padding_mode", padding_mode, ("NOTSET", "SAME_LOWER", "SAME_UPPER"))
    pads = [*padding, *padding] if len(padding) == len(stride) else padding
    chosen = {"auto_pad": auto_pad} if padding_mode else {"pads": pads}
    return {"strides": stride, "dilations": dilation, **chosen}


def _convolution(
    g: Graph,
    x: Value,
    weights: Value,
    *,
    padding: Ints = (0, 0),
    stride: Ints = (1, 1),
    dilation: Ints = (1, 1),
    group: int = 1,
    padding_mode: int = 0,
) -> Value:
    window = _window(padding, stride, dilation, padding_mode)
    return g.op("Conv", x, weights, group=group, **window)  # type: ignore[no-any-return]


def _pooling(
    g: Graph,
    x: Value,
    *,
    mode: int = pooling_mode.average,
    padding: Ints = (0, 0),
    stride: Ints = (1, 1),
    lengths: Ints = (1, 1),
    dilations: Ints | None = None,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    lp_order: int = 2,
    padding_mode: int = 0,
    dyn_global: bool = False,
) -> Value:
    type = _choice("mode", mode, ("AveragePool", "MaxPool", "LpPool"))
    p = lp_order if mode == pooling_mode.lpnorm else None
    if dyn_global:
        return g.op(f"Global{type}", x, p=p)
    window = _window(padding, stride, dilations or [1] * len(lengths), padding_mode)
    if mode == pooling_mode.average:
        window["count_include_pad"] = count_include_pad
    y: Value = g.op(type, x, kernel_shape=lengths, ceil_mode=ceil_mode, p=p, **window)
    if ceil_mode and not padding_mode:
        _check_no_window_dropped(x, y, lengths, **window)
    return y


def _check_no_window_dropped(
    x: Value, y: Value, lengths: Ints, pads: Ints, strides: Ints, dilations: Ints, **_: object
) -> None:
    """ONNX drops a last window that starts beyond the input, and MIGraphX keeps it."""
    for axis, size in enumerate(sizes(x)[2:]):
        if isinstance(size, int):
            span = dilations[axis] * (lengths[axis] - 1) + 1
            room = size + sum(pads[axis :: len(lengths)]) - span
            if math.ceil(room / strides[axis]) + 1 != sizes(y)[axis + 2]:
                raise Error("with ceil_mode its last window holds only padding")


def _reduce(type: str, g: Graph, x: Value, *, axes: Ints = ()) -> Value:
    return g.op(type, x, _ints(axes) if axes else None)


def _reduce_logical(type: str, g: Graph, x: Value, *, axes: Ints = ()) -> Value:
    return _cast(g, _reduce(type, g, _cast(g, x, bool), axes=axes), x.dtype)


def _arg(type: str, g: Graph, x: Value, *, axis: int = 0, select_last_index: bool = False) -> Value:
    return g.op(type, x, axis=axis, select_last_index=select_last_index)


def _along_axis(type: str, g: Graph, x: Value, *, axis: int = 1) -> Value:
    return g.op(type, x, axis=axis)


def _prefix_scan_sum(
    g: Graph, x: Value, *, axis: int = 0, exclusive: bool = False, reverse: bool = False
) -> Value:
    return g.op("CumSum", x, _ints([axis])[0], exclusive=exclusive, reverse=reverse)


def _reshape(g: Graph, x: Value, *, dims: Ints) -> Value:
    return g.op("Reshape", x, _ints(dims))


def _squeeze(g: Graph, x: Value, *, axes: Ints = ()) -> Value:
    chosen = axes or [axis for axis, size in enumerate(sizes(x)) if size == 1]
    return g.op("Squeeze", x, _ints(chosen)) if chosen else x


def _unsqueeze(g: Graph, x: Value, *, axes: Ints) -> Value:
    return g.op("Unsqueeze", x, _ints(axes if sizes(x) else [0]))


def _slice(g: Graph, x: Value, *, axes: Ints, starts: Ints, ends: Ints) -> Value:
    return g.op("Slice", x, _ints(starts), _ints(ends), _ints(axes))


def _step(g: Graph, x: Value, *, axes: Ints, steps: Ints) -> Value:
    if any(step < 1 for step in steps):
        raise Error(f"steps must be positive, not {steps}")
    starts, ends = np.zeros(len(axes), np.int64), np.full(len(axes), np.iinfo(np.int64).max)
    return g.op("Slice", x, starts, ends, _ints(axes), _ints(steps))


def _reverse(g: Graph, x: Value, *, axes: Ints) -> Value:
    back, ends = np.full(len(axes), -1), np.full(len(axes), np.iinfo(np.int64).min)
    return g.op("Slice", x, back, ends, _ints(axes), back)


def _pad(g: Graph, x: Value, *, pads: Ints, value: float = 0.0, mode: int = 0) -> Value:
    name = _choice("mode", mode, ("constant", "reflect", "edge"))
    return g.op("Pad", x, _ints(pads), _cast(g, g.constant(np.float32(value)), x.dtype), mode=name)


def _broadcast(
    g: Graph, x: Value, like: Value | None = None, *, axis: int = 0, out_lens: Ints = ()
) -> Value:
    """The axes of `x` become those from `axis` on."""
    wanted, end = sizes(like) if like else out_lens, axis + len(sizes(x))
    _check_equal(sizes(x), wanted[axis:end] if axis >= 0 else ())
    if end < len(wanted):
        x = _unsqueeze(g, x, axes=range(end - len(wanted), 0))
    return g.op("Expand", x, g.op("Shape", like) if like else _ints(out_lens))


def _multibroadcast(g: Graph, x: Value, *others: Value, out_lens: Ints = ()) -> Value:
    """To `out_lens`, or to the shape that all its operands have in common."""
    if not others:
        y = g.op("Expand", x, _ints(out_lens))
        _check_equal(sizes(y), out_lens)
        return y
    for other in others:
        x = g.op("Expand", x, g.op("Shape", other))
    return x


def _gather(g: Graph, x: Value, indices: Value, *, axis: int = 0) -> Value:
    x = x if sizes(x) else _reshape(g, x, dims=[1])
    return g.op("Gather", x, _cast(g, indices, np.int64), axis=axis)


def _gathernd(g: Graph, x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    return g.op("GatherND", x, _cast(g, indices, np.int64), batch_dims=batch_dims)


def _scatter(
    reduction: str, g: Graph, x: Value, indices: Value, updates: Value, *, axis: int = 0
) -> Value:
    places = _cast(g, indices, np.int64)
    return g.op("ScatterElements", x, places, updates, axis=axis, reduction=reduction)


def _scatternd(reduction: str, g: Graph, x: Value, indices: Value, updates: Value) -> Value:
    return g.op("ScatterND", x, _cast(g, indices, np.int64), updates, reduction=reduction)


def _family(function: Operator, same: str = "", prefix: str = "", **types: str) -> dict[str, Any]:
    """`same` lists the operators whose names differ from ONNX's only in case."""
    types |= {type.lower(): type for type in same.split()}
    return {prefix + name: partial(function, type) for name, type in types.items()}


_SCATTERS = "none add mul min max"

POINTWISE: dict[str, Operator] = {
    **_family(_unary, "Abs Ceil Erf Exp Floor IsInf IsNaN Log Neg Relu Sigmoid Sign Sqrt"),
    **_family(_unary, "Acos Acosh Asin Asinh Atan Atanh Cos Cosh Sin Sinh Tan Tanh Identity"),
    **_family(_unary, contiguous="Identity", nearbyint="Round", recip="Reciprocal"),
    **_family(_binary, "Add Div Equal Greater Less Max Min Mul Pow PRelu Sub"),
    **_family(_binary, bitwise_and="BitwiseAnd"),
    **_family(_logical, "And Or Xor", "logical_"),
    "clip": _clip,
    "convert": _convert,
    "elu": lambda g, x, *, alpha=1.0: g.op("Elu", x, alpha=float(alpha)),
    "fmod": _fmod,
    "leaky_relu": lambda g, x, *, alpha=0.01: g.op("LeakyRelu", x, alpha=float(alpha)),
    "log2": lambda g, x: g.op("Div", g.op("Log", x), np.array(math.log(2), x.dtype)),
    "mod": _mod,
    "not": _not,
    "rsqrt": lambda g, x: g.op("Reciprocal", g.op("Sqrt", x)),
    "sqdiff": _sqdiff,
    "where": _where,
}

OPERATORS: dict[str, Operator] = {
    **POINTWISE,
    **_family(_along_axis, "Flatten LogSoftmax Softmax"),
    **_family(_arg, "ArgMax ArgMin"),
    **_family(_reduce, "", "reduce_", max="ReduceMax", min="ReduceMin", mean="ReduceMean"),
    **_family(_reduce, "", "reduce_", sum="ReduceSum", prod="ReduceProd"),
    **_family(_reduce_logical, "", "reduce_", all="ReduceMin", any="ReduceMax"),
    **_family(_scatter, _SCATTERS, "scatter_"),
    **_family(_scatternd, _SCATTERS, "scatternd_"),
    "broadcast": _broadcast,
    "concat": lambda g, *parts, axis=0: g.op("Concat", *parts, axis=axis),
    "convolution": _convolution,
    "dot": _dot,
    "gather": _gather,
    "gathernd": _gathernd,
    "multibroadcast": _multibroadcast,
    "pad": _pad,
    "pooling": _pooling,
    "prefix_scan_sum": _prefix_scan_sum,
    "reshape": _reshape,
    "reshape_lazy": _reshape,
    "reverse": _reverse,
    "slice": _slice,
    "squeeze": _squeeze,
    "step": _step,
    "transpose": lambda g, x, *, permutation: g.op("Transpose", x, perm=permutation),
    "unsqueeze": _unsqueeze,
}


def apply(g: Graph, name: str, operands: Sequence[Value], attributes: dict[str, Any]) -> Value:
    """MIGraphX's scalar has one axis. Here it has none, for the operators that can tell."""
    can_tell = name in ("gather", "unsqueeze")
    if not (can_tell or (name in POINTWISE and not any(map(sizes, operands)))):
        operands = [x if sizes(x) else _reshape(g, x, dims=[1]) for x in operands]
    return OPERATORS[name](g, *operands, **attributes)
