import numpy as np
import pytest

from .cases import Const, assert_same, one_node, rand, run_onnxruntime

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
OUTPUTS = {"RNN": 2, "GRU": 2, "LSTM": 3}
HIDDEN = 5


def operands(op, time=4, batch=3, directions=1, lengths=None):
    """All of an operator's inputs, with constant weights."""
    width = GATES[op] * HIDDEN
    weights = [(width, 2), (width, HIDDEN), (2 * width,)]
    given = [rand(time, batch, 2), *(Const(rand(directions, *shape) / 2) for shape in weights)]
    given += [None if lengths is None else np.int32(lengths), rand(directions, batch, HIDDEN)]
    if op == "LSTM":
        given += [rand(directions, batch, HIDDEN, seed=1), Const(rand(directions, 3 * HIDDEN))]
    return given


def settings(op, **attributes):
    return {"outputs": OUTPUTS[op], "hidden_size": HIDDEN, **attributes}


def oracle(op, given, **attributes):
    return run_onnxruntime(*one_node(op, given, symbolic=False, **settings(op, **attributes)))


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize(
    ("direction", "lengths"), [("reverse", None), ("bidirectional", [4, 0, 2])]
)
def test_directions_and_lengths(check, op, direction, lengths):
    given = operands(op, directions=1 + (direction == "bidirectional"), lengths=lengths)
    check.op(op, *given, **settings(op, direction=direction))


# Unrolled steps, with and without some left over, and sequences that all end early.
@pytest.mark.parametrize(
    ("op", "time", "lengths"),
    [
        ("LSTM", 16, None),
        ("GRU", 19, None),
        ("LSTM", 19, [7, 0, 14]),
        ("GRU", 19, [2, 1, 3]),
        ("RNN", 19, [0, 0, 0]),
    ],
)
def test_long_sequences(check, op, time, lengths):
    given = operands(op, time, directions=2, lengths=lengths)
    check.op(op, *given, **settings(op, direction="bidirectional"))


def test_constant_lengths(check):
    given = operands("LSTM", 20, lengths=[17, 3, 9])
    given[4] = Const(given[4])
    check.op("LSTM", *given, **settings("LSTM"))


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("GRU", {"linear_before_reset": 1, "clip": 0.7}),
        ("LSTM", {"input_forget": 1, "clip": 0.7}),
        ("RNN", {"activations": ["Relu"]}),
        ("GRU", {"activations": ["Softsign", "Elu"], "activation_alpha": [0.4]}),
        (
            "LSTM",
            {
                "activations": ["HardSigmoid", "LeakyRelu", "ScaledTanh"],
                "activation_alpha": [0.3, 0.1, 1.5],
                "activation_beta": [0.4, 0.8],
            },
        ),
    ],
)
def test_attributes(check, op, attributes):
    check.op(op, *operands(op), **settings(op, **attributes))


def test_one_step_with_weights_as_inputs(check):
    x, w, r, *_ = operands("LSTM", time=1)
    check.op("LSTM", x, w.array, r.array, **settings("LSTM"))


def test_batch_first_layout(check):
    x, w, r, bias, _, h = given = operands("GRU", directions=2)
    y, last = oracle("GRU", given, direction="bidirectional")
    swapped = [x.swapaxes(0, 1), w, r, bias, None, h.swapaxes(0, 1)]
    want = [y.transpose(2, 0, 1, 3), last.swapaxes(0, 1)]
    check.op("GRU", *swapped, want=want, **settings("GRU", direction="bidirectional", layout=1))


def test_one_compilation_serves_every_length_and_batch(check):
    model, _ = one_node("LSTM", operands("LSTM")[:4], symbolic=True, **settings("LSTM"))
    for axis in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        axis.dim_value = 2
    check.every_size(model, [{"x0": rand(t, n, 2)} for t, n in [(1, 1), (7, 2), (3, 20)]])


def test_no_steps_leave_the_state(check):
    given = operands("RNN", time=0)
    check.op("RNN", *given, want=[rand(0, 1, 3, HIDDEN), given[5]], **settings("RNN"))


def test_half_precision_is_rounded_once(check):
    x, w, r, *_ = operands("GRU")
    halves = [array.astype(np.float16) for array in (x, w.array, r.array)]
    want = oracle("GRU", [array.astype(np.float32) for array in halves])
    model, feed = one_node("GRU", halves, symbolic=False, **settings("GRU"))
    assert_same(check.compile(model).run(feed), [y.astype(np.float16) for y in want])


def test_errors(check):
    given = operands("RNN")
    check.refuses("W has shape", "RNN", *given, **settings("RNN", direction="bidirectional"))
    check.refuses('no activation "Sine"', "RNN", *given, **settings("RNN", activations=["Sine"]))
    check.refuses("rank 3", "RNN", rand(4, 2), *given[1:], **settings("RNN"))
    too_long = operands("RNN", lengths=[1, 5, 2])
    check.refuses("sequence_lens must be from 0 to 4", "RNN", *too_long, **settings("RNN"))
