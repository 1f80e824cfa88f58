"""Measure what inputs of varying size cost, and print the results as Markdown."""

import argparse
import random
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import graphkiln
from bench.__main__ import positive
from bench.measure import alternate
from bench.real.catalogue import Feed, Unavailable, find, sentences
from bench.report import describe_cpu, table
from bench.worker import status_bytes


@dataclass(frozen=True)
class Sweep:
    name: str
    model: Path
    feed: Callable[[int], Feed]
    sizes: Sequence[int]
    usual: int  # The size of the first run, and of the model that is compiled for one size.


@dataclass(frozen=True)
class Costs:
    compilations: int  # After the first run.
    new_size_ms: float
    growth_mib: float
    general_ms: float
    fixed_ms: float
    ratio: float


def ocr_sweep(model: Path) -> Sweep:
    [port] = graphkiln.compile(model, target="ref").inputs
    if port.shape is None or len(port.shape) != 4 or not isinstance(port.shape[2], int):
        raise graphkiln.Error(f"{model}: needs an input of [batch, 3, a fixed height, width]")
    height = port.shape[2]

    def line(width: int) -> Feed:
        return {port.name: np.random.default_rng(width).random((1, 3, height, width), np.float32)}

    return Sweep("ocr", model, line, range(32, 632, 3), 320)


def minilm_sweep() -> Sweep:
    return Sweep("minilm", find("minilm"), partial(sentences, 1), range(1, 257), 128)


def seconds(model: graphkiln.Model, feed: Feed) -> float:
    begin = time.perf_counter()
    model.run(feed)
    return time.perf_counter() - begin


def measure(sweep: Sweep, threads: int, rounds: int, repeats: int) -> Costs:
    model, usual = graphkiln.compile(sweep.model, threads=threads), sweep.feed(sweep.usual)
    model.run(usual)
    compiled = model.compile_count

    sizes = [size for size in sweep.sizes if size != sweep.usual]
    random.Random(0).shuffle(sizes)
    extras = [seconds(model, feed) - seconds(model, feed) for feed in map(sweep.feed, sizes)]
    resident = status_bytes("VmRSS")
    for size in sizes * repeats:
        model.run(sweep.feed(size))
    growth = status_bytes("VmRSS") - resident

    shapes = {name: array.shape for name, array in usual.items()}
    fixed_model = graphkiln.compile(sweep.model, threads=threads, input_shapes=shapes)
    general, fixed = alternate([partial(model.run, usual), partial(fixed_model.run, usual)], rounds)
    return Costs(
        compilations=model.compile_count - compiled,
        new_size_ms=1e3 * statistics.median(extras),
        growth_mib=growth / 2**20,
        general_ms=1e3 * statistics.median(general),
        fixed_ms=1e3 * statistics.median(fixed),
        ratio=statistics.median(a / b for a, b in zip(general, fixed, strict=True)),
    )


HEADING = ["model", "compilations", "new size ms", "growth MiB", "ms", "one size ms", "ratio"]


def row(name: str, costs: Costs) -> list[str]:
    return [
        name,
        str(costs.compilations),
        f"{costs.new_size_ms:.3f}",
        f"{costs.growth_mib:.1f}",
        f"{costs.general_ms:#.4g}",
        f"{costs.fixed_ms:#.4g}",
        f"{costs.ratio:.2f}x",
    ]


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench sizes", description=__doc__)
    add = parser.add_argument
    add("ocr", nargs="?", type=Path, metavar="OCR_MODEL", help="a text recogniser of any width")
    add("--threads", type=positive, default=1, metavar="N", help="default: 1")
    add("--rounds", type=positive, default=10, metavar="N", help="blocks per model (default: 10)")
    add("--repeats", type=positive, default=2, metavar="N", help="further sweeps (default: 2)")
    options = parser.parse_args(arguments)
    try:
        sweeps = [*([ocr_sweep(options.ocr)] if options.ocr else []), minilm_sweep()]
        rows = [
            row(sweep.name, measure(sweep, options.threads, options.rounds, options.repeats))
            for sweep in sweeps
        ]
    except (Unavailable, graphkiln.Error) as error:
        print(f"bench sizes: {error}", file=sys.stderr)
        return 1
    print(f"- CPU: {describe_cpu()}\n- Threads: {options.threads}\n\n{table([HEADING, *rows])}")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
