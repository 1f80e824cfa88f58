"""Time self-attention over a long sequence in each spelling, and weigh it, beside ONNX Runtime."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.arrays import Array
from bench.engines import ENGINES, MAX_ISA
from bench.models import inputs_of
from bench.remote import Remote
from bench.report import describe_cpu, table
from bench.worker import EngineError, end_workers_when_terminated

HEADS = 8
HEAD_SIZE = 64
SCALE = HEAD_SIZE**-0.5
PACKED = (1, "tokens", HEADS * HEAD_SIZE)
BY_HEAD = (1, HEADS, "tokens", HEAD_SIZE)
RIVALS = ("graphkiln", "onnxruntime")

Shape = tuple[int | str, ...]


class Builder:
    """A model, and its inputs. Workers import this module, and onnx would add to their memory."""

    def __init__(self, tokens: int) -> None:
        import onnx

        self._onnx, self.tokens = onnx, tokens
        self._graph = onnx.GraphProto(name="attention")
        self._random = np.random.default_rng(0)
        self.inputs: dict[str, Array] = {}

    def input(self, name: str, shape: Shape, value: Array) -> str:
        dtype = self._onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        self._graph.input.append(self._onnx.helper.make_tensor_value_info(name, dtype, shape))
        self.inputs[name] = value
        return name

    def qkv(self, shape: Shape) -> list[str]:
        sizes = [self.tokens if isinstance(size, str) else size for size in shape]
        return [
            self.input(n, shape, self._random.standard_normal(sizes, np.float32)) for n in "qkv"
        ]

    def op(self, kind: str, *operands: Any, outputs: int = 1, **attributes: Any) -> str:
        """An operand is a name or a numpy value. Returns the name of the first output."""
        names = [x if isinstance(x, str) else self._constant(x) for x in operands]
        results = [f"{kind}_{len(self._graph.node)}_{i}" for i in range(outputs)]
        self._graph.node.append(self._onnx.helper.make_node(kind, names, results, **attributes))
        return results[0]

    def _constant(self, value: Any) -> str:
        return self.op("Constant", value=self._onnx.numpy_helper.from_array(np.asarray(value)))

    def save(self, output: str, path: Path) -> None:
        helper, like = self._onnx.helper, self._graph.input[0].type
        self._graph.output.append(helper.make_value_info(output, like))
        opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
        self._onnx.save(helper.make_model(self._graph, ir_version=11, opset_imports=opsets), path)
        np.savez(path.with_suffix(".npz"), allow_pickle=False, **self.inputs)


def multi_head(g: Builder, causal: bool) -> str:
    attributes: dict[str, Any] = {"num_heads": HEADS, "unidirectional": int(causal)}
    return g.op("MultiHeadAttention", *g.qkv(PACKED), domain="com.microsoft", **attributes)


def group_query(g: Builder) -> str:
    operands = [*g.qkv(PACKED), "", ""]
    operands.append(g.input("seqlens_k", (1,), np.array([g.tokens - 1], np.int32)))
    operands.append(g.input("total_sequence_length", (), np.array(g.tokens, np.int32)))
    heads = {"num_heads": HEADS, "kv_num_heads": HEADS}
    return g.op("GroupQueryAttention", *operands, outputs=3, domain="com.microsoft", **heads)


def standard(g: Builder, causal: bool) -> str:
    return g.op("Attention", *g.qkv(BY_HEAD), is_causal=int(causal))


def products(g: Builder, padded: bool) -> str:
    q, k, v = g.qkv(BY_HEAD)
    scores = g.op("MatMul", q, g.op("Transpose", k, perm=[0, 1, 3, 2]))
    scores = g.op("Mul", scores, np.float32(SCALE))
    if padded:
        mask = np.zeros((1, 1, 1, g.tokens), np.float32)
        mask[..., g.tokens - g.tokens // 16 :] = np.finfo(np.float32).min
        scores = g.op("Add", scores, g.input("mask", (1, 1, 1, "tokens"), mask))
    return g.op("MatMul", g.op("Softmax", scores, axis=-1), v)


def pytorch(g: Builder, causal: bool) -> str:
    """What its exporters write for scaled_dot_product_attention."""
    q, k, v = g.qkv(BY_HEAD)
    root, zero = np.float32(SCALE**0.5), np.float32(0)
    keys = g.op("Transpose", k, perm=[0, 1, 3, 2])
    scores = g.op("MatMul", g.op("Mul", q, root), g.op("Mul", keys, root))
    if causal:
        square = g.op("Concat", *(g.op("Shape", x, start=2, end=3) for x in (q, k)), axis=0)
        lower = g.op("Trilu", g.op("Expand", np.float32(1), square), upper=0)
        mask = g.op("Where", g.op("Equal", lower, zero), np.float32(-np.inf), zero)
        scores = g.op("Add", scores, mask)
    weights = g.op("Softmax", scores, axis=-1)
    return g.op("MatMul", g.op("Where", g.op("IsNaN", weights), zero, weights), v)


SPELLINGS: dict[str, Callable[[Builder], str]] = {
    "mha": partial(multi_head, causal=False),
    "mha_causal": partial(multi_head, causal=True),
    "gqa": group_query,
    "attention": partial(standard, causal=False),
    "attention_causal": partial(standard, causal=True),
    "matmul": partial(products, padded=False),
    "matmul_padded": partial(products, padded=True),
    "pytorch": partial(pytorch, causal=False),
    "pytorch_causal": partial(pytorch, causal=True),
}


@dataclass(frozen=True)
class Result:
    ms: float
    peak_mb: float
    output: Array


class Loaded:
    def __init__(self, engine: str, model: Path, threads: int) -> None:
        self._run = partial(ENGINES[engine]().load(model, threads), inputs_of(model))
        self._outputs = self._run()

    def time_ms(self) -> float:
        self._outputs.clear()  # Or two results would count towards the peak.
        begin = time.perf_counter()
        self._outputs = self._run()
        return 1e3 * (time.perf_counter() - begin)

    def output(self) -> Array:
        return self._outputs[0]


def measure(model: Path, options: argparse.Namespace) -> list[Result]:
    with ExitStack() as stack:
        remotes = [
            stack.enter_context(Remote(name, partial(Loaded, name, model, options.threads), None))
            for name in options.engines
        ]
        rounds = [[r.call(Loaded.time_ms) for r in remotes] for _ in range(options.rounds)]
        # The peak is read first, since sending the output copies it.
        return [
            Result(statistics.median(times), remote.peak_mb(), remote.call(Loaded.output))
            for remote, times in zip(remotes, zip(*rounds, strict=True), strict=True)
        ]


def row(spelling: str, model: Path, options: argparse.Namespace) -> list[str]:
    builder = Builder(options.tokens)
    builder.save(SPELLINGS[spelling](builder), model)
    results = measure(model, options)
    cells = [spelling, *(f"{r.ms:.1f}" for r in results), *(f"{r.peak_mb:.0f}" for r in results)]
    if len(results) == 2:
        cells.append(f"{np.abs(results[0].output - results[1].output).max():.1e}")
    return cells


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    # These import onnx, which the workers must not.
    from bench.__main__ import positive
    from bench.peak import VECTOR_BYTES

    parser = argparse.ArgumentParser(prog="./dev bench attention", description=__doc__)
    add = parser.add_argument
    add("--spellings", nargs="+", choices=SPELLINGS, default=list(SPELLINGS), help="default: all")
    add("--engines", nargs="+", choices=RIVALS, default=RIVALS, help="default: both")
    add("--tokens", type=positive, default=8192, metavar="N", help="default: %(default)s")
    add("--threads", type=positive, default=1, metavar="N", help="default: %(default)s")
    add("--rounds", type=positive, default=3, metavar="N", help="default: %(default)s")
    add("--max-isa", choices=VECTOR_BYTES, help="cap graphkiln's vectors")
    options = parser.parse_args(arguments)
    options.engines = list(dict.fromkeys(options.engines))
    return options


def main(arguments: Sequence[str]) -> int:
    options = parse(arguments)
    os.environ[MAX_ISA] = options.max_isa or ""
    rows = [["spelling", *(f"{e} {unit}" for unit in ("ms", "peak MB") for e in options.engines)]]
    rows[0] += ["largest difference"] * (len(options.engines) == 2)
    failures = []
    with tempfile.TemporaryDirectory() as folder:
        for spelling in options.spellings:
            try:
                rows.append(row(spelling, Path(folder, f"{spelling}.onnx"), options))
                print(" ".join(rows[-1]), file=sys.stderr)
            except EngineError as error:
                failures.append(f"- {spelling} failed: {error}")
    problem = f"{options.tokens} tokens, {HEADS} heads of {HEAD_SIZE}, threads={options.threads}"
    print(f"{describe_cpu()}; {problem}", table(rows), *failures, sep="\n\n")
    return 1 if failures else 0


if __name__ == "__main__":
    end_workers_when_terminated()
    sys.exit(main(sys.argv[1:]))
