import numpy as np
import pytest

from .cases import build, rand, tf

ops = tf.raw_ops
SEED = np.int32([7, -3])


def drawer(check, function):
    compiled = check.compile(build(function, [], []), 0)
    return lambda: compiled.run({})["y0"]


@pytest.mark.parametrize("dtype", [tf.float16, tf.float32, tf.float64])
def test_stateless_floats_are_those_of_tensorflow(check, dtype):
    def draws(seed, x):
        return [
            tf.random.stateless_uniform(tf.shape(x), seed, dtype=dtype),
            ops.StatelessRandomNormal(shape=tf.shape(x), seed=seed, dtype=dtype),
        ]

    runs = [[SEED + n, rand(n, 3)] for n in (3, 6)]
    check.every_size(draws, [[2], [None, 3]], runs)


@pytest.mark.parametrize("dtype", [tf.int32, tf.int64])
def test_stateless_integers_are_those_of_tensorflow(check, dtype):
    check(lambda seed: tf.random.stateless_uniform([9], seed, -5, 1000, dtype), SEED, shapes=[[2]])


def test_a_seed_gives_the_first_draw_of_tensorflow(check):
    check(lambda: ops.RandomUniform(shape=[7], dtype=tf.float32, seed=5, seed2=-9))


def test_without_a_seed_each_run_differs(check):
    draw = drawer(check, lambda: tf.random.normal([4000]))
    first, second = draw(), draw()
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.15
    assert first.std() == pytest.approx(1, abs=0.1)


def test_truncated_normal(check):
    x = drawer(check, lambda: tf.random.truncated_normal([40000], seed=1))()
    assert 1.99 < np.abs(x).max() <= 2
    assert (x.mean(), x.std()) == pytest.approx((0, 0.8796), abs=0.015)


def test_multinomial(check):
    weights = [0.1, 0.6, 0.3]
    x = drawer(check, lambda: tf.random.categorical(np.log([weights]), 10000, seed=1))()
    np.testing.assert_allclose(np.bincount(x[0]) / 10000, weights, atol=0.02)


def test_an_empty_range_is_refused(check):
    check.refuses("less than", lambda n: tf.random.uniform([2], 3, n, tf.int32), np.int32(3))
