"""What `cmake --install` gives serves the programs in the docs, even after it has been moved."""

import os
import re
import subprocess
from pathlib import Path

import pytest

import graphkiln

ROOT = Path(__file__).resolve().parents[2]
STRICT = ["-Wall", "-Wextra", "-Wno-missing-field-initializers", "-pedantic", "-Werror"]


def example(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.search(f"```{language}\n(.*?)```", text, re.DOTALL)[1]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    subprocess.run(
        ["cmake", "--install", ROOT / "build/dev", "--prefix", folder / "first"], check=True
    )
    return (folder / "first").rename(folder / "moved")


def test_the_program_uses_the_library_beside_it(prefix, output_of):
    program = prefix / "bin/graphkiln"
    assert "probabilities" in output_of(program, "run", "examples/shapes.onnx")
    assert f"libgraphkiln.so.0 => {prefix}/" in output_of("ldd", program)


def test_the_library_finds_its_self_test(prefix):
    # Only the test's own process, once it has loaded the library, can meet this fault.
    faulty = os.environ | {"POCL_EXTRA_BUILD_FLAGS": "-Dkernel=broken"}
    command = [prefix / "bin/graphkiln", "devices", "--check"]
    done = subprocess.run(command, env=faulty, capture_output=True, text=True)
    assert "a kernel does not compile" in done.stdout


def test_the_library_exports_only_the_api(prefix, output_of):
    (library,) = prefix.rglob("libgraphkiln.so")
    symbols = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", library).split()
    assert "graphkiln_run" in symbols
    assert [name for name in symbols if "graphkiln" not in name] == []


def test_a_c_program_through_pkg_config(prefix, output_of, tmp_path, check_grey_picture):
    (description,) = prefix.rglob("graphkiln.pc")

    def ask(*flags):
        return output_of("pkg-config", *flags, "graphkiln", PKG_CONFIG_PATH=description.parent)

    assert ask("--modversion").strip() == graphkiln.__version__
    (tmp_path / "main.c").write_text(example("c.md", "c"))
    output_of("clang-19", "-std=c99", *STRICT, "main.c", *ask("--cflags", "--libs").split())
    check_grey_picture(output_of("./a.out", LD_LIBRARY_PATH=ask("--variable=libdir").strip()))


@pytest.mark.parametrize(("language", "suffix"), [("C", "c"), ("CXX", "cpp")])
def test_a_cmake_project(language, suffix, prefix, output_of, tmp_path, check_grey_picture):
    (tmp_path / f"main.{suffix}").write_text(example(f"{suffix}.md", suffix))
    (tmp_path / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.25)\nproject(app {language})\n"
        + example("install.md", "cmake").replace("main.cpp", f"main.{suffix}")
    )
    compilers = {"CC": "clang-19", "CXX": "clang++-19"}
    output_of("cmake", "-GNinja", "-Bbuild", f"-DCMAKE_PREFIX_PATH={prefix}", **compilers)
    output_of("cmake", "--build", "build")
    check_grey_picture(output_of("build/app"))
