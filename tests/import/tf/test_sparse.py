import numpy as np
import pytest

from .cases import Checker, rand, tf

ops = tf.raw_ops


@pytest.mark.parametrize(
    ("indices", "shape", "values"),
    [(2, [4], 7), ([0, 3], [4], 7), ([[0, 1], [2, 0]], [3, 2], [5, 6])],
)
def test_sparse_to_dense(check, indices, shape, values):
    def function(indices, values):
        return ops.SparseToDense(
            sparse_indices=indices, output_shape=shape, sparse_values=values, default_value=-1.0
        )

    check(function, np.int32(indices), np.float32(values))


@pytest.mark.parametrize(("merge", "blank"), [(True, None), (False, 0)])
def test_greedy_ctc_decoding(check, merge, blank):
    def function(logits, lengths):
        [decoded], score = tf.nn.ctc_greedy_decoder(logits, lengths, merge, blank)
        return decoded.indices, decoded.dense_shape, tf.sparse.to_dense(decoded, -1), score

    runs = [[rand(12, 3, 3), np.int32([12, 0, 7])], [rand(4, 2, 3), np.int32([0, 0])]]
    check.every_size(function, [[None, None, 3], [None]], runs)


def test_beam_search_is_refused():
    def function(logits):
        return tf.nn.ctc_beam_search_decoder(logits, [4])[1]

    Checker("ref").refuses("beam search is not supported", function, rand(4, 1, 3))
