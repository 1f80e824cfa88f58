"""Time a random forest and boosted trees beside ONNX Runtime, for one row and for many."""

import argparse
import statistics
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bench import models
from bench.__main__ import positive
from bench.arrays import Array
from bench.engines import Graphkiln, OnnxRuntime, Runner
from bench.report import describe_cpu, table

ROWS = 10_000  # to train on, and as many again to time
FEATURES = 30
SINGLE_CALLS = 1_000
PAUSE_SECONDS = 0.1  # for the other engine's workers to stop spinning
CLASSES = {"random_forest": 3, "xgboost": 2}

Feeds = list[dict[str, Array]]


def samples(name: str) -> tuple[Array, Array]:
    from sklearn.datasets import make_classification

    x, y = make_classification(
        2 * ROWS, FEATURES, n_informative=20, n_classes=CLASSES[name], random_state=0
    )
    return x.astype(np.float32), y


def export(name: str, trees: int, x: Array, y: Array) -> bytes:
    if name == "random_forest":
        from skl2onnx import to_onnx
        from sklearn.ensemble import RandomForestClassifier

        forest = RandomForestClassifier(trees, random_state=0).fit(x, y)
        return bytes(to_onnx(forest, x[:1], options={"zipmap": False}).SerializeToString())
    from onnxmltools import convert_xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType
    from xgboost import XGBClassifier

    boosted = XGBClassifier(n_estimators=trees, max_depth=6, learning_rate=0.05).fit(x, y)
    inputs = [("X", FloatTensorType([None, FEATURES]))]
    return bytes(convert_xgboost(boosted, initial_types=inputs).SerializeToString())


def prepare(name: str, trees: int, folder: Path) -> tuple[Path, Array]:
    """The model's file, and rows that it was not trained on."""
    x, y = samples(name)
    path = folder / f"{name}_{trees}.onnx"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(export(name, trees, x[:ROWS], y[:ROWS]))
    return path, x[ROWS:]


def call_seconds(run: Runner, feeds: Feeds) -> float:
    time.sleep(PAUSE_SECONDS)
    start = time.perf_counter()
    for feed in feeds:
        run(feed)
    return (time.perf_counter() - start) / len(feeds)


def median_seconds(runners: Sequence[Runner], feeds: Feeds, rounds: int) -> list[float]:
    blocks = [[call_seconds(run, feeds) for run in runners] for _ in range(rounds)]
    return [statistics.median(times) for times in zip(*blocks, strict=True)]


def compare(path: Path, x: Array, threads: int, rounds: int) -> list[list[str]]:
    runners, loads = [], []
    for engine in Graphkiln(), OnnxRuntime():
        start = time.perf_counter()
        runners.append(engine.load(path, threads))
        loads.append(time.perf_counter() - start)
    for ours, theirs in zip(*(run({"X": x}) for run in runners), strict=True):
        if not np.allclose(ours, theirs, atol=1e-5):
            sys.exit(f"{path.stem}: the engines' results differ")
    singly: Feeds = [{"X": row[None]} for row in x[:SINGLE_CALLS]]
    times = {
        "load": loads,
        "1 row": median_seconds(runners, singly, rounds),
        f"{len(x):,} rows": median_seconds(runners, [{"X": x}], rounds),
    }
    return [
        [path.stem, str(threads), what, milliseconds(a), milliseconds(b), f"{b / a:.1f}"]
        for what, (a, b) in times.items()
    ]


def milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:.{4 if seconds < 1e-3 else 1}f}"


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench trees", description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=CLASSES, default=list(CLASSES), help="default: both")
    add("--trees", type=positive, default=500, metavar="N", help="default: 500")
    add("--folder", type=Path, default=models.CACHE / "trees", help="where the models are kept")
    add("--threads", type=positive, nargs="+", default=[1, 2], metavar="N", help="default: 1 2")
    add("--rounds", type=positive, default=5, metavar="N", help="default: 5")
    options = parser.parse_args(arguments)
    rows = [["model", "threads", "what", "graphkiln ms", "onnxruntime ms", "speed-up"]]
    for name in options.models:
        path, x = prepare(name, options.trees, options.folder)
        for threads in options.threads:
            rows += compare(path, x, threads, options.rounds)
    print(f"- CPU: {describe_cpu()}\n\n{table(rows)}")


if __name__ == "__main__":
    main(sys.argv[1:])
