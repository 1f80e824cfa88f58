"""Check and time everything on this machine's GPU, in parts of under ten minutes."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bench.models import PROGRAM, ROOT

KERNEL_TESTS = PROGRAM.parent / "tests" / "gpu_test"
LIBRARIES = KERNEL_TESTS.parent / "lib"  # Those of the machine that made the archive.
CASES = ROOT / "cases"
PYTHON_TESTS = {
    "cuda": ["cuda_arrays", "gpu_residency"],
    "opencl": ["gpu_targets", "gpu_residency"],
}
# What hides the other driver, so that no test passes on the wrong one.
ONLY = {"cuda": {"OCL_ICD_VENDORS": os.devnull}, "opencl": {"CUDA_VISIBLE_DEVICES": ""}}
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
    processes: int
    scratch: Path


def devices(_: Setting) -> Iterator[Job]:
    yield Job([PROGRAM, "devices", "--check"], 0)


def kernel_tests(setting: Setting, tool: Sequence[str] = (), left_out: str = "") -> Iterator[Job]:
    chosen = "Frame.*:PointwiseKernel.*" if setting.is_rehearsal else ""
    others = ":".join(f"*/{name}" for name in ONLY if name != setting.target)
    arguments = ["--gtest_brief=1", f"--gtest_filter={chosen}-{WITHOUT_DEVICE}:{others}{left_out}"]
    shared = {
        "GTEST_TOTAL_SHARDS": str(setting.processes),
        "LD_LIBRARY_PATH": library_path(LIBRARIES),
    }
    for shard in range(setting.processes):
        yield Job([*tool, KERNEL_TESTS, *arguments], 3, shared | {"GTEST_SHARD_INDEX": str(shard)})


def library_path(*first: Path) -> str:
    """PyTorch brings an NVRTC, which graphkiln would find by itself if it were installed too."""
    from_pip = Path(sysconfig.get_path("purelib")).glob("nvidia/cu*/lib/libnvrtc.so.*")
    folders = [*first, os.environ.get("LD_LIBRARY_PATH"), *(path.parent for path in from_pip)]
    return os.pathsep.join(str(folder) for folder in folders if folder)


def sanitized(tool: str, setting: Setting) -> Iterator[Job]:
    command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"]
    # A test makes calls fail on purpose, and an event that is not yet reached is a failure to it.
    command += ["--report-api-errors", "no"]
    return kernel_tests(setting, command, ":Driver.Refuses*")


def python_tests(setting: Setting) -> Iterator[Job]:
    for name in PYTHON_TESTS[setting.target]:
        file = f"tests/python/test_{name}.py"
        yield Job([sys.executable, "-m", "pytest", "-m", "slow or not slow", file], 1)


def recorded_cases(setting: Setting) -> Iterator[Job]:
    """Deals the cases of all sets out among the processes."""
    sets = shutil.copytree(CASES, setting.scratch / "sets")
    for archive in sets.glob("*.zip"):
        with zipfile.ZipFile(archive) as file:
            file.extractall(archive.with_suffix(""))
    cases = sorted(path.parent for path in sets.glob("*/*/case.json"))
    cases = cases[: setting.processes] if setting.is_rehearsal else cases
    for shard in range(min(setting.processes, len(cases))):
        (folder := setting.scratch / str(shard)).mkdir()
        for case in cases[shard :: setting.processes]:
            case.rename(folder / f"{case.parent.name}.{case.name}")
        yield Job([sys.executable, CASES / "check.py", folder, "--target", setting.target], 1)


def speed(precision: str, setting: Setting) -> Iterator[Job]:
    brief = ["mobilenet_v2", "--batches", "1", "--no-torch-compile"] if setting.is_rehearsal else []
    flags = [
        "--precisions",
        precision,
        "--target",
        setting.target,
        "--jobs",
        str(setting.processes),
    ]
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


def start(job: Job, target: str, log: Path) -> subprocess.Popen[bytes]:
    modules = os.pathsep.join([str(ROOT), *sys.path])  # The archive has graphkiln at its top.
    paths = {"LD_LIBRARY_PATH": library_path(), "PYTHONPATH": modules}
    environment = os.environ | ONLY[target] | paths | job.environment
    with log.open("w") as output, log.with_suffix(".errors").open("w") as errors:
        return subprocess.Popen(
            job.command,
            cwd=ROOT,
            env=environment,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        )


def stop(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def run_all(jobs: Sequence[Job], setting: Setting, seconds: float) -> Iterator[tuple[bool, str]]:
    """For each job, whether it passed, and what the report should say."""
    logs = [setting.scratch / f"{number}.log" for number in range(len(jobs))]
    deadline = time.monotonic() + seconds
    with ExitStack() as stack:
        processes = []
        for job, log in zip(jobs, logs, strict=True):
            processes.append(start(job, setting.target, log))
            stack.callback(stop, processes[-1])
        for job, log, process in zip(jobs, logs, processes, strict=True):
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(deadline - time.monotonic(), 0))
            if process.returncode == 0:
                yield True, last_lines(log, job.summary_lines)
                continue
            texts = [last_lines(x, LINES_OF_A_FAILURE) for x in (log, log.with_suffix(".errors"))]
            ending = (
                "its time ran out" if process.returncode is None else f"status {process.returncode}"
            )
            yield False, "\n".join([*texts, ending])


def last_lines(log: Path, count: int) -> str:
    return "\n".join(log.read_text(errors="replace").splitlines()[-count:])


def run_part(name: str, options: argparse.Namespace) -> tuple[bool, str]:
    begin = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        setting = Setting(options.target, options.rehearse, options.jobs, Path(scratch))
        try:
            results = list(run_all(list(PARTS[name](setting)), setting, options.seconds))
        except FileNotFoundError as error:
            results = [(False, str(error))]
    has_passed = all(passed for passed, _ in results)
    verdict = "passed" if has_passed else "FAILED"
    heading = f"## {name} on {options.target}: {verdict}, in {time.monotonic() - begin:.0f} s"
    return has_passed, "\n\n".join([heading, *(f"```\n{text}\n```" for _, text in results)]) + "\n"


def usual_parts(target: str) -> list[str]:
    left_out = {
        "cases": not CASES.exists(),
        "memcheck": target != "cuda",
        "racecheck": target != "cuda",
    }
    return [name for name in PARTS if not left_out.get(name)]


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="python3 -m bench.gpu.check", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"of: {', '.join(PARTS)}")
    add("--target", choices=["cuda", "opencl"], default="cuda", help="default: cuda")
    add("--rehearse", action="store_true", help="only a little of each part, as on PoCL")
    add("--jobs", type=int, default=4, help="processes on the GPU at once (default: 4)")
    add("--seconds", type=float, default=SECONDS, help=f"for each part (default: {SECONDS})")
    add("--report", type=Path, default=Path("report.md"), help="the file to which parts are added")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]}; the parts are {', '.join(PARTS)}")
    all_passed = True
    # Without a usable device, tests would skip and seem to pass.
    for name in dict.fromkeys(["devices", *(options.parts or usual_parts(options.target))]):
        has_passed, text = run_part(name, options)
        all_passed &= has_passed
        print(text.partition("\n")[0].lstrip("# "), flush=True)
        with options.report.open("a") as report:
            print(text, file=report)
        if name == "devices" and not has_passed:
            break
    return 0 if all_passed else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
