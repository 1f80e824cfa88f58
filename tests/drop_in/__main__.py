"""Run packages that were written for ONNX Runtime on it and on graphkiln, and compare results."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.drop_in import programs

FOLDER = (Path(__file__).parents[2] / "build/packages/models").resolve()
TOLERANCE = 1e-3  # Of a result's largest magnitude, unless the program gives another.
QUIET = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_OFFLINE": "true",  # Which stops its analytics, crash reports and update checks.
    "YOLO_CONFIG_DIR": str(FOLDER),
    "U2NET_HOME": str(FOLDER),
}
LAUNCHERS = {"onnxruntime": [], "graphkiln.onnxruntime": ["-m", "graphkiln.onnxruntime"]}


def call(*arguments, **variables):
    result = subprocess.run(
        [sys.executable, *arguments],
        cwd=FOLDER,
        env=os.environ | QUIET | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if result.returncode != 0:
        raise RuntimeError(f"status {result.returncode}\n{result.stdout[-3000:]}")


def results_of(name, engine):
    file = FOLDER / f"{name}.{engine}.npz"
    call(*LAUNCHERS[engine], programs.__file__, name, file, HF_HUB_OFFLINE="1")
    with np.load(file) as archive:
        results = dict(archive)
    if (used := results.pop("engine")) != engine:
        raise RuntimeError(f"it ran on {used}, not on {engine}")
    return results.pop("seconds"), results


def difference(name, got, want):
    """As a share of the largest magnitude. Text and integers must be equal."""
    if got.shape != want.shape or not want.size:
        raise RuntimeError(f"{name} has shape {got.shape}, and {want.shape} on ONNX Runtime")
    if want.dtype.kind == "f":
        return np.abs(got - want).max() / np.abs(want).max()
    if not np.array_equal(got, want):
        raise RuntimeError(f"{name} is {got}, and {want} on ONNX Runtime")
    return 0.0


def check(name):
    call("-m", "tests.drop_in.models", *programs.PROGRAMS[name].models)
    their_seconds, want = results_of(name, "onnxruntime")
    our_seconds, got = results_of(name, "graphkiln.onnxruntime")
    worst = np.max([difference(key, got[key], want[key]) for key in want])
    if not worst <= (programs.PROGRAMS[name].tolerance or TOLERANCE):
        raise RuntimeError(f"the results differ by {worst:.1e} of the largest")
    return f"agrees within {worst:.1e}; {our_seconds:.3f} s, and {their_seconds:.3f} s on theirs"


def main():
    parser = argparse.ArgumentParser("./dev packages", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(programs.PROGRAMS))
    names = parser.parse_args().names or list(programs.PROGRAMS)
    if unknown := set(names) - set(programs.PROGRAMS):
        parser.error(f"there is no program for {', '.join(sorted(unknown))}")
    FOLDER.mkdir(parents=True, exist_ok=True)
    status = 0
    for name in names:
        try:
            print(f"{name}: {check(name)}", flush=True)
        except RuntimeError as error:
            print(f"{name}: FAILED: {error}", flush=True)
            status = 1
    sys.exit(status)


if __name__ == "__main__":
    main()
