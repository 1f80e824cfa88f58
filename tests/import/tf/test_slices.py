"""StridedSlice, with random subscripts."""

import numpy as np
import pytest

from .cases import tf

X = np.arange(120, dtype=np.int32).reshape(2, 3, 4, 5)


def random_subscripts(rng, shape):
    """Ranges, indices, new axes and at most one ellipsis, which need not name every axis."""

    def bound():
        return None if rng.random() < 0.4 else int(rng.integers(-7, 8))

    def subscript(size):
        if rng.random() < 0.25:
            return int(rng.integers(-size, size))
        return slice(bound(), bound(), int(rng.choice([1, 1, 2, 3, -1, -1, -2])))

    items = [subscript(size) for size in shape]
    first, last = sorted(rng.integers(0, len(shape) + 1, 2))
    items = [*items[:first], ..., *items[last:]] if rng.random() < 0.5 else items[: max(last, 1)]
    for _ in range(rng.integers(3)):
        items.insert(rng.integers(len(items) + 1), None)
    return tuple(items)


@pytest.mark.parametrize("seed", range(8))
def test_random_slices(check, seed):
    rng = np.random.default_rng(seed)
    slices = [random_subscripts(rng, X.shape) for _ in range(12)]
    check(lambda x: [x[subscripts] for subscripts in slices], X)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("from_data", [False, True])
def test_bounds_at_run_time(check, dtype, from_data):
    def cut(x, begin, end):
        if from_data:
            begin, end = (tf.cast(tf.cast(v, tf.float32) + 0.0, dtype) for v in (begin, end))
        return tf.strided_slice(x, begin, end, np.array([1, -2, 1], dtype), shrink_axis_mask=4)

    rng = np.random.default_rng(0)
    for _ in range(4):
        begin, end = rng.integers(-4, 4, (2, 3)).astype(dtype)
        check(cut, X, begin, end, shapes=[[None] * 4, [3], [3]])


def test_one_compilation_serves_every_size(check):
    runs = [[X[0, :a, :b, :c]] for a, b, c in [(3, 4, 5), (1, 1, 1), (2, 3, 2)]]
    check.every_size(lambda x: (x[1:, ::-2, -1], x[-3::-1, None, ..., :-1]), [[None] * 3], runs)


def test_update(check):
    def update(x, value):
        return tf.raw_ops.TensorStridedSliceUpdate(
            input=x,
            begin=[1, 0, 3],
            end=[2, 0, 0],
            strides=[1, 1, -2],
            value=value,
            ellipsis_mask=2,
            shrink_axis_mask=1,
        )

    check(update, X, -X[0, :, :, :2])


def test_bad_subscripts(check):
    check.refuses("index 2 is out of range for an axis of size 2", lambda x: x[2], X)
    check.refuses("addresses 5 axes", lambda x: x[0, 0, 0, 0, 0], X, shapes=[None])
    check.refuses("only one", lambda x: x[..., 0, ...], X, shapes=[None])
