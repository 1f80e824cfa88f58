"""Each vendor's compiler, and what it says of a kernel. `./dev` puts them in build/spills."""

import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench import models

TOOLS = models.ROOT / "build" / "spills"
LIST_KERNELS = models.PROGRAM.parent / "tests" / "list_kernels"
# As the OpenCL target passes them to these drivers.
OPENCL_OPTIONS = ["-cl-std=CL1.2", "-w", "-cl-fp32-correctly-rounded-divide-sqrt"]


class ToolError(Exception):
    pass


@dataclass(frozen=True)
class Usage:
    registers: int  # of 32 bits, for one thread
    spilled_bytes: int  # all that is kept in private memory, arrays too
    subgroup_width: int


@dataclass(frozen=True)
class Compiler:
    compile: Callable[[str, str], Usage]  # takes a target and a source
    version: Callable[[], str]


def run(command: Sequence[str | Path], text: str = "", libraries: Sequence[Path] = ()) -> str:
    environment = {**os.environ, "LD_LIBRARY_PATH": ":".join(map(str, libraries))}
    done = subprocess.run(
        command, input=text, env=environment, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise ToolError(f"{Path(command[0]).name} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def number(pattern: str, report: str) -> int:
    if not (found := re.search(pattern, report)):
        raise ToolError(f"the compiler's report lacks '{pattern}'")
    return int(found[1])


def names_of(pattern: str) -> str:
    return " ".join(sorted(path.stem for path in TOOLS.glob(pattern)))


def read_ze_info(binary: str) -> Usage:
    """The binary describes its kernels in YAML, and ours comes first."""
    kernel = re.split(r"\n  - name:|\nkernels_misc_info", binary.partition("\nkernels:")[2] or " ")
    report = "".join(kernel[1:2])
    width = number(r"simd_size: +(\d+)", report)
    buffers = report.partition("per_thread_memory_buffers:")[2]
    sizes = re.findall(r"usage: +\w+\s+size: +(\d+)", buffers)
    # It does not say how many registers are in use, but a thread is given them all.
    return Usage(number(r"grf_count: +(\d+)", report) * 8 // width, sum(map(int, sizes)), width)


def with_ocloc(target: str, source: str) -> Usage:
    root = TOOLS / "intel" / "usr"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "kernel.cl"
        path.write_text(source)
        flags = ["-device", target, "-options", " ".join(OPENCL_OPTIONS), "--format", "zebin"]
        command = [root / "bin/ocloc", "compile", "-file", path, "-out_dir", folder, *flags]
        run([*map(str, command)], libraries=[root / "lib" / "x86_64-linux-gnu"])
        return read_ze_info(next(Path(folder).glob("*.bin")).read_text("latin-1"))


def read_amdgcn(assembly: str) -> Usage:
    if re.search(r"\.uses_dynamic_stack: +true", assembly):
        raise ToolError("the kernel calls a function that was not linked in")
    return Usage(
        number(r"\.vgpr_count: +(\d+)", assembly),
        number(r"\.private_segment_fixed_size: +(\d+)", assembly),
        number(r"\.wavefront_size: +(\d+)", assembly),
    )


def with_clang(target: str, source: str) -> Usage:
    built_ins = next(TOOLS.glob("amd/**/amdgcn/bitcode"))
    flags = [f"-mcpu={target}", f"--rocm-device-lib-path={built_ins}", "-O3", *OPENCL_OPTIONS]
    command = ["clang-19", "--target=amdgcn-amd-amdhsa", *flags, "-S", "-o", "-", "-x", "cl", "-"]
    return read_amdgcn(run(command, source))


def read_ptxas(log: str) -> Usage:
    frames = re.findall(r"(\d+) bytes stack frame", log)
    return Usage(number(r"Used (\d+) registers", log), sum(map(int, frames)), 32)


def with_nvrtc(target: str, source: str) -> Usage:
    libraries = list(TOOLS.glob("env/lib/*/site-packages/nvidia/*/lib"))
    return read_ptxas(run([LIST_KERNELS, "--nvrtc", target], source, libraries))


INTEL = Compiler(with_ocloc, lambda: names_of("intel/*.deb"))
AMD = Compiler(
    with_clang,
    lambda: f"{run(['clang-19', '--version']).splitlines()[0]} {names_of('amd/conda-meta/*.json')}",
)
NVIDIA = Compiler(with_nvrtc, lambda: names_of("env/lib/*/site-packages/nvidia*.dist-info"))
