import numpy as np
import pytest

tiles = pytest.importorskip("bench.tiles", reason="it needs the benchmark's packages")
pytestmark = pytest.mark.slow

LAYERS = [
    f"1x{size} by 8 and 8, 1 taps, 2 operations on 2 bytes, in f16 on 132 cores of 232448 for cuda"
    for size in ("196x384x1536", "49x512x512", "6272x64x256", "100352x96x16")
]


def test_the_fit_finds_a_model_that_explains_the_times_it_made():
    costs = [list(tiles.cheapest(answer).items())[::25] for answer in tiles.ask(LAYERS)]
    layers = [tiles.observations(name, dict(c)) for name, c in zip(LAYERS, costs, strict=True)]
    prices = tiles.fit(layers)
    for amounts, times in layers:
        np.testing.assert_allclose(amounts @ prices, times, rtol=1e-3)


def test_prices_are_written_beside_their_amounts(monkeypatch, tmp_path):
    monkeypatch.setattr(tiles, "COST_MODEL", tmp_path / "cost.cpp")
    tiles.COST_MODEL.write_text("{{1.0F, 2.0F, 3.0F}, a},\n{{4.0F, 5.0F, 6.0F}, b},\n")
    tiles.write_prices(np.array([0, 0, 7, 0, 1e-5, 250]))
    assert tiles.COST_MODEL.read_text() == (
        "{{1.0F, 7.00F, 1.00e-05F}, a},\n{{4.0F, 0.00F, 250.F}, b},\n"
    )
