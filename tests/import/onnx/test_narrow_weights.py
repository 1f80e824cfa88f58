"""MatMul keeps weights in 16 bits if that changes none of them."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

from .cases import Checker, rand
from .quantized import layer

DEPTH, COLUMNS = 67, 83
NARROW = {"bf16": ml_dtypes.bfloat16, "f16": np.float16}


def product(weights, rows="n", dtype=np.float32):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    return layer(nodes, {"w": weights}, (rows, weights.shape[0]), dtype)


def weights_in(name):
    return rand(DEPTH, COLUMNS).astype(NARROW[name]).astype(np.float32)


def assert_gives_them_back(weights, **options):
    """One row at a time, and all at once."""
    model, rows = (
        Checker("cpu").compile(product(weights), **options),
        np.eye(len(weights), dtype="f"),
    )
    with np.errstate(invalid="ignore"):
        want = np.einsum("ik,kj", rows, weights)
    np.testing.assert_array_equal(model.run({"x": rows})["y"], want)
    np.testing.assert_array_equal([model.run({"x": x[None]})["y"][0] for x in rows], want)


@pytest.mark.parametrize("name", NARROW)
def test_every_normal_f32_that_fits(profile, max_isa, name):
    weights = np.arange(1 << 16, dtype=np.uint16).view(NARROW[name]).astype(np.float32)
    weights[~np.isfinite(weights) | (np.abs(weights) < np.finfo(np.float32).tiny)] = 0
    weights = weights.reshape(64, -1)
    assert f"{name} weights" in profile(product(weights))
    assert_gives_them_back(weights, max_isa=max_isa)


@pytest.mark.parametrize("name", NARROW)
@pytest.mark.parametrize("rows", [1, 5, "n"])
def test_products(max_isa, name, rows):
    weights = weights_in(name)
    model = Checker("cpu").compile(product(weights, rows), max_isa=max_isa)
    for count in (1, 2, 3, 7, 13, 50) if rows == "n" else (rows,):
        x = rand(count, DEPTH)
        np.testing.assert_allclose(model.run({"x": x})["y"], x @ np.float64(weights), atol=2e-5)


@pytest.mark.parametrize(
    ("name", "last"),
    [
        *[(name, last) for name in NARROW for last in (np.inf, np.nan, 1 + 2.0**-23)],
        ("bf16", 1 + 2.0**-8),
        *[("f16", last) for last in (1 + 2.0**-11, 65536, 2.0**-25, 3 * 2.0**-25)],
    ],
)
def test_one_odd_weight_is_kept(name, last):
    weights = weights_in(name)
    weights[-1, -1] = last
    assert_gives_them_back(weights)


def test_a_model_in_f16(profile):
    weights, x = rand(2 * DEPTH, COLUMNS, dtype=np.float16), rand(3, 2 * DEPTH, dtype=np.float16)
    model = product(weights, dtype=np.float16)
    assert "f16 weights" in profile(model)
    y = Checker("cpu").compile(model).run({"x": x})["y"]
    np.testing.assert_allclose(y, np.float64(x) @ weights, rtol=1e-3, atol=1e-4)
