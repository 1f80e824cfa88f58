"""Time many tiles for each product of some models on an H100, and fit the cost model to that."""

import argparse
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from multiprocessing.synchronize import Lock
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import nnls

import graphkiln
from bench.arrays import Array, relative_error
from bench.models import PROGRAM, ROOT, inputs_of
from bench.worker import CONTEXT

AMOUNTS = PROGRAM.parent / "tests" / "tile_amounts"
COST_MODEL = ROOT / "src" / "targets" / "gpu" / "kernels" / "tile_cost.cpp"
CANDIDATES = 1200
KINDS = 3
LEVEL_WEIGHT = 0.3  # Of a layer's mean time, which keeps the prices of rare amounts sensible.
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


def cheapest(answer: list[str]) -> dict[str, float]:
    pairs = sorted((float(cost), tile) for tile, cost in (x.split("=") for x in answer))
    return {tile: cost for cost, tile in pairs[:CANDIDATES]}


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
        os.environ["GRAPHKILN_SELF_TEST_SECONDS"] = "0"
        layers = layers_of(model, precision, folder)
        tuned = sorted({layer for layer in layers if layer})
        costs = [cheapest(row) for row in ask(tuned)]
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
    ended = [case for case, worker in zip(cases, workers, strict=True) if not worker.is_alive()]
    turn.acquire(timeout=10)  # So that no record is cut short. One that crashed may hold it.
    for worker in workers:
        worker.kill()
    if ended:
        sys.exit(f"the trials of these ended in a failure: {ended}")


def timings(found_trials: Iterable[dict[str, Any]]) -> dict[str, dict[str, float]]:
    """By layer and tile. A run's last kernel also counts the time to launch and end the run."""
    found: dict[tuple[str, str], list[float]] = defaultdict(list)
    for trial in found_trials:
        for (layer, kernel, nanoseconds), following in pairwise(trial["steps"]):
            if layer and following[1] != "download":
                found[layer, kernel.partition("[")[2][:-1]].append(nanoseconds)
    layers: dict[str, dict[str, float]] = defaultdict(dict)
    for (layer, tile), times in found.items():
        layers[layer][tile] = statistics.median(times)
    return layers


def observations(layer: str, times: dict[str, float]) -> tuple[Array, Array]:
    """A row of amounts for each tile, in its kind's block of columns, and the tiles' times."""
    answers = zip(times, ask(f"{layer}\t{tile}" for tile in times), strict=True)
    known = {tile: np.array(row, float) for tile, row in answers if row}
    rows = [np.kron(np.eye(KINDS)[kind_of(tile)], row) for tile, row in known.items()]
    return np.array(rows), np.array([times[tile] for tile in known])


def fit(layers: Sequence[tuple[Array, Array]]) -> Array:
    """Errors are relative. Differences within a layer count the most, above all fast tiles'."""
    rows = []
    for amounts, times in layers:
        weights = times.min() / times**2
        both = np.column_stack([amounts, times])
        rows.append(
            (both - (1 - LEVEL_WEIGHT) * np.average(both, 0, weights**2)) * weights[:, None]
        )
    system = np.concatenate(rows)
    scales = np.linalg.norm(system[:, :-1], axis=0) + 1e-30
    return np.asarray(nnls(system[:, :-1] / scales, system[:, -1], maxiter=10_000)[0] / scales)


def regret(layers: Sequence[tuple[Array, Array]], prices: Array) -> float:
    """How much slower the tiles that `prices` picks are than the fastest that were timed."""
    ratios = [times[np.argmin(amounts @ prices)] / times.min() for amounts, times in layers]
    return statistics.geometric_mean(ratios) - 1


def write_prices(prices: Array) -> None:
    """Puts them in the cost model's source. A kind that was not measured keeps those it has."""
    table = prices.reshape(KINDS, -1)
    rows = iter(table.T)

    def replace(old: re.Match[str]) -> str:
        choices = zip(map(np.any, table), next(rows), old[1].split(", "), strict=True)
        return "{{" + ", ".join(f"{x:#.3g}F" if is_new else y for is_new, x, y in choices) + "}"

    COST_MODEL.write_text(re.sub(r"\{\{(\S+F, \S+F, \S+F)\}", replace, COST_MODEL.read_text()))


def report(records: Path, writes: bool) -> int:
    found = [json.loads(line) for line in records.read_text().splitlines()]
    layers = [observations(*x) for x in timings(found).items()]
    layers = [layer for layer in layers if len(layer[1]) > 1]
    if writes:
        write_prices(fit(layers))
    wrong = sum(not trial["is_right"] for trial in found)
    print(f"{len(found)} trials, of which {wrong} gave other results than the first")
    print(f"{sum(len(times) for _, times in layers)} tiles of {len(layers)} layers")
    print(f"fitted to half the layers, it loses {regret(layers[::2], fit(layers[1::2])):.1%}")
    return int(wrong > 0)


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench tiles", description=__doc__)
    add = parser.add_argument
    add("records", type=Path, help="a file of trials, to which it appends")
    add("models", nargs="*", type=Path, help="each with its inputs in a .npz file beside it")
    add("--precisions", nargs="+", choices=list(TOLERANCE), default=list(TOLERANCE))
    add("--seconds", type=float, default=60, help="for measuring (default: 60)")
    add("--write", action="store_true", help="put the fitted prices in the source")
    options = parser.parse_args(arguments)
    if options.models:
        measure(options)
    return report(options.records, options.write)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
