"""Checks that results stay right, and memory flat, over many runs and many compilations.

The status is 1 if a result differs from ONNX Runtime's, or a run fails that should not.
"""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
import onnxruntime
from onnx import numpy_helper

import graphkiln
from bench.worker import status_bytes

THREADS = 4
REPORTS = 10
WEIGHTS = {"w1": (16, 3, 3, 3), "w2": (16, 16, 3, 3), "table": (10, 16)}

# Convolutions, attention, a checked lookup, a loop and a size that depends on data. A new `axis`
# needs a new compilation, as does a batch of 1 on just one side of the broadcast.
MODEL = """
<ir_version: 10, opset_import: ["" : 18]>
soak (float[n, 3, h, w] image, int64[m, 1] ids, int64 steps, int64[1] axis)
    => (float[?, ?, ?] sums, float[?, ?, 16] looped, int64[2, ?] found)
    <int64[3] flat = {0, 16, -1}, float scale = {SCALE}> {
    a = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (image, w1)
    b = Relu(a)
    c = Conv <pads = [1, 1, 1, 1]> (b, w2)
    keys = Reshape(c, flat)
    tokens = Transpose <perm = [0, 2, 1]> (keys)
    scores = MatMul(tokens, keys)
    scaled = Mul(scores, scale)
    shares = Softmax(scaled)
    mixed = MatMul(shares, tokens)
    rows = Gather(table, ids)
    both = Add(mixed, rows)
    sums = ReduceMean(both, axis)
    looped = Loop(steps, , both) <body = step (int64 i, bool on, float[?, ?, 16] x)
        => (bool on, float[?, ?, 16] y) { y = Tanh(x) }>
    found = NonZero(ids)
}"""

Feed = dict[str, npt.NDArray[Any]]


class Subject:
    """A model with weights and kernels of its own, and its oracle."""

    def __init__(self, rng: np.random.Generator) -> None:
        proto = onnx.parser.parse_model(MODEL.replace("SCALE", str(rng.uniform(0.1, 0.3))))
        for name, shape in WEIGHTS.items():
            weights = rng.standard_normal(shape, np.float32) / np.float32(6)
            proto.graph.initializer.append(numpy_helper.from_array(weights, name))
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = options.enable_cpu_mem_arena = False  # These would grow.
        self.oracle = onnxruntime.InferenceSession(proto.SerializeToString(), options)
        self.model = graphkiln.compile(proto.SerializeToString(), threads=2)

    def check(self, feed: Feed) -> None:
        results = self.model.run(feed).values()
        for got, want in zip(results, self.oracle.run(None, feed), strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4, strict=True)

    def check_refusal(self, feed: Feed) -> None:
        try:
            self.model.run(feed | {"ids": feed["ids"] + 10})
        except graphkiln.Error:
            return
        raise AssertionError("an index out of range was not refused")


def random_feed(rng: np.random.Generator) -> Feed:
    batch, (height, width) = int(rng.integers(1, 4)), rng.integers(1, 41, 2)
    return {
        "image": rng.standard_normal((batch, 3, height, width), np.float32),
        "ids": rng.integers(0, 10, (rng.choice([1, batch]), 1)),
        "steps": np.array(rng.integers(0, 4)),
        "axis": rng.integers(0, 3, 1),
    }


def run_many(subject: Subject, count: int, rng: np.random.Generator) -> None:
    for _ in range(count):
        feed = random_feed(rng)
        if rng.random() < 0.01:
            subject.check_refusal(feed)
        subject.check(feed)


def report(done: int, what: str) -> None:
    print(f"{done:7,} {what}: {status_bytes('VmRSS') / 2**20:.1f} MiB resident", flush=True)


def soak_runs(count: int, rng: np.random.Generator) -> None:
    subject, share = Subject(rng), count // (REPORTS * THREADS)
    with ThreadPoolExecutor(THREADS) as pool:
        for part in range(1, REPORTS + 1):
            list(pool.map(lambda own: run_many(subject, share, own), rng.spawn(THREADS)))
            report(part * share * THREADS, f"runs, {subject.model.compile_count} compilations")


def soak_compilations(count: int, rng: np.random.Generator) -> None:
    for part in range(1, REPORTS + 1):
        for _ in range(count // REPORTS):
            Subject(rng).check(random_feed(rng))
        report(part * (count // REPORTS), "models compiled and dropped")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench soak", description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000, help="default: 100000")
    parser.add_argument("--cycles", type=int, default=1000, help="default: 1000")
    args = parser.parse_args()
    os.environ["GRAPHKILN_CACHE_MIB"] = "0"  # so that each cycle generates all its kernels
    soak_runs(args.runs, np.random.default_rng(0))
    soak_compilations(args.cycles, np.random.default_rng(1))


if __name__ == "__main__":
    main()
