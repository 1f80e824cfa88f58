"""What the program prints about a graph."""

import subprocess
import tempfile

from ...cli.conftest import PROGRAM


def printed(command, graph, *flags):
    with tempfile.NamedTemporaryFile(suffix=".pb") as file:
        file.write(graph.serialize())
        file.flush()
        outputs = ["--output-names", ",".join(graph.outputs)]
        return subprocess.check_output([PROGRAM, command, file.name, *outputs, *flags], text=True)
