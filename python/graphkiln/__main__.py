"""Starts the `graphkiln` program, which is installed inside the package, beside its library."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores SIGPIPE, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "bin" / "graphkiln", ["graphkiln", *sys.argv[1:]])


if __name__ == "__main__":
    main()
