"""The processor time of one probe in each engine."""

import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context

import numpy as np
import onnxruntime

import graphkiln
from bench.operators.graphs import Array
from bench.operators.probes import PROBES

SECONDS = 0.4  # for each probe, within these numbers of runs
MIN_RUNS, MAX_RUNS = 2, 15


@dataclass
class Timing:
    ours: float
    theirs: float
    agrees: bool

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs


def seconds(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def is_close(ours: Array, theirs: Array) -> bool:
    largest = np.abs(np.nan_to_num(theirs.astype(np.float64))).max(initial=0)
    margin = 1e-3 * largest if theirs.dtype.kind == "f" else 0
    return ours.shape == theirs.shape and np.allclose(ours, theirs, 0, margin, equal_nan=True)


def measure(name: str) -> Timing:
    """The engines take turns, and the quickest run of each counts."""
    probe = PROBES[name]()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    model = graphkiln.compile(probe.model, threads=1)
    session = onnxruntime.InferenceSession(probe.model, options)
    agrees = all(map(is_close, model.run(probe.feed).values(), session.run(None, probe.feed)))
    ours: list[float] = []
    theirs: list[float] = []
    while len(ours) < MIN_RUNS or (len(ours) < MAX_RUNS and sum(ours + theirs) < SECONDS):
        ours.append(seconds(lambda: model.run(probe.feed)))
        theirs.append(seconds(lambda: session.run(None, probe.feed)))
    return Timing(min(ours), min(theirs), agrees)


def measure_apart(names: Sequence[str]) -> dict[str, Timing]:
    """Each has a new process, so that its inputs and its heap do not depend on the others."""
    timings = {}
    for name in names:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            try:
                timings[name] = process.submit(measure, name).result()
            except (graphkiln.Error, RuntimeError) as error:
                print(f"{name}: {error}", file=sys.stderr)
            else:
                print(f"{name}: {timings[name].ratio:.2f}", file=sys.stderr)
    return timings
