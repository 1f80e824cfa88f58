"""Check and time graphkiln beside PyTorch, eager and compiled, on an NVIDIA GPU."""

import argparse
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

import graphkiln
from bench.__main__ import positive
from bench.gpu.results import HEADING, Result, as_json, markdown
from bench.gpu.worker import Worker
from bench.models import STANDARD
from bench.report import describe_cpu
from bench.worker import CONTEXT

CORES = len(os.sched_getaffinity(0))
PRECISIONS = ["f16", "f32"]


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench gpu", description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", default=STANDARD, metavar="MODEL", help="default: all seven")
    add("--batches", nargs="+", type=positive, default=[1, 32], metavar="N", help="default: 1 32")
    add("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS, help="default: both")
    add("--no-torch-compile", dest="torch_compile", action="store_false", help="eager mode only")
    add("--tf32", action="store_true", help="let PyTorch round f32 products to TF32")
    add("--target", choices=["cuda", "opencl", "cpu"], default="cuda", help="default: cuda")
    add("--rounds", type=positive, default=3, metavar="N", help="blocks per engine (default: 3)")
    add("--jobs", type=positive, default=CORES, metavar="N", help="processes (default: the cores)")
    add("--timeout", type=positive, default=600, metavar="S", help="for each stage (default: 600)")
    add("--json", type=Path, metavar="FILE", help="also write every figure here, after each row")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.models if name not in STANDARD]:
        parser.error(f"there is no model {unknown[0]}; the models are {', '.join(STANDARD)}")
    return options


def measure(options: argparse.Namespace) -> Iterator[Result]:
    cases = list(dict.fromkeys((name, n) for n in options.batches for name in options.models))
    for first in range(0, len(cases), options.jobs):
        yield from measure_together(cases[first : first + options.jobs], options)


def measure_together(
    cases: Sequence[tuple[str, int]], options: argparse.Namespace
) -> Iterator[Result]:
    threads, turn = max(1, CORES // len(cases)), CONTEXT.Lock()
    with ExitStack() as stack:
        workers = [stack.enter_context(Worker(*case, options, threads, turn)) for case in cases]
        for precision in options.precisions:
            say(f"preparing {len(workers)} in {precision}; threads for each: {threads}")
            deadline = time.monotonic() + options.timeout
            for worker in workers:
                worker.start_preparing(precision)
            for worker in workers:
                worker.finish_preparing(deadline - time.monotonic())
            for worker in workers:
                yield worker.time(options.timeout)


def say(text: str) -> None:
    print(f"{time.strftime('%X')} {text}", file=sys.stderr, flush=True)


def main(arguments: Sequence[str]) -> int:
    options = parse(arguments)
    devices = [device.name for device in graphkiln.devices() if device.target == options.target]
    if not devices and options.target != "cpu":
        print(f'bench gpu: target "{options.target}" has no device here', file=sys.stderr)
        return 1
    setting = {
        "Target": ", ".join([options.target, *devices]),
        "CPU": describe_cpu(),
        "Engines": f"graphkiln {graphkiln.__version__}, PyTorch {version('torch')}",
        "TF32 in PyTorch": "on" if options.tf32 else "off",
        "Rounds": str(options.rounds),
    }
    say(" | ".join(["case", *HEADING]))
    results: list[Result] = []
    for result in measure(options):
        results.append(result)
        say(" | ".join([result.group, *result.cells(), *result.failures]))
        if options.json:
            options.json.write_text(as_json(setting, results))
    print(markdown(setting, results))
    return 1 if any(result.failures for result in results) else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
