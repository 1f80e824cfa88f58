import numpy as np
import pytest
from onnx import TensorProto

from .cases import one_node, parse, rand, scalar

X = rand(3, 111)


def run(check, op, *operands, **attributes):
    model, feed = one_node(op, operands, symbolic=True, **attributes)
    return check.compile(model).run(feed)["y0"]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_seed_gives_the_numbers_of_numpy(check, dtype):
    normal = np.random.RandomState(5).normal(1, 2, X.shape).astype(dtype)
    check.op("RandomNormalLike", X.astype(dtype), mean=1.0, scale=2.0, seed=5.0, want=normal)
    uniform = np.random.RandomState(5).uniform(-1, 2, X.shape).astype(dtype)
    check.op("RandomUniformLike", X.astype(dtype), low=-1.0, high=2.0, seed=5.0, want=uniform)


def test_only_a_seed_repeats(check):
    compiled = check.compile(
        parse("""() => (float[64] seeded, float[64] gap) {
            seeded = RandomNormal <shape = [64], seed = 1.0> ()
            a = RandomUniform <shape = [64]> ()
            b = RandomUniform <shape = [64]> ()
            gap = Sub(a, b)
        }""")
    )
    first, second = compiled.run({}), compiled.run({})
    np.testing.assert_array_equal(first["seeded"], second["seeded"])
    assert first["gap"].any()
    assert (first["gap"] != second["gap"]).any()


def test_bernoulli(check):
    p = np.tile(np.float32([0, 0.2, 0.9, 1]), (10000, 1))
    drawn = run(check, "Bernoulli", p, seed=1.0, dtype=TensorProto.BOOL)
    assert drawn.dtype == bool
    np.testing.assert_allclose(drawn.mean(0), p[0], rtol=0.05)


def test_multinomial(check):
    logits = np.float32([[1000, -np.inf, 1000 + np.log(3)], [-np.inf, 0, -np.inf]])
    drawn = run(check, "Multinomial", logits, sample_size=10000, seed=1.0)
    assert drawn.dtype == np.int32
    shares = [np.bincount(row, minlength=3) / 10000 for row in drawn]
    np.testing.assert_allclose(shares, [[0.25, 0, 0.75], [0, 1, 0]], rtol=0.05)


def test_dropout_in_training(check):
    kept = np.random.RandomState(3).uniform(size=X.shape) >= 0.75
    training = scalar(True, bool)
    check.op("Dropout", X, scalar(0.75), training, seed=3, outputs=2, want=[X * kept * 4, kept])
    check.refuses("less than 1", "Dropout", X, np.array(1, np.float32), training)
