"""Time models through torch.compile with graphkiln, beside eager PyTorch and Inductor."""

import argparse
import copy
import statistics
import sys
import time
import warnings
from collections.abc import Sequence
from functools import partial

import torch

import graphkiln.torch
from bench.__main__ import positive
from bench.arrays import TOLERANCE, relative_error
from bench.export_models import RECIPES, make
from bench.measure import alternate
from bench.report import describe_cpu, table

LENGTHS = (128, 17, 64, 300)  # Of a text. The first is timed.


def measure(name: str, threads: int, rounds: int) -> list[str]:
    model, x = make(RECIPES[name])
    inputs = [x]
    if not x.is_floating_point():
        inputs = [x.repeat(1, 3)[:, :length].clone() for length in LENGTHS]
        torch._dynamo.mark_dynamic(inputs[0], 1, max=max(LENGTHS))
    torch.compiler.reset()
    ours = torch.compile(
        copy.deepcopy(model), backend=graphkiln.torch.backend, options={"threads": threads}
    )
    inductor = torch.compile(copy.deepcopy(model), dynamic=False)
    start = time.perf_counter()
    ours(inputs[0])
    first_call = time.perf_counter() - start
    with torch.compiler.set_stance("fail_on_recompile"):
        error = max(relative_error([ours(x).numpy()], [model(x).numpy()]) for x in inputs)
    if error > TOLERANCE:
        sys.exit(f"{name}: graphkiln differs from eager PyTorch by {error:.2g}")
    with torch._inductor.config.patch(freezing=True):
        inductor(x)
        blocks = alternate([partial(run, x) for run in (ours, model, inductor)], rounds)
    times = [f"{statistics.median(seconds) * 1e3:.1f}" for seconds in blocks]
    ratios = [
        f"{statistics.median(b / a for a, b in zip(blocks[0], rival, strict=True)):.2f}x"
        for rival in blocks[1:]
    ]
    return [name, *times, *ratios, f"{error:.0e}", f"{first_call:.0f}"]


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench torch", description=__doc__)
    add = parser.add_argument
    default = ["resnet50", "minilm_128"]
    add("--models", nargs="+", choices=RECIPES, default=default, help=f"default: {default}")
    add("--threads", type=positive, default=1, metavar="N", help="default: 1")
    add("--rounds", type=positive, default=10, metavar="N", help="default: 10")
    options = parser.parse_args(arguments)
    torch.set_num_threads(options.threads)
    warnings.filterwarnings("error", "graphkiln leaves")  # Or PyTorch would be timed in its place.
    times = ["graphkiln ms", "eager ms", "Inductor ms"]
    rows = [["model", *times, "over eager", "over Inductor", "error", "first call s"]]
    with torch.no_grad():
        rows += [measure(name, options.threads, options.rounds) for name in options.models]
    print(f"- CPU: {describe_cpu()}\n- PyTorch: {torch.__version__}\n\n{table(rows)}")


if __name__ == "__main__":
    main(sys.argv[1:])
