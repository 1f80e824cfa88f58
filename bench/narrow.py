"""Time graphkiln in int8 and bf16, beside its own f32 and beside ONNX Runtime or OpenVINO."""

import argparse
import itertools
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from bench import models, qdq
from bench.__main__ import positive
from bench.arrays import TOLERANCE, relative_error
from bench.measure import Comparison, race
from bench.report import describe_cpu, table
from bench.worker import BLOCK_SECONDS, EngineError, Start, end_workers_when_terminated

PRECISIONS = ("int8", "bf16")
BF16_FLAGS = {"avx512_bf16", "amx_bf16", "bf16"}  # The last is Arm's.


def has_bf16() -> bool:
    return not BF16_FLAGS.isdisjoint(Path("/proc/cpuinfo").read_text().split())


def entrants(precision: str, model: Path, qdq_folder: Path) -> dict[str, tuple[str, Path]]:
    """graphkiln in that precision, graphkiln in f32, and the rival."""
    if precision == "int8":
        file, ours, rival = qdq.find(model, qdq_folder), "graphkiln", "onnxruntime"
    else:
        file, ours, rival = model, "graphkiln-bf16", "openvino-bf16"
    return {precision: (ours, file), "f32": ("graphkiln", model), rival: (rival, file)}


def check_errors(starts: dict[str, Start]) -> dict[str, float]:
    """Each one's error against f32. Roundings differ, so the rival's error sets the limit."""
    ours, exact, rival = starts
    errors = {name: relative_error(s.outputs, starts[exact].outputs) for name, s in starts.items()}
    if errors[ours] > max(2 * errors[rival], TOLERANCE):
        raise EngineError(
            f"{ours} differs from {exact} by {errors[ours]:.2g} of the largest output, "
            f"and {rival} by only {errors[rival]:.2g}"
        )
    return errors


def results(group: Sequence[Comparison]) -> str:
    ours, exact, rival = group[0].timings
    speedups = [[c.speedups()[other] for other in (exact, rival)] for c in group]
    heading = ["model", *(f"{name} ms" for name in (ours, exact, rival))]
    rows = [[*heading, f"vs {exact}", f"vs {rival}", "error", f"{rival} error"]]
    for comparison, ratios in zip(group, speedups, strict=True):
        times = [f"{timing.latency_ms:#.4g}" for timing in comparison.timings.values()]
        errors = [f"{comparison.timings[name].error:.2g}" for name in (ours, rival)]
        rows.append([comparison.model, *times, *(f"{r:.2f}x" for r in ratios), *errors])
    means = [f"{statistics.geometric_mean(column):.2f}x" for column in zip(*speedups, strict=True)]
    rows.append(["geometric mean", "", "", "", *means, "", ""])
    versions = ", ".join(f"{name} {group[0].timings[name].version}" for name in (ours, rival))
    return f"{table(rows)}\n\nVersions: graphkiln in {versions}"


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench narrow", description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", default=models.STANDARD, metavar="MODEL", help="as for ./dev bench")
    add("--folder", type=Path, default=models.CACHE / "dynamo", help="where the named models are")
    add("--qdq-folder", type=Path, default=models.CACHE / "qdq", help="for their quantised copies")
    add("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS, help="default: both")
    add("--threads", nargs="+", type=positive, metavar="N", help="default: 1 2")
    add("--rounds", type=positive, metavar="N", help="blocks per engine (default: 10)")
    add("--quick", action="store_true", help="default to one thread and 3 rounds")
    options = parser.parse_args(arguments)
    options.threads = options.threads or ([1] if options.quick else [1, 2])
    options.rounds = options.rounds or (3 if options.quick else 10)
    return options


def benchmark(options: argparse.Namespace) -> list[str]:
    """Prints each table when it is complete, and returns the failures."""
    paths = models.find(options.models, options.folder)
    print(f"- CPU: {describe_cpu()}\n- Rounds: {options.rounds}")
    precisions = [name for name in options.precisions if name != "bf16" or has_bf16()]
    if len(precisions) < len(options.precisions):
        print("- bf16 is left out, since this processor has no instructions for it")
    failures = []
    for precision, threads in itertools.product(precisions, options.threads):
        group = []
        for path in paths:
            field = entrants(precision, path, options.qdq_folder)
            try:
                timings = race(field, check_errors, threads, options.rounds, BLOCK_SECONDS)
            except EngineError as error:
                failures.append(f"{path.stem}, {precision}, threads={threads}: {error}")
            else:
                group.append(Comparison(path.stem, threads, timings))
                times = (f"{name} {timing.latency_ms:.2f} ms" for name, timing in timings.items())
                print(f"{path.stem}: {', '.join(times)}", file=sys.stderr)
        if group:
            print(f"\n### {precision}, threads: {threads}\n\n{results(group)}", flush=True)
    return failures


def main(arguments: Sequence[str]) -> int:
    try:
        failures = benchmark(parse(arguments))
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"bench narrow: {error}", file=sys.stderr)
        return 1
    if failures:
        print("\n### Failed, and in no mean\n", *(f"- {f}" for f in failures), sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    end_workers_when_terminated()
    sys.exit(main(sys.argv[1:]))
