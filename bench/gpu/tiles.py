"""Time many tiles for each product of some models on an H100, and fit the cost model to that."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from multiprocessing.synchronize import Lock
from pathlib import Path

import numpy as np

import graphkiln
from bench.arrays import Array, relative_error
from bench.models import PROGRAM, inputs_of
from bench.worker import CONTEXT

AMOUNTS = PROGRAM.parent / "tests" / "tile_amounts"
RUNS = 4
TOLERANCE = {"f32": 1e-4, "f16": 1e-2}  # Between tiles, which add in different orders.


def ask(lines: Iterable[str]) -> list[list[str]]:
    """What the cost model says; see tests/tools/tile_amounts.cpp."""
    question = "".join(f"{line}\n" for line in lines)
    answer = subprocess.check_output([AMOUNTS], input=question, text=True)
    return [line.split("\t") if line else [] for line in answer.splitlines()]


def layers_of(model: Path, precision: str, folder: Path) -> list[str]:
    """For each step of a run, the name under which it is tuned, if it is."""
    report = folder / "perf.json"
    command: list[str | Path] = [PROGRAM, "perf", model, "--target", "cuda", "-n", "1"]
    command += ["--json", report, "-i", model.with_suffix(".npz")]
    subprocess.check_output(command + ["--fp16"] * (precision == "f16"))
    return [step["layer"] for step in json.loads(report.read_text())["kernels"]]


def draw(costs: dict[str, float]) -> str:
    """A promising tile, by costs that are blurred first for each kind and size of tile."""
    noise: dict[object, float] = {}

    def blurred(tile: str) -> float:
        size = tile.rpartition(" in ")[0].rpartition("x")[0]
        traits = [size, kind_of(tile), "cluster" in tile, "slices" in tile, tile]
        keys = list(enumerate(traits))
        return costs[tile] * sum(noise.setdefault(key, random.gauss(1, 0.35)) for key in keys)

    return min(costs, key=blurred)


def kind_of(tile: str) -> int:
    """Its column among the prices."""
    return 2 if "warpgroups" in tile else 1 if "tensor cores" in tile else 0


def trials(model: Path, precision: str, turn: Lock) -> Iterator[dict[str, object]]:
    """The first has the cost model's tiles, and each later one others."""
    with tempfile.TemporaryDirectory() as name:
        folder, feed = Path(name), inputs_of(model)
        os.environ["GRAPHKILN_CACHE_DIR"] = name
        layers = layers_of(model, precision, folder)
        tuned = sorted({layer for layer in layers if layer})
        costs = [{t: float(c) for t, c in (x.split("=") for x in row)} for row in ask(tuned)]
        want: list[Array] = []
        while True:
            compiled = graphkiln.compile(model, "cuda", 1, precision)
            runs: list[list[tuple[str, list[str], float]]] = [[] for _ in range(RUNS)]
            with turn:
                for run in runs:
                    got = list(compiled._run({**feed}, {}, None, None, run).values())
            want = want or got
            seconds = np.min([[step[2] for step in run] for run in runs], axis=0)
            steps = zip(layers, (step[0] for step in runs[0]), np.round(1e9 * seconds), strict=True)
            error = relative_error(got, want)
            yield {
                "model": model.stem,
                "is_right": error <= TOLERANCE[precision],
                "error": error,
                "steps": [*steps],
            }
            choices = (f"{draw(c)}\t{layer}\n" for layer, c in zip(tuned, costs, strict=True))
            (folder / "tuning-2.txt").write_text("".join(choices))


def sweep(model: Path, precision: str, turn: Lock, records: Path) -> None:
    for trial in trials(model, precision, turn):
        with turn, records.open("a") as file:
            print(json.dumps(trial), file=file)


def measure(options: argparse.Namespace) -> None:
    turn = CONTEXT.Lock()
    cases = [(model, precision) for model in options.models for precision in options.precisions]
    workers = [CONTEXT.Process(target=sweep, args=(*c, turn, options.records)) for c in cases]
    for worker in workers:
        worker.start()
    time.sleep(options.seconds)
    with turn:
        for worker in workers:
            worker.kill()
    found = [json.loads(line) for line in options.records.read_text().splitlines()]
    wrong = sum(not trial["is_right"] for trial in found)
    print(f"{len(found)} trials, of which {wrong} gave other results than the first")
    sys.exit(wrong > 0)


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench tiles", description=__doc__)
    add = parser.add_argument
    add("records", type=Path, help="a file of trials, to which it appends")
    add("models", nargs="*", type=Path, help="each with its inputs in a .npz file beside it")
    add("--precisions", nargs="+", choices=list(TOLERANCE), default=list(TOLERANCE))
    add("--seconds", type=float, default=60, help="for measuring (default: 60)")
    measure(parser.parse_args(arguments))


if __name__ == "__main__":
    main(sys.argv[1:])
