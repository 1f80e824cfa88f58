import pytest

from bench import trees


@pytest.mark.slow
def test_both_models_are_timed(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(trees, "ROWS", 200)
    trees.main(["--folder", str(tmp_path), "--trees", "3", "--threads", "1", "--rounds", "1"])
    rows = [line.split("|")[1:-1] for line in capsys.readouterr().out.splitlines() if "_3" in line]
    assert [row[2].strip() for row in rows] == ["load", "1 row", "200 rows"] * 2
    assert all(float(cell) > 0 for row in rows for cell in row[3:5])
