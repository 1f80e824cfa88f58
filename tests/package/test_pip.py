"""The wheel and a git URL each give a package and a program that work in a new environment."""

import json
import re
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]

CLASSIFY_GREY = """
import graphkiln, numpy as np
graphkiln.compile("examples/shapes.onnx").save("shapes.kiln")
outputs = graphkiln.load("shapes.kiln").run({"image": np.full((1, 3, 32, 32), 0.5, np.float32)})
print(*outputs["probabilities"][0])
"""

# What every manylinux system has.
SYSTEM_LIBRARIES = {"libc", "libgcc_s", "libm", "libstdc++", "libz"}


@pytest.fixture
def check_installation(output_of, check_grey_picture):
    def check(*what):
        output_of(sys.executable, "-m", "venv", "env")
        output_of("env/bin/pip", "install", *what)
        listed = json.loads(output_of("env/bin/pip", "list", "--format=json"))
        assert {entry["name"] for entry in listed} - {"pip", "setuptools"} == {"graphkiln", "numpy"}
        check_grey_picture(output_of("env/bin/python", "-c", CLASSIFY_GREY))
        assert "probabilities" in output_of("env/bin/graphkiln", "run", "examples/shapes.onnx")

    return check


def test_the_wheel(output_of, check_installation, tmp_path):
    wheel = Path(output_of(ROOT / "dev", "wheel", tmp_path / "dist").strip())
    assert "manylinux_2_36" in wheel.name
    check_installation(wheel)

    with zipfile.ZipFile(wheel) as archive:
        files = archive.namelist()
    assert {"graphkiln/py.typed", "graphkiln/_core.pyi"} <= set(files)

    (package,) = tmp_path.glob("env/lib/*/site-packages/graphkiln")
    linked = output_of("ldd", package / "bin/graphkiln", *package.glob("_core.*.so"))
    libraries = re.findall(r"(\S+)\.so\S* => (\S+)", linked)
    outside = {name for name, path in libraries if not path.startswith(str(package.parent))}
    assert "libc" in outside
    assert outside <= SYSTEM_LIBRARIES

    # auditwheel records the Debian package of each library that it copies in.
    (record,) = package.parent.glob("graphkiln-*.dist-info/sboms/auditwheel.cdx.json")
    copied = {part["name"] for part in json.loads(record.read_text())["components"]} - {"graphkiln"}
    notices = {file.stem for file in (package / "licenses").iterdir()}
    assert "libzip4" in copied
    assert copied | {"llvm-19-dev", "nanobind"} <= notices

    output_of("env/bin/pip", "install", f"{wheel}[frigate]")
    assert "--endpoint" in output_of("env/bin/python", "-m", "graphkiln.frigate", "--help")


def test_a_git_url(output_of, check_installation, tmp_path):
    # A commit of the files as they are now, from which build/dev was built.
    git = ["git", "--git-dir=source.git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    output_of(*git, "init", "--bare")
    output_of(*git, f"--work-tree={ROOT}", "add", "--all")
    output_of(*git, f"--work-tree={ROOT}", "commit", "--message=Everything")

    launcher = f"{Path(__file__).with_name('reuse_objects')};{ROOT / 'build/dev'}"
    check_installation(
        f"git+{(tmp_path / 'source.git').as_uri()}",
        f"--config-settings=cmake.define.CMAKE_CXX_COMPILER_LAUNCHER={launcher}",
        "--config-settings=cmake.define.CMAKE_DISABLE_PRECOMPILE_HEADERS=ON",
    )
