"""Runs one model beside ONNX Runtime."""

import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import graphkiln
from bench.arrays import TOLERANCE, load_arrays, relative_error
from bench.engines import OnnxRuntime
from bench.measure import alternate
from bench.models import PROGRAM
from bench.real.catalogue import Feed, run_paths

# The primitives that sort, have a size that depends on data, or draw random numbers.
MAY_FALL_BACK = {"top_k", "non_max_suppression", "non_zero", "unique", "random", "reserve_random"}


@dataclass(frozen=True)
class Run:
    shapes: str
    error: float
    limit: float
    compile_count: int
    latency_ms: float
    rival_ms: float


@dataclass(frozen=True)
class Result:
    compile_s: float  # Of CPU time.
    fallbacks: set[str]
    runs: list[Run]

    def faults(self) -> list[str]:
        faults = [
            f"at {run.shapes} the error is {run.error:.2g}; the limit is {run.limit:.2g}"
            for run in self.runs
            if run.error > run.limit
        ]
        return faults + [f"{kind} is on the fallback" for kind in self.fallbacks - MAY_FALL_BACK]


def check(path: Path, original: Path | None = None) -> Result:
    """`original` is the f32 model, where the one at `path` is a rounded copy of it."""
    engine = OnnxRuntime()
    oracle, rival = engine.load(path, 1, optimise=False), engine.load(path, 1)
    unrounded = engine.load(original, 1, optimise=False) if original else None
    begin = time.process_time()
    model = graphkiln.compile(path, threads=1)
    compile_s = time.process_time() - begin

    def run(feed: Feed) -> Run:
        want = oracle(feed)
        limit = max(TOLERANCE, relative_error(unrounded(feed), want)) if unrounded else TOLERANCE
        error = relative_error(list(model.run(feed).values()), want)
        [ours], [theirs] = alternate([lambda: model.run(feed), lambda: rival(feed)], rounds=1)
        return Run(_shapes(feed), error, limit, model.compile_count, 1e3 * ours, 1e3 * theirs)

    runs = [run(load_arrays(inputs)) for inputs in run_paths(path)]
    return Result(compile_s, _fallbacks(path), runs)


def _shapes(feed: Feed) -> str:
    shapes = ("x".join(map(str, array.shape)) for array in feed.values() if array.ndim > 1)
    return " ".join(dict.fromkeys(shapes))


def _fallbacks(path: Path) -> set[str]:
    inputs = run_paths(path)[0]
    command = [str(PROGRAM), "perf", str(path), "-i", str(inputs), "-n", "1", "--threads", "1"]
    command.append("--all")
    return set(re.findall(r"\[fallback\] (\S+)", subprocess.check_output(command, text=True)))
