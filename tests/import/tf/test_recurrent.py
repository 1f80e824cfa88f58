import numpy as np
import pytest

from .cases import rand, tf

ops = tf.raw_ops


def lstm_inputs(x, state):
    peepholes = dict(zip(["wci", "wcf", "wco"], rand(3, 4), strict=True))
    return {"x": x, "cs_prev": state, "h_prev": -state, "w": rand(7, 16), "b": rand(16)} | peepholes


def test_lstm_cell(check):
    def cell(x, state):
        return ops.LSTMBlockCell(**lstm_inputs(x, state), use_peephole=True, cell_clip=0.4)

    check(cell, rand(2, 3), rand(2, 4))


@pytest.mark.parametrize("op", [ops.BlockLSTM, ops.BlockLSTMV2])
def test_block_lstm(check, op):
    def layer(x, state):
        return op(seq_len_max=tf.shape(x, tf.int64)[0], **lstm_inputs(x, state))

    runs = [[rand(time, batch, 3), rand(batch, 4)] for time, batch in [(5, 2), (2, 3)]]
    check.every_size(layer, [[None, None, 3], [None, 4]], runs)


def test_block_lstm_stops_at_the_given_length(check):
    def layer(steps, x, state):
        y = ops.BlockLSTM(seq_len_max=steps, **lstm_inputs(x, state))
        return y.cs, y.h  # TensorFlow clears only these past the end

    check(layer, np.int64(2), rand(4, 2, 3), rand(2, 4))
    check.refuses("has 4 steps", layer, np.int64(5), rand(4, 2, 3), rand(2, 4))


def test_gru_cell(check):
    weights = {"w_ru": rand(7, 8), "w_c": rand(7, 4), "b_ru": rand(8), "b_c": rand(4)}
    check(lambda x, h: ops.GRUBlockCell(x=x, h_prev=h, **weights), rand(2, 3), rand(2, 4))
