"""Check whole models against ONNX Runtime, and print the results as Markdown."""

import argparse
import os
import subprocess
import sys
from collections.abc import Sequence

import graphkiln
from bench.real.catalogue import CATALOGUE, Unavailable, find
from bench.real.check import Result, check
from bench.report import table


def parse(arguments: Sequence[str]) -> list[str]:
    parser = argparse.ArgumentParser(prog="./dev models", description=__doc__)
    choices = ", ".join(CATALOGUE)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{choices} (default: all)")
    names: list[str] = parser.parse_args(arguments).names
    for name in names:
        if name not in CATALOGUE:
            parser.error(f"there is no model '{name}'; choose from {choices}")
    return names or list(CATALOGUE)


def tables(results: dict[str, Result]) -> str:
    runs = [["model", "inputs", "error", "limit", "compile_count", "ms", "onnxruntime ms"]]
    models = [["model", "compile s", "on the fallback"]]
    for name, result in results.items():
        for run in result.runs:
            errors = f"{run.error:.1e}", f"{run.limit:.1e}"
            times = f"{run.latency_ms:.2f}", f"{run.rival_ms:.2f}"
            runs.append([name, run.shapes, *errors, str(run.compile_count), *times])
        models.append([name, f"{result.compile_s:.2f}", " ".join(sorted(result.fallbacks)) or "-"])
    return f"{table(runs)}\n\n{table(models)}"


def main(arguments: Sequence[str]) -> int:
    results: dict[str, Result] = {}
    notes: list[str] = []
    failures: list[str] = []
    for name in parse(arguments):
        entry = CATALOGUE[name]
        print(f"checking {name}", file=sys.stderr)
        try:
            results[name] = check(find(name), find(entry.original) if entry.original else None)
        except (Unavailable, graphkiln.Error, subprocess.CalledProcessError) as error:
            skip = entry.optional and isinstance(error, Unavailable)
            (notes if skip else failures).append(f"{name}: {error}")
        else:
            failures += [f"{name}: {fault}" for fault in results[name].faults()]
    print(tables(results))
    for heading, lines in ("Skipped", notes), ("Failed", failures):
        if lines:
            print(f"\n### {heading}\n", *(f"- {line}" for line in lines), sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    os.environ["GRAPHKILN_CACHE_MIB"] = "0"  # Compilation is timed from cold.
    sys.exit(main(sys.argv[1:]))
