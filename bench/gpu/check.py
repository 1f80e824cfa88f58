"""Check and time everything on this machine's GPU, in parts of under ten minutes."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bench.models import PROGRAM, ROOT

CORES = len(os.sched_getaffinity(0))
KERNEL_TESTS = PROGRAM.parent / "tests" / "gpu_test"
LIBRARIES = KERNEL_TESTS.parent / "lib"  # Those of the machine that made the archive.
CASES = ROOT / "cases"
PYTHON_TESTS = ["tests/python/test_cuda_arrays.py", "tests/python/test_gpu_targets.py"]
WITHOUT_DEVICE = "Nvrtc.*:KernelSource.*:Of/*"
SECONDS = 570
LINES_OF_A_FAILURE = 40


@dataclass(frozen=True)
class Job:
    """One process. A part's jobs run side by side."""

    command: Sequence[str | Path]
    summary_lines: int  # At the end of its output, or 0 for all that it writes to stdout.
    environment: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Setting:
    target: str
    is_rehearsal: bool
    scratch: Path


def devices(_: Setting) -> Iterator[Job]:
    yield Job([PROGRAM, "devices", "--check"], 0)


def kernel_tests(setting: Setting, tool: Sequence[str] = (), left_out: str = "") -> Iterator[Job]:
    chosen = "Frame.*" if setting.is_rehearsal else ""
    arguments = ["--gtest_brief=1", f"--gtest_filter={chosen}-{WITHOUT_DEVICE}{left_out}"]
    shared = {"GTEST_TOTAL_SHARDS": str(CORES), "LD_LIBRARY_PATH": library_path()}
    if tool:
        shared["OCL_ICD_VENDORS"] = str(setting.scratch)  # The tool does not see into OpenCL.
    for shard in range(CORES):
        yield Job([*tool, KERNEL_TESTS, *arguments], 3, shared | {"GTEST_SHARD_INDEX": str(shard)})


def library_path() -> str:
    return os.pathsep.join([str(LIBRARIES), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])])


def sanitized(tool: str, setting: Setting) -> Iterator[Job]:
    if setting.target == "cuda":
        command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"]
        # These make calls fail on purpose, which it would report.
        yield from kernel_tests(setting, command, ":Driver.Says*:Driver.Refuses*")


def python_tests(_: Setting) -> Iterator[Job]:
    for file in PYTHON_TESTS:
        yield Job([sys.executable, "-m", "pytest", "-q", "-m", "slow or not slow", file], 1)


def recorded_cases(setting: Setting) -> Iterator[Job]:
    """Deals the cases of all sets out among the cores."""
    sets = shutil.copytree(CASES, setting.scratch / "sets") if CASES.exists() else setting.scratch
    for archive in sets.glob("*.zip"):
        with zipfile.ZipFile(archive) as file:
            file.extractall(archive.with_suffix(""))
    cases = sorted(path.parent for path in sets.glob("*/*/case.json"))
    cases = cases[:CORES] if setting.is_rehearsal else cases
    for shard in range(min(CORES, len(cases))):
        (folder := setting.scratch / str(shard)).mkdir()
        for case in cases[shard::CORES]:
            case.rename(folder / f"{case.parent.name}.{case.name}")
        yield Job([sys.executable, CASES / "check.py", folder, "--target", setting.target], 1)


def speed(precision: str, setting: Setting) -> Iterator[Job]:
    brief = ["mobilenet_v2", "--batches", "1", "--no-torch-compile"] if setting.is_rehearsal else []
    flags = ["--precisions", precision, "--target", setting.target]
    yield Job([sys.executable, "-m", "bench.gpu", *brief, *flags], 0)


PARTS: dict[str, Callable[[Setting], Iterator[Job]]] = {
    "devices": devices,
    "kernels": kernel_tests,
    "python": python_tests,
    "cases": recorded_cases,
    "memcheck": partial(sanitized, "memcheck"),
    "racecheck": partial(sanitized, "racecheck"),
    "f16": partial(speed, "f16"),
    "f32": partial(speed, "f32"),
}


def run(job: Job, seconds: float) -> tuple[bool, str]:
    """Whether it passed, and what the report should say."""
    try:
        process = subprocess.Popen(
            job.command, cwd=ROOT, env=os.environ | job.environment, start_new_session=True,
            stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, errors="replace",
        )  # fmt: skip
    except OSError as error:
        return False, str(error)
    try:
        output, errors = process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        output, errors = process.communicate()
        errors += f"\nit was stopped after {seconds:.0f} s"
    if process.returncode == 0:
        return True, last_lines(output, job.summary_lines)
    return False, "\n".join(last_lines(text, LINES_OF_A_FAILURE) for text in (output, errors))


def last_lines(text: str, count: int) -> str:
    return "\n".join(text.splitlines()[-count:])


def run_part(name: str, options: argparse.Namespace) -> tuple[bool, str]:
    begin = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(CORES) as pool:
        jobs = PARTS[name](Setting(options.target, options.rehearse, Path(scratch)))
        results = list(pool.map(partial(run, seconds=options.seconds), jobs))
    has_passed = all(passed for passed, _ in results)
    verdict = "nothing to run" if not results else "passed" if has_passed else "FAILED"
    heading = f"## {name} on {options.target}: {verdict}, in {time.monotonic() - begin:.0f} s"
    return has_passed, "\n\n".join([heading, *(f"```\n{text}\n```" for _, text in results)]) + "\n"


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="python3 -m bench.gpu.check", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", default=list(PARTS), metavar="PART", help=f"of: {', '.join(PARTS)}")
    add("--target", choices=["cuda", "opencl"], default="cuda", help="default: cuda")
    add("--rehearse", action="store_true", help="only a little of each part, as on PoCL")
    add("--seconds", type=float, default=SECONDS, help=f"for each part (default: {SECONDS})")
    add("--report", type=Path, default=Path("report.md"), help="the file to which parts are added")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]}; the parts are {', '.join(PARTS)}")
    all_passed = True
    for name in options.parts:
        has_passed, text = run_part(name, options)
        all_passed &= has_passed
        print(text.partition("\n")[0].lstrip("# "), flush=True)
        with options.report.open("a") as report:
            print(text, file=report)
    return 0 if all_passed else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
