"""Run an unedited Python program with graphkiln in the place of ONNX Runtime."""

import argparse
import os
import runpy
import sys

from graphkiln.onnxruntime._install import install, install_in_subprocesses


def main() -> None:
    parser = argparse.ArgumentParser("python -m graphkiln.onnxruntime", description=__doc__)
    parser.add_argument("-m", dest="is_module", action="store_true", help="the program is a module")
    parser.add_argument("program", nargs=argparse.PARSER, help="a script, then its own arguments")
    flags = parser.parse_args()
    # Not `flags.program`, from which argparse may drop a "--".
    sys.argv = sys.argv[sys.argv.index(flags.program[0], 1) :]
    program = sys.argv[0]
    install()
    install_in_subprocesses()
    if flags.is_module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
        return
    if not os.path.exists(program):
        parser.error(f"there is no file {program}")
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = os.path.dirname(os.path.realpath(program))  # As `python script.py` has it.
    runpy.run_path(os.path.abspath(program), run_name="__main__")


if __name__ == "__main__":
    main()
