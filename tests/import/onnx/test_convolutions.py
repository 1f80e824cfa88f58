import numpy as np
import pytest

from .cases import Const, one_node, rand, run_onnxruntime

X = rand(2, 4, 5, 6)
MICROSOFT = {"domain": "com.microsoft"}


def oracle(op, *operands, **attributes):
    return run_onnxruntime(*one_node(op, operands, symbolic=False, **attributes))[0]


@pytest.mark.parametrize(
    "window",
    [
        {"dilations": [2, 3], "pads": [1, 0, 0, 4]},
        {"strides": [2, 3], "pads": [1, 0, 2, 1], "output_padding": [1, 2]},
        {"strides": [4, 2], "dilations": [2, 3], "pads": [9, 1, 0, 0]},
        {"strides": [2, 2], "auto_pad": "SAME_UPPER"},
        {"strides": [2, 1], "auto_pad": "SAME_LOWER"},
        {"strides": [2, 3], "output_shape": [10, 18]},
    ],
)
def test_conv_transpose(check, window):
    check.op("ConvTranspose", X, Const(rand(4, 3, 3, 2)), Const(rand(6)), group=2, **window)


def test_conv_transpose_forms(check):
    check.op("ConvTranspose", rand(1, 2, 9), rand(2, 3, 8), rand(3), strides=[4], pads=[2, 2])
    check.op("ConvTranspose", rand(1, 2, 2, 3, 2), Const(rand(2, 1, 2, 3, 2)), strides=[2, 2, 1])
    check.op("ConvTranspose", X[:0], Const(rand(4, 1, 2, 2)), want=np.zeros((0, 1, 6, 7), "f"))


@pytest.mark.parametrize(
    ("size", "stride", "dilation", "pads"),
    [(3, 2, 1, [1, 0]), (1, 3, 1, [0, 0]), (5, 3, 1, [4, 4]), (3, 2, 2, [0, 3]), (4, 2, 3, [7, 1])],
)
def test_conv_transpose_spreads_what_is_not_finite_only_through_its_taps(
    check, size, stride, dilation, pads
):
    x, weights = rand(1, 2, 6, 5), Const(rand(2, 3, size, 3))
    x[0, 0, 1, 1], x[0, 1, 4, 3] = np.nan, np.inf
    window = {"strides": [stride, 2], "dilations": [dilation, 1], "pads": [pads[0], 0, pads[1], 1]}
    check.op("ConvTranspose", x, weights, **window)


def test_conv_transpose_at_every_size(check):
    weights = Const(rand(4, 1, 4, 4))
    window = {"group": 4, "strides": [2, 2], "pads": [1, 1, 1, 1]}
    model, _ = one_node("ConvTranspose", [X, weights], symbolic=True, **window)
    check.every_size(model, [{"x0": x} for x in (X, rand(1, 4, 1, 1), rand(3, 4, 9, 2))])


def test_conv_transpose_errors(check):
    weights = Const(rand(4, 3, 3, 3))
    check.refuses("has 2 channels, but the weights take 4", "ConvTranspose", X[:, :2], weights)
    check.refuses("4 channels cannot form 3 groups", "ConvTranspose", X, weights, group=3)
    check.refuses("axis 2 .* size -1", "ConvTranspose", X, weights, pads=[4, 0, 4, 0])


def test_deform_conv(check):
    """Whole offsets move the input, and halves average two such moves."""
    weights, bias = Const(rand(6, 2, 2, 3)), Const(rand(6))
    window = {"group": 2, "strides": [1, 2], "dilations": [2, 1]}
    offsets = np.zeros((2, 2, 6, 2, 3, 2), np.float32)
    offsets[:, 1, :, 0] = 0.5
    moved = X.copy()
    moved[:, 2:] = (X + np.pad(X[:, :, 1:], [(0, 0), (0, 0), (0, 1), (0, 0)]))[:, 2:] / 2
    want = oracle("Conv", moved * 3, weights, bias, **window)
    operands = X, weights, offsets.reshape(2, 24, 3, 2), bias, np.full((2, 12, 3, 2), 3, "f")
    check.op("DeformConv", *operands, offset_group=2, want=want, **window)
    check.refuses(r'"x2" has shape .* \[2, 12, 3, 2\]', "DeformConv", *operands, **window)


@pytest.mark.parametrize("length", [0, 1, 7])
def test_causal_conv(check, length):
    x, weights, past = rand(2, 3, length), rand(3, 1, 3), rand(2, 3, 4)
    joined = np.concatenate([past, x], axis=2)
    y = sum(weights[:, :, tap] * joined[..., 2 * tap :][..., :length] for tap in range(3))
    want = [y, joined[..., length:]]
    operands = x, Const(weights), None, past
    check.op("CausalConvWithState", *operands, dilation=2, opset=27, outputs=2, want=want)


def test_nhwc_conv(check):
    weights, window = rand(3, 4, 2, 3), {"auto_pad": "SAME_UPPER", "strides": [2, 1]}
    x, last, want = (
        np.moveaxis(a, 1, -1) for a in (X, weights, oracle("Conv", X, weights, **window))
    )
    check.op("NhwcConv", x, Const(last), want=want, **window, **MICROSOFT)


def test_fused_conv(check):
    operands = X, Const(rand(3, 4, 2, 3)), Const(rand(3))
    check.op("FusedConv", *operands, rand(2, 3, 4, 4), activation="Relu", **MICROSOFT)
    for name in ("Clip", "HardSigmoid"):
        check.op("FusedConv", *operands, activation=name, activation_params=[0.2, 0.6], **MICROSOFT)
    check.refuses('activation "Cos"', "FusedConv", *operands, activation="Cos", **MICROSOFT)
