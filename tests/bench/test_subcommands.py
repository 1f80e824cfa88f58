import re
from importlib.util import find_spec

import pytest

from bench.__main__ import SUBCOMMANDS, main
from bench.models import ROOT


def test_help_lists_the_subcommands_that_dev_runs(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    listed = re.findall(r"^  (\w+)  ", capsys.readouterr().out.split("subcommands")[1], re.M)
    pattern = re.search(r"^bench\(\) \{\n.*\n +(.*)\)$", (ROOT / "dev").read_text(), re.M)[1]
    assert listed == pattern.split(" | ") == list(SUBCOMMANDS)
    assert all(find_spec(f"bench.{name}") for name in listed)
