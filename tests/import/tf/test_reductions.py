import numpy as np
import pytest

from .cases import rand, tf

ops = tf.raw_ops


@pytest.mark.parametrize(("axes", "keep"), [([-1, 0], False), (1, True), ([], False)])
def test_reductions(check, axes, keep):
    def reductions(x):
        given = {"axis": tf.constant(axes, tf.int32), "keep_dims": keep}
        numeric = [ops.Sum, ops.Mean, ops.Prod, ops.Min, ops.Max]
        return [op(input=x, **given) for op in numeric] + [
            op(input=x > 0, **given) for op in (ops.All, ops.Any)
        ]

    check.every_size(reductions, [[2, None, 3]], [[rand(2, n, 3)] for n in (4, 9)])
    check(reductions, rand(2, 0, 3), shapes=[[2, None, 3]])


def test_norms(check):
    check(lambda x: [tf.math.reduce_euclidean_norm(x, 1), tf.nn.l2_loss(x)], rand(3, 5))


def test_the_mean_of_integers_does_not_wrap(check):
    check(lambda x: tf.reduce_mean(x, 1), np.int8([[100, 101, 103], [-100, -101, -103]]))


def test_arg_takes_the_first_extreme_and_passes_over_nan(check):
    x = np.float32([[1, np.nan, 3, 3], [np.nan, 2, 2, 5]])
    check(lambda x: [tf.argmax(x, -1), tf.argmin(x, 1, tf.int32)], x)


def test_running_totals(check):
    def totals(x):
        return [
            op(x, 1, exclusive=exclusive, reverse=exclusive)
            for op in (tf.cumsum, tf.math.cumprod)
            for exclusive in (False, True)
        ] + [tf.math.cumulative_logsumexp(x, 1, exclusive=True, reverse=True)]

    check(totals, rand(2, 5))


def test_softmax_and_its_losses(check):
    def losses(x, labels):
        return [
            tf.nn.softmax(x),
            tf.nn.log_softmax(x),
            *ops.SoftmaxCrossEntropyWithLogits(features=x, labels=tf.sigmoid(x)),
            *ops.SparseSoftmaxCrossEntropyWithLogits(features=x, labels=labels),
        ]

    check(losses, rand(3, 5) * 10, np.int32([4, 0, 2]))


def test_bad_axes(check):
    check.refuses("empty", lambda x: tf.argmax(x, 1), rand(2, 0))
    check.refuses("axis", tf.reduce_sum, rand(2, 3), np.int32([2]))
