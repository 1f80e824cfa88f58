import numpy as np
import pytest

from bench.operators.__main__ import main, report
from bench.operators.measure import Timing, is_close


def test_words_choose_the_probes(capsys):
    main(["of 8400", "argmax 152k"])
    rows = [line.split("|")[1:-1] for line in capsys.readouterr().out.splitlines() if "|" in line]
    assert [(row[0].strip(), row[-1].strip()) for row in rows[2:]] == [
        ("topk 300 of 8400", "agree"),
        ("argmax 152k", "agree"),
    ]
    with pytest.raises(SystemExit):
        main(["no such probe"])


def test_the_report_counts_slow_probes():
    text = report({"slow": Timing(8, 1, agrees=True), "quick": Timing(1, 2, agrees=False)})
    assert "time: 1 of 2" in text
    assert "mean: 2.00" in text


def test_only_floats_may_differ_a_little():
    x = np.array([1000, np.nan, 0])
    assert is_close(x + 0.5, x)
    assert not is_close(x + 2, x)
    assert not is_close(np.array([10001]), np.array([10000]))
