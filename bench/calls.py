"""Measure what a call from Python costs, and the processor time of a camera's frames."""

import argparse
import statistics
import sys
import time
import timeit
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from bench import models
from bench.__main__ import positive
from bench.engines import Graphkiln, OnnxRuntime
from bench.report import describe_cpu, table

CALLS = 10_000
ENGINES = ["graphkiln", "onnxruntime", "onnxruntime, no spinning"]


def trivial_model() -> bytes:
    import onnx.parser

    text = '<ir_version: 8, opset_import: ["": 18]> g (float[4] x) => (float[4] y) { y = Relu(x) }'
    return bytes(onnx.parser.parse_model(text).SerializeToString())


def call_microseconds(rounds: int) -> dict[str, float]:
    import onnxruntime

    import graphkiln
    import graphkiln.onnxruntime

    source = trivial_model()
    feed, out = {"x": np.ones(4, np.float32)}, {"y": np.ones(4, np.float32)}
    model = graphkiln.compile(source)
    ours, theirs = (ort.InferenceSession(source) for ort in (graphkiln.onnxruntime, onnxruntime))
    calls = {
        "graphkiln": lambda: model.run(feed),
        "graphkiln, with out": lambda: model.run(feed, out=out),
        "graphkiln.onnxruntime": lambda: ours.run(None, feed),
        "onnxruntime": lambda: theirs.run(None, feed),
    }
    blocks = [[timeit.timeit(call, number=CALLS) for call in calls.values()] for _ in range(rounds)]
    return dict(zip(calls, 1e6 * np.median(blocks, axis=0) / CALLS, strict=True))


def frame_milliseconds(engine: str, model: Path, threads: int, rate: int, frames: int) -> float:
    """The processor time of all threads for each frame, the pause after it included."""
    if engine == "graphkiln":
        run = Graphkiln().load(model, threads)
    else:
        run = OnnxRuntime().load(model, threads, spin=engine == "onnxruntime")
    inputs = models.inputs_of(model)
    used = []
    for _ in range(frames + 2):
        due = time.perf_counter() + 1 / rate
        run(inputs)
        time.sleep(max(0, due - time.perf_counter()))
        used.append(time.process_time())
    return 1e3 * (used[-1] - used[1]) / frames  # The first two frames warm it up.


def frame_row(model: Path, threads: int, rate: int, frames: int, rounds: int) -> list[str]:
    times: dict[str, list[float]] = {engine: [] for engine in ENGINES}
    for engine in ENGINES * rounds:
        # In a process of its own, no other engine's threads count against it.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            job = process.submit(frame_milliseconds, engine, model, threads, rate, frames)
            times[engine].append(job.result())
    return [model.stem, str(threads), *(f"{statistics.median(t):.1f}" for t in times.values())]


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench calls", description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", default=["yolo_n_320"], metavar="MODEL", help="as for ./dev bench")
    add("--folder", type=Path, default=models.CACHE / "dynamo", help="as for ./dev bench")
    add("--threads", type=positive, nargs="+", default=[1, 2], metavar="N", help="default: 1 2")
    add("--rate", type=positive, default=5, metavar="N", help="frames a second (default: 5)")
    add("--frames", type=positive, default=15, metavar="N", help="in each round (default: 15)")
    add("--rounds", type=positive, default=3, metavar="N", help="default: 3")
    options = parser.parse_args(arguments)
    frames = [["model", "threads", *(f"{engine} ms" for engine in ENGINES)]]
    for path in models.find(options.models, options.folder):
        for threads in options.threads:
            frames.append(frame_row(path, threads, options.rate, options.frames, options.rounds))
    costs = call_microseconds(5 * options.rounds)
    calls = [["call", "µs"], *([name, f"{cost:.1f}"] for name, cost in costs.items())]
    print(f"- CPU: {describe_cpu()}\n\n{table(calls)}\n\n{table(frames)}")


if __name__ == "__main__":
    main(sys.argv[1:])
