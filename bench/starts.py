"""Time graphkiln's cold, warm and saved starts beside ONNX Runtime's session creation."""

import argparse
import shutil
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench import models
from bench.measure import check_agreement
from bench.report import describe_cpu, table
from bench.worker import Start, Worker, end_workers_when_terminated

KINDS = ["onnxruntime", "cold", "warm", "saved"]


def start(engine: str, model: Path, threads: int, cache: Path | None = None) -> Start:
    with Worker(engine, model, threads, cache) as worker:
        return worker.wait_for_start()


def save(model: Path, threads: int, folder: Path) -> Path:
    import graphkiln

    saved = folder / "model.kiln"
    graphkiln.compile(model, threads=threads).save(saved)
    shutil.copy(model.with_suffix(".npz"), saved.with_suffix(".npz"))
    return saved


def measure(model: Path, threads: int, rounds: int) -> dict[str, list[Start]]:
    """Each kind's starts. All but the warm one have an empty cache."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        saved = save(model, threads, folder)
        starts: dict[str, list[Start]] = {kind: [] for kind in KINDS}
        starts["cold"].append(start("graphkiln", model, threads, folder))
        for _ in range(rounds):
            starts["onnxruntime"].append(start("onnxruntime", model, threads))
            starts["warm"].append(start("graphkiln", model, threads, folder))
            starts["saved"].append(start("graphkiln", saved, threads))
    check_agreement({kind: each[0] for kind, each in starts.items()})
    return starts


def row(name: str, starts: dict[str, list[Start]]) -> list[str]:
    ready = {k: 1e3 * statistics.median(s.ready_seconds for s in starts[k]) for k in KINDS}
    result = {k: 1e3 * statistics.median(s.seconds for s in starts[k]) for k in KINDS}
    return [name, *(f"{ready[kind]:.0f} ({result[kind]:.0f})" for kind in KINDS)]


def main(arguments: Sequence[str]) -> None:
    from bench.__main__ import positive  # Slow to import, which every worker would do again.

    parser = argparse.ArgumentParser(prog="./dev bench starts", description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", default=models.STANDARD, metavar="MODEL", help="as for ./dev bench")
    add("--folder", type=Path, default=models.CACHE / "dynamo", help="as for ./dev bench")
    add("--threads", type=positive, default=1, metavar="N", help="default: 1")
    add("--rounds", type=positive, default=5, metavar="N", help="starts of each kind (default: 5)")
    options = parser.parse_args(arguments)
    rows = [["model", *(f"{kind} ms" for kind in KINDS)]]
    for path in models.find(options.models, options.folder):
        rows.append(row(path.stem, measure(path, options.threads, options.rounds)))
        print(*rows[-1], sep=", ", file=sys.stderr)
    print(f"- CPU: {describe_cpu()}\n- Threads: {options.threads}\n\n{table(rows)}")


if __name__ == "__main__":
    end_workers_when_terminated()
    main(sys.argv[1:])
