"""Fills the kernel cache from a process of low priority.

A compilation inside the server would take the pool's threads from the models that are running.
After this one, little is left for it to do.
"""

import contextlib
import json
import os
import subprocess
import sys
from typing import Any

import graphkiln

NICENESS = 5  # Much more, and a busy machine could stretch a compilation past Frigate's 30 s.


def precompile(contents: memoryview, options: dict[str, Any]) -> None:
    # As a script, since -m would import from the current folder.
    command = [sys.executable, __file__, json.dumps(options)]
    child = subprocess.Popen(command, stdin=subprocess.PIPE)
    assert child.stdin is not None
    with contextlib.suppress(BrokenPipeError), child.stdin as pipe:
        pipe.write(contents)
    if child.wait() < 0:
        raise ValueError(f"its compilation was ended by signal {-child.returncode}")


if __name__ == "__main__":
    os.nice(NICENESS)
    with contextlib.suppress(graphkiln.Error):  # The server meets it too, and reports it.
        graphkiln.compile(sys.stdin.buffer.read(), **json.loads(sys.argv[1]))
