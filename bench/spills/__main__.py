"""Compile models' kernels for GPUs that need not be present, and check that none spills and that
several groups of each fit on a core."""

import argparse
import hashlib
import json
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass
from pathlib import Path

from bench import models
from bench.__main__ import positive
from bench.report import table
from bench.spills.compilers import LIST_KERNELS, OPENCL_OPTIONS, TOOLS, ToolError, Usage, run
from bench.spills.devices import DEVICES, KIB, Device

FEWEST_GROUPS = 2
HEADING = ["model", "kernels", "spills", "most registers", "most local KiB", "fewest groups"]


@dataclass(frozen=True)
class Kernel:
    description: str
    text: str
    threads: int
    local_bytes: int


@dataclass(frozen=True)
class Result:
    kernel: Kernel
    usage: Usage
    groups: int  # on a core

    def fault(self) -> str | None:
        if self.usage.spilled_bytes > 0:
            return f"spills {self.usage.spilled_bytes} bytes"
        if self.groups < FEWEST_GROUPS:
            return (
                f"a core holds {self.groups} of its groups ({self.kernel.threads} threads, "
                f"{self.usage.registers} registers, {self.kernel.local_bytes} local bytes)"
            )
        return None


class Checker:
    """Compiles for one device, and remembers the outcome for each compiler and source."""

    def __init__(self, device: Device, folder: Path = TOOLS / "results") -> None:
        self.device = device
        self.version = device.compiler.version()
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def usage_of(self, source: str) -> Usage:
        key = f"{self.version}\n{OPENCL_OPTIONS}\n{self.device.target}\n{source}"
        path = self.folder / hashlib.sha256(key.encode()).hexdigest()
        if not path.exists():
            usage = self.device.compiler.compile(self.device.target, source)
            draft = path.with_suffix(".draft")
            draft.write_text(json.dumps(astuple(usage)))
            draft.rename(path)
        return Usage(*json.loads(path.read_text()))

    def check(self, kernel: Kernel) -> Result:
        usage = self.usage_of(kernel.text)
        groups = self.device.core.groups(kernel.threads, kernel.local_bytes, usage)
        return Result(kernel, usage, groups)


def kernels_of(model: Path, device: str, precision: str) -> list[Kernel]:
    lines = run([LIST_KERNELS, model, device, precision, "json"]).splitlines()
    return [Kernel(**json.loads(line)) for line in lines]


def row(name: str, results: Sequence[Result]) -> list[str]:
    figures = [
        len(results),
        sum(result.usage.spilled_bytes > 0 for result in results),
        max((result.usage.registers for result in results), default=0),
        round(max((result.kernel.local_bytes for result in results), default=0) / KIB, 1),
        min((result.groups for result in results), default="-"),
    ]
    return [name, *map(str, figures)]


def report(device: str, results: dict[str, list[Result]]) -> bool:
    """Prints a device's table and faults, and says whether it has none."""
    faults = [
        f"- {name}, {result.kernel.description}: {fault}"
        for name, each in results.items()
        for result in each
        if (fault := result.fault())
    ]
    rows = [HEADING, *(row(name, each) for name, each in results.items())]
    print(
        f"## {device}\n", table(rows), *([""] if faults else []), *faults, "", sep="\n", flush=True
    )
    return not faults


def measure(
    device: str, paths: Sequence[Path], args: argparse.Namespace
) -> dict[str, list[Result]]:
    checker = Checker(DEVICES[device])
    results = {}
    with ThreadPoolExecutor(args.jobs) as pool:
        for path in paths:
            for precision in args.precisions:
                name = f"{path.stem} {precision}"
                kernels = kernels_of(path, device, precision)
                print(f"{device}: {len(kernels)} kernels of {name}", file=sys.stderr)
                results[name] = list(pool.map(checker.check, kernels))
    return results


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench spills", description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", default=models.STANDARD, metavar="MODEL", help="as for ./dev bench")
    add("--folder", type=Path, default=models.CACHE / "dynamo", help="as for ./dev bench")
    add("--devices", nargs="+", choices=list(DEVICES), default=list(DEVICES))
    add("--precisions", nargs="+", choices=["f32", "f16"], default=["f32", "f16"])
    add("--jobs", type=positive, default=1, help="compilers at once (default: 1)")
    args = parser.parse_args(arguments)
    try:
        paths = models.find(args.models, args.folder)
        verdicts = [report(device, measure(device, paths, args)) for device in args.devices]
    except (OSError, ToolError) as error:
        parser.exit(1, f"{parser.prog}: {error}\n")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
