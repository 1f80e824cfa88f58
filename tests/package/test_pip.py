"""Each wheel and a git URL give a package and a program that work in a new environment."""

import json
import os
import re
import shutil
import subprocess
import sys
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

FOR_ONNXRUNTIME = """
import importlib.metadata, numpy as np, onnxruntime as ort, graphkiln.migraphx
assert importlib.metadata.version("onnxruntime") == ort.__version__
session = ort.InferenceSession("examples/shapes.onnx", providers=ort.get_available_providers())
try:
    session.run(None, {"image": np.zeros(3)})
except ort.capi.onnxruntime_pybind11_state.InvalidArgument:
    print(*session.run(None, {"image": np.full((1, 3, 32, 32), 0.5, np.float32)})[0][0])
"""

# What every manylinux system has.
SYSTEM_LIBRARIES = {"libc", "libdl", "libgcc_s", "libm", "libpthread", "librt", "libstdc++", "libz"}
# Of the libraries whose names differ from their packages'.
CONDA_PACKAGES = {
    "libbz2": "bzip2",
    "libcrypto": "openssl",
    "libisal": "isa-l",
    "libre2": "re2",
    "libsnappy": "snappy",
    "libxml2": "libxml2-16",
    "libzstd": "zstd",
}


@pytest.fixture
def check_installation(output_of, check_grey_picture, tmp_path):
    def check(*what, python=sys.executable):
        output_of(python, "-m", "venv", "env")
        output_of("env/bin/pip", "install", *what)
        listed = json.loads(output_of("env/bin/pip", "list", "--format=json"))
        assert {entry["name"] for entry in listed} - {"pip", "setuptools"} == {"graphkiln", "numpy"}
        check_grey_picture(output_of("env/bin/python", "-c", CLASSIFY_GREY))
        (tmp_path / "app.py").write_text(FOR_ONNXRUNTIME)
        check_grey_picture(output_of("env/bin/python", "-m", "graphkiln.onnxruntime", "app.py"))
        assert "probabilities" in output_of("env/bin/graphkiln", "run", "examples/shapes.onnx")
        assert ", passed" in output_of("env/bin/graphkiln", "devices", "--check")

    return check


def make_wheel(folder, path):
    command = [ROOT / "dev", "wheel", folder]
    return Path(
        subprocess.check_output(command, env=os.environ | {"PATH": path}, text=True).strip()
    )


def check_contents(output_of, folder):
    """Gives the names of the libraries that were copied in, and those of the licences."""
    (package,) = {path.resolve() for path in folder.glob("env/lib/*/site-packages/graphkiln")}
    assert (package / "py.typed").exists()
    assert (package / "_core.pyi").exists()
    linked = output_of("ldd", package / "bin/graphkiln", *package.glob("_core.*.so"))
    libraries = re.findall(r"(\S+)\.so\S* => (\S+)", linked)
    outside = {name for name, path in libraries if not path.startswith(str(package.parent))}
    assert "libc" in outside
    assert outside <= SYSTEM_LIBRARIES
    copied = {file.name.partition("-")[0] for file in package.parent.glob("graphkiln.libs/*")}
    return copied, {file.name.removesuffix(".txt") for file in (package / "licenses").iterdir()}


def test_the_wheel_for_this_system(output_of, check_installation, tmp_path):
    folders = [x for x in os.get_exec_path() if not shutil.which("micromamba", path=x)]
    wheel = make_wheel(tmp_path / "dist", os.pathsep.join(folders))
    assert "manylinux_2_36" in wheel.name
    check_installation(wheel)
    _, notices = check_contents(output_of, tmp_path)

    # auditwheel records the Debian package of each library that it copies in.
    (record,) = tmp_path.glob("env/lib/*/*/graphkiln-*.dist-info/sboms/auditwheel.cdx.json")
    copied = {part["name"] for part in json.loads(record.read_text())["components"]} - {"graphkiln"}
    assert "libzip4" in copied
    assert copied | {"llvm-19-dev", "nanobind"} <= notices

    output_of("env/bin/pip", "install", f"{wheel}[frigate]")
    assert "--endpoint" in output_of("env/bin/python", "-m", "graphkiln.frigate", "--help")


@pytest.fixture(scope="module")
def portable_wheel(tmp_path_factory):
    if not shutil.which("micromamba"):
        pytest.skip("there is no micromamba")
    return make_wheel(tmp_path_factory.mktemp("dist"), os.environ["PATH"])


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13", "3.14"])
def test_the_portable_wheel(portable_wheel, version, output_of, check_installation, tmp_path):
    assert "-cp310-abi3-manylinux_2_28_" in portable_wheel.name
    channel = "--override-channels", "--channel=conda-forge"
    output_of(
        "micromamba", "create", "-qy", "--prefix", tmp_path / "conda", *channel, f"python={version}"
    )
    check_installation(portable_wheel, python=tmp_path / "conda/bin/python")
    copied, notices = check_contents(output_of, tmp_path)
    assert {CONDA_PACKAGES.get(name, name) for name in copied} | {"llvmdev", "nanobind"} <= notices

    assert "onnxruntime" in notices
    find = "import graphkiln.provider; print(graphkiln.provider.library_path(), end='')"
    assert "not found" not in output_of("ldd", output_of("env/bin/python", "-c", find))

    output_of("env/bin/pip", "install", "pyzmq")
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
