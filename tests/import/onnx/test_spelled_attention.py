"""Attention that is spelled as products and a softmax."""

import numpy as np
import pytest

from .cases import parse, rand

CONSTANTS = """float lowest = {-3.4028235e38}, float infinite = {-inf}, float zero = {0}"""


@pytest.mark.parametrize(("fill", "want"), [("infinite", [1, 5.5]), ("lowest", [50.5, 37])])
def test_a_bias_of_the_lowest_number_adds_to_an_earlier_mask(check, fill, want):
    model = parse(f"""(float[2, 2] q, float[2, 3] k, float[3, 1] v, bool[2, 3] causal,
        bool[3] is_token) => (y) <{CONSTANTS}> {{
        products = MatMul(q, k)
        masked = Where(causal, products, {fill})
        bias = Where(is_token, zero, lowest)
        scores = Add(masked, bias)
        weights = Softmax(scores)
        y = MatMul(weights, v)
    }}""")
    feed = {
        "q": rand(2, 2),
        "k": rand(2, 3),
        "v": np.float32([[1], [10], [100]]),
        "causal": np.tri(2, 3, dtype=bool),
        "is_token": np.array([False, False, True]),
    }
    np.testing.assert_allclose(check.compile(model).run(feed)["y"].ravel(), want, rtol=1e-6)


@pytest.mark.parametrize("batch", [1, 2])
def test_heads_that_are_parted_for_a_constant_mask_and_a_given_one(profile, batch):
    heads = 3 * batch
    model = parse(f"""(float[{heads}, 2, 8] q, float[{heads}, 8, 2] k, float[{heads}, 2, 8] v,
        bool[{batch}, 1, 1, 2] is_token) => (y)
        <{CONSTANTS}, float[2, 2] causal = {{0, -inf, 0, 0}},
        int64[4] parted = {{{batch}, 3, 2, 2}}, int64[3] joined = {{{heads}, 2, 2}}> {{
        products = MatMul(q, k)
        by_head = Reshape(products, parted)
        masked = Add(by_head, causal)
        padded = Where(is_token, masked, lowest)
        scores = Reshape(padded, joined)
        weights = Softmax(scores)
        y = MatMul(weights, v)
    }}""")
    assert "attention" in profile(model)
