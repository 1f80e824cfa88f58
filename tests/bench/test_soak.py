import numpy as np
import pytest

from bench import soak


def test_a_short_soak_gives_right_results(capsys):
    soak.soak_runs(200, np.random.default_rng(0))
    assert capsys.readouterr().out.splitlines()[-1].split()[:2] == ["200", "runs,"]


def test_a_wrong_result_ends_the_soak():
    rng = np.random.default_rng(0)
    subject = soak.Subject(rng)
    subject.model = soak.Subject(rng).model
    with pytest.raises(AssertionError, match="Not equal"):
        soak.run_many(subject, 1, rng)
