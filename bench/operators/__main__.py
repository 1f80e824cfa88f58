"""Time single operators at the sizes of real models, beside ONNX Runtime on one thread."""

import argparse
import statistics
import sys
from collections.abc import Sequence

from bench.operators.measure import Timing, measure_apart
from bench.operators.probes import PROBES
from bench.report import describe_cpu, table

SLOW = 2  # times ONNX Runtime's time


def report(timings: dict[str, Timing]) -> str:
    rows = [["probe", "graphkiln ms", "onnxruntime ms", "ratio", "results"]]
    for name, t in timings.items():
        times = f"{1e3 * t.ours:.3f}", f"{1e3 * t.theirs:.3f}"
        rows.append([name, *times, f"{t.ratio:.2f}", "agree" if t.agrees else "differ"])
    ratios = [t.ratio for t in timings.values()]
    slow = sum(ratio > SLOW for ratio in ratios)
    return (
        f"- CPU: {describe_cpu()}\n"
        f"- Over {SLOW} times ONNX Runtime's time: {slow} of {len(ratios)}\n"
        f"- Geometric mean: {statistics.geometric_mean(ratios):.2f}\n\n{table(rows)}"
    )


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench operators", description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD", help="in a probe's name (default: all)")
    words = parser.parse_args(arguments).words or [""]
    names = [name for name in PROBES if any(word in name for word in words)]
    if not names:
        parser.error("no probe has such a name")
    timings = measure_apart(names)
    if timings:
        print(report(timings))
    return int(len(timings) < len(names) or any(t.ratio > SLOW for t in timings.values()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
