"""MoE and QMoE, against ONNX Runtime, and against numpy for what its CPU lacks."""

import numpy as np
import pytest

from .cases import Const, one_node, rand

MS = {"domain": "com.microsoft"}
EXPERTS, HIDDEN, INNER = 4, 32, 64
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1, "activation_alpha": 1.7}
SWIGLU |= {"activation_beta": 1.0, "swiglu_limit": 0.8}


def layer(rows, depth, seed=0):
    return Const(rand(EXPERTS, rows, depth, seed=seed) / 8), Const(rand(EXPERTS, rows, seed=seed))


def tokens(*shape):
    return rand(*shape, HIDDEN), rand(int(np.prod(shape)), EXPERTS)


@pytest.mark.parametrize(
    ("activation", "k", "normalize"),
    [("relu", 1, 0), ("gelu", 2, 1), ("silu", 3, 0), ("identity", 4, 1)],
)
def test_activations_and_routing(check, activation, k, normalize):
    operands = *tokens(2, 3), *layer(INNER, HIDDEN), *layer(HIDDEN, INNER)
    attributes = {"activation_type": activation, "normalize_routing_weights": normalize}
    check.op("MoE", *operands, k=k, **attributes, **MS)


def test_one_compilation_serves_any_routing(check):
    weights = *layer(2 * INNER, HIDDEN), *layer(HIDDEN, INNER)
    model, _ = one_node("MoE", [*tokens(1), *weights], symbolic=True, k=2, **SWIGLU, **MS)
    feeds = [dict(zip(("x0", "x1"), tokens(n), strict=True)) for n in (7, 2, 50)]
    ties = {"x0": rand(5, HIDDEN), "x1": np.zeros((5, EXPERTS), np.float32)}
    check.every_size(model, [*feeds, ties])


def test_an_unused_expert_does_not_touch_the_result(check):
    x, logits = tokens(3)
    logits[:, 1] = -9
    first = layer(INNER, HIDDEN)
    first[0].array[1] = np.nan
    check.op("MoE", x, logits, *first, *layer(HIDDEN, INNER), activation_type="silu", **MS)


def test_weights_that_are_inputs_and_have_the_older_shapes(check):
    first, last = rand(EXPERTS, HIDDEN, INNER) / 8, rand(EXPERTS, INNER, HIDDEN) / 8
    check.op("MoE", *tokens(1), first, None, last, k=2, **MS)


def test_gated_units_that_are_not_interleaved(check):
    x, logits = tokens(5)
    gate, linear, last = (rand(EXPERTS, HIDDEN, HIDDEN, seed=i) / 8 for i in range(3))
    best = logits.argmax(1)
    g, up = (np.einsum("tnk,tk->tn", w[best], x) for w in (gate, linear))
    want = np.einsum("tnk,tk->tn", last[best], g / (1 + np.exp(-g)) * up)
    common = {"want": want, "normalize_routing_weights": 1, **MS}
    for activation in ("silu", "swiglu"):
        weights = Const(gate), None, Const(last), None, Const(linear)
        check.op("MoE", x, logits, *weights, activation_type=activation, **common)
    weights = Const(np.concatenate([gate, linear], 1)), None, Const(last)
    check.op("MoE", x, logits, *weights, activation_type="swiglu", swiglu_fusion=2, **common)


def quantized(bits, block, has_zero_points, inner=INNER):
    """The operands of QMoE that follow the router's logits."""
    random = np.random.default_rng(bits)
    operands, zero_points = [], []
    for rows, depth in ((2 * inner, HIDDEN), (HIDDEN, inner)):
        scales = (EXPERTS, rows, -(-depth // block)) if block else (EXPERTS, rows)
        packed = *scales[:-1], -(-scales[-1] * bits // 8)
        operands += [
            random.integers(0, 256, (EXPERTS, rows, depth * bits // 8), np.uint8),
            random.uniform(0.1, 0.3, scales).astype(np.float32) / 2**bits,
            rand(EXPERTS, rows),
        ]
        zero_points.append(Const(random.integers(0, 256, packed, np.uint8)))
    return [*map(Const, operands), *[None] * 3, *(zero_points if has_zero_points else [None] * 2)]


@pytest.mark.parametrize(
    ("bits", "block", "has_zero_points"),
    [(4, 0, False), (4, 0, True), (4, 16, False), (4, 32, True), (8, 0, True), (2, 16, False)],
)
def test_quantized(check, bits, block, has_zero_points):
    attributes = {"expert_weight_bits": bits, "normalize_routing_weights": 1, **SWIGLU, **MS}
    weights = quantized(bits, block, has_zero_points)
    check.op("QMoE", *tokens(5), *weights, k=2, block_size=block or None, **attributes)


@pytest.mark.parametrize(("inner", "block"), [(96, 64), (48, 32)])
def test_a_short_last_block(check, inner, block):
    weights = quantized(4, block, True, inner)
    check.op("QMoE", *tokens(5), *weights, k=2, block_size=block, **SWIGLU, **MS)


@pytest.mark.parametrize("normalize", [None, 0])
def test_quantized_experts_always_normalize(check, normalize):
    operands = *tokens(5), *quantized(4, 0, False)
    check.op("QMoE", *operands, k=2, normalize_routing_weights=normalize, **SWIGLU, **MS)


@pytest.mark.parametrize("normalize", [0, 1])
def test_router_weights(check, normalize):
    operands = *tokens(5), *quantized(4, 0, False), None, abs(rand(5, EXPERTS, seed=1))
    check.op("QMoE", *operands, k=2, normalize_routing_weights=normalize, **SWIGLU, **MS)


def test_quantized_without_a_gate(check):
    weights = quantized(8, 0, False)
    weights[:3] = [Const(x.array[:, :INNER]) for x in weights[:3]]
    attributes = {"expert_weight_bits": 8, "normalize_routing_weights": 1, **MS}
    check.op("QMoE", *tokens(5), *weights, activation_type="silu", **attributes)


def test_half_precision(check):
    operands = *tokens(5), rand(EXPERTS, INNER, HIDDEN) / 8, rand(EXPERTS, HIDDEN, INNER) / 8
    x, logits, first, last = (x.astype(np.float16) for x in operands)
    check.op("MoE", x, logits, Const(first), None, Const(last), k=2, **MS)


def test_weights_stay_quantized(profile):
    operands = [*tokens(5), *quantized(4, 16, True)]
    model, _ = one_node("QMoE", operands, symbolic=False, block_size=16, **SWIGLU, **MS)
    assert "4-bit matmul" in profile(model)


def test_refusals(check):
    operands = *tokens(2), *layer(INNER, HIDDEN), *layer(HIDDEN, INNER)
    check.refuses("k is 5", "MoE", *operands, k=5, **MS)
    check.refuses("use_sparse_mixer", "MoE", *operands, use_sparse_mixer=1, **MS)
    check.refuses("either fc3", "MoE", *operands, activation_type="swiglu", **MS)
    operands = *tokens(2), *quantized(4, 0, False)
    check.refuses("prepacked", "QMoE", *operands, weights_prepacked=1, **SWIGLU, **MS)
    check.refuses("prepacked", "QMoE", *operands, **SWIGLU | {"swiglu_fusion": 2}, **MS)
    check.refuses("quant_type", "QMoE", *operands, quant_type="fp4", **SWIGLU, **MS)
    check.refuses("3 bits", "QMoE", *operands, expert_weight_bits=3, **SWIGLU, **MS)
    operands = *tokens(2), *quantized(4, 16, False)
    for block in (None, 32):
        check.refuses('"x3"', "QMoE", *operands, block_size=block, **SWIGLU, **MS)
