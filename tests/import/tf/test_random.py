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


def test_stateless_draws_repeat(check):
    check.every_size(lambda seed: tf.random.stateless_normal([5], seed), [[2]], [[SEED]] * 3)


def test_a_seed_gives_the_stream_of_tensorflow(check):
    def draws(n):
        given = {"shape": [n, 3], "seed": 5, "seed2": -9}
        return [
            ops.RandomUniform(dtype=tf.float32, **given),
            ops.RandomStandardNormal(dtype=tf.float64, **given),
            ops.RandomUniformInt(minval=-5, maxval=1000, **given),
        ]

    check.every_size(draws, [[]], [[np.int32(n)] for n in (7, 2, 2, 5)])


def test_a_stream_advances_in_a_loop(check):
    def walk(n):
        def step(i, x):
            return i + 1, 2 * x + tf.random.uniform([3], seed=1)

        return tf.while_loop(lambda i, x: i < n, step, [0, tf.zeros(3)], parallel_iterations=1)[1]

    check.every_size(walk, [[]], [[np.int32(n)] for n in (4, 0, 3)])


def test_each_branch_has_its_own_stream(check):
    def either(c):
        def draw():
            return ops.RandomUniform(shape=[3], dtype=tf.float32, seed=5, name="draw")

        return tf.cond(c, draw, draw)

    check.every_size(either, [[]], [[c] for c in (True, False, True)])


def test_truncated_normals_and_classes_advance_and_repeat(check):
    def draws():
        classes = tf.random.categorical(tf.zeros([1, 9]), 50, seed=1)
        return tf.stack([tf.random.truncated_normal([50], seed=1), tf.cast(classes[0], "float32")])

    draw, again = drawer(check, draws), drawer(check, draws)
    first, second = draw(), draw()
    assert (first != second).any(axis=1).all()
    np.testing.assert_array_equal([again(), again()], [first, second])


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
