"""A build that lacks something says what to install."""

import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize(
    ("flags", "missing"),
    [
        (["-DCMAKE_CXX_COMPILER=no-such-clang++"], ["no-such-clang++"]),
        (
            ["-DCMAKE_IGNORE_PATH=/usr/include", "-DCMAKE_DISABLE_FIND_PACKAGE_LLVM=ON"],
            ["fmt/core.h", "zip.h", "zstd.h", "LLVM 19"],
        ),
    ],
)
def test_what_is_missing_is_named_at_once(flags, missing, tmp_path):
    command = ["cmake", "--preset=dev", "-S", ROOT, "-B", tmp_path, *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert result.stderr.count("CMake Error") == 1
    complaint, advice = result.stderr.split("sudo apt-get install ")
    complaint = " ".join(complaint.split())  # CMake wraps its lines
    assert [name for name in missing if name not in complaint] == []
    packages = advice.splitlines()[0].split()
    assert {"clang-19", "libfmt-dev", "libzip-dev", "llvm-19-dev", "python3-dev"} <= set(packages)
    assert "#" not in packages
