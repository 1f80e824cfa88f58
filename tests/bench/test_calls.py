import numpy as np

from bench import calls
from tests import small_models as models


def test_both_tables_are_filled(tmp_path, monkeypatch, capsys):
    (tmp_path / "adder.onnx").write_bytes(models.add_relu([4]))
    np.savez(tmp_path / "adder.npz", a=np.ones(4, np.float32), b=np.ones(4, np.float32))
    monkeypatch.setattr(calls, "CALLS", 10)
    flags = "--threads 1 --rate 1000 --frames 2 --rounds 1"
    calls.main([str(tmp_path / "adder.onnx"), *flags.split()])
    rows = [line.split("|")[1:-1] for line in capsys.readouterr().out.splitlines() if "|" in line]
    figures = {name.strip(): cells for name, *cells in rows}
    assert len([float(cell) for cell in figures["adder"][1:]]) == len(calls.ENGINES)
    assert float(figures["graphkiln"][0]) > 0
