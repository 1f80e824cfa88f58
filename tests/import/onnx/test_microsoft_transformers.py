"""The transformer operators of com.microsoft, against ONNX Runtime."""

import numpy as np
import pytest

import graphkiln

from .cases import Const, assert_same, one_node, parse, rand, run_onnxruntime

MS = {"domain": "com.microsoft"}


def int32(*values):
    return np.array(values, np.int32)


def seen(*shape):
    """A mask that leaves each query its first key."""
    mask = rand(*shape, dtype=bool).astype(np.int32)
    mask[..., 0] = 1
    return mask


def test_activations(check):
    x, bias = rand(2, 3, 8) * 3, rand(8)
    check.op("Gelu", x, **MS)
    check.op("BiasGelu", x, bias, **MS)
    check.op("FastGelu", x, bias, **MS)
    check.op("QuickGelu", x, alpha=1.3, **MS)
    check.op("BiasAdd", x, bias, x, want=x + bias + x, **MS)
    left, right = np.split(x + bias, 2, -1)
    (gate,) = run_onnxruntime(*one_node("Gelu", [right], symbolic=False))
    check.op("BiasSplitGelu", x, bias, want=left * gate, **MS)


@pytest.mark.parametrize("op", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
def test_skip_norms(check, op):
    vectors = [rand(8, seed=i) for i in range(2 if "Simplified" in op else 3)]
    check.op(op, rand(2, 3, 8), rand(3, 8), *vectors, outputs=4, **MS)


def test_simplified_layer_normalization(check):
    check.op("SimplifiedLayerNormalization", rand(2, 3, 8), rand(8), outputs=2, opset=14)


def test_embed_layer_normalization(check):
    ids, segments = int32([1, 4, 2], [0, 3, 3]), int32([0, 0, 1], [0, 1, 1])
    weights = rand(5, 8), rand(6, 8), rand(2, 8), rand(8), rand(8, seed=1)
    op = "EmbedLayerNormalization"
    check.op(op, ids, segments, *weights, int32([1, 1, 0], [1, 1, 1]), outputs=3, **MS)
    check.op(op, ids, segments, *weights, None, int32([5, 2, 0]), outputs=2, **MS)


def test_fused_matmul(check):
    check.op("FusedMatMul", rand(2, 4, 3), rand(5, 4), transA=1, transB=1, alpha=0.3, **MS)
    flags = {"transBatchA": 1, "transBatchB": 1, "transB": 1}
    check.op("FusedMatMul", rand(3, 2, 6, 4), rand(5, 2, 6, 4), **flags, **MS)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [("Relu", []), ("LeakyRelu", [0.2]), ("HardSigmoid", [0.3, 0.4]), ("Selu", [1.5, None, 1.1])],
)
def test_fused_gemm(check, activation, parameters):
    names = ["activation_alpha", "activation_beta", "activation_gamma"]
    given = dict(zip(names, parameters, strict=False))
    operands = rand(3, 4), rand(5, 4), rand(5)
    check.op("FusedGemm", *operands, transB=1, alpha=0.5, activation=activation, **given, **MS)


@pytest.mark.parametrize(
    "mask", [None, int32(3, 2), int32(3, 3, 1, 0), seen(2, 3), seen(2, 3, 3)], ids=repr
)
def test_attention_masks(check, mask):
    operands = rand(2, 3, 6), Const(rand(6, 20) / 2), rand(20), mask, None, rand(1, 2, 3, 3)
    check.op("Attention", *operands, num_heads=2, qkv_hidden_sizes=[8, 8, 4], **MS)


def test_attention_with_a_past(check):
    operands = rand(2, 3, 8), rand(8, 24) / 2, rand(24), seen(2, 7), rand(2, 2, 2, 4, 4)
    check.op("Attention", *operands, num_heads=2, unidirectional=1, outputs=2, **MS)
    check.refuses("do_rotary", "Attention", *operands, num_heads=2, do_rotary=1, **MS)


def test_multi_head_attention(check):
    op, options = "MultiHeadAttention", {"num_heads": 2, **MS}
    q, k, v = (rand(2, 3, 8, seed=i) for i in range(3))
    past = rand(2, 2, 4, 4)
    check.op(op, q, rand(2, 5, 8), rand(2, 5, 4), rand(20), int32(5, 2), scale=0.3, **options)
    check.op(op, q, past, past + 1, rand(24), **options)
    rest = rand(24), seen(2, 7), rand(2, 1, 3, 7), past, past + 1
    check.op(op, q, k, v, *rest, unidirectional=1, outputs=3, **options)

    want = run_onnxruntime(*one_node(op, [q, k, v], symbolic=False, **options))
    packed = np.stack([x.reshape(2, 3, 2, 4) for x in (q, k, v)], 3)
    check.op(op, packed, want=want, **options)
    check.op(op, q, packed[:, :, :, 1:], want=want, **options)


def test_rotary_embedding(check):
    tables, ids = (rand(9, 2), rand(9, 2, seed=1)), np.array([[0, 4, 8], [2, 1, 1]])
    check.op("RotaryEmbedding", rand(2, 3, 8), np.array([5]), *tables, **MS)
    check.op("RotaryEmbedding", rand(2, 2, 3, 4), ids, *tables, interleaved=1, **MS)
    partial = {"num_heads": 2, "rotary_embedding_dim": 4}
    check.op("RotaryEmbedding", rand(2, 3, 12), ids, *tables, **partial, **MS)


def group_query_feed(tokens, ends, room):
    batch = len(ends)
    return {
        "q": rand(batch, tokens, 64),
        "k": rand(batch, tokens, 32),
        "v": rand(batch, tokens, 32, seed=1),
        "pk": rand(batch, 2, room, 16),
        "pv": rand(batch, 2, room, 16, seed=1),
        "last": int32(*ends) - 1,
        "total": np.array(max(ends), np.int32),
        "cos": rand(12, 8),
        "sin": rand(12, 8, seed=1),
        "sink": rand(4),
    }


def group_query_model(attributes, inputs="q, k, v, pk, pv, last, total, cos, sin"):
    return parse(f"""(float[b, n, 64] q, float[b, n, 32] k, float[b, n, 32] v,
        float[b, 2, p, 16] pk, float[b, 2, p, 16] pv, int32[b] last, int32 total,
        float[12, 8] cos, float[12, 8] sin, float[4] sink) => (y, keys, values) {{
        packed = Concat <axis = 2> (q, k, v)
        y, keys, values = com.microsoft.GroupQueryAttention
            <num_heads = 4, kv_num_heads = 2, {attributes}> ({inputs})
    }}""")


@pytest.mark.parametrize(
    "form",
    [
        ["do_rotary = 1"],
        ["do_rotary = 1, rotary_interleaved = 1, local_window_size = 2, softcap = 2.0"],
        ["smooth_softmax = 1", 'packed, "", "", pk, pv, last, total'],
        ["scale = 0.1", 'q, k, v, pk, pv, last, total, "", "", "", "", sink'],
    ],
)
def test_group_query_attention_serves_every_step(check, form):
    steps = [(4, [4, 4], 6), (1, [5, 3], 4), (3, [8], 5), (1, [4, 6], 10)]
    check.every_size(group_query_model(*form), [group_query_feed(*step) for step in steps])


def test_group_query_attention_with_a_padded_prompt(check):
    model, feed = group_query_model("do_rotary = 1"), group_query_feed(4, [4, 2], 0)
    got, want = check.compile(model).run(feed)["y"], run_onnxruntime(model, feed)[0]
    assert_same({"long": got[0], "short": got[1, :2]}, [want[0], want[1, :2]])


@pytest.mark.parametrize("step", [(3, [3], 0), (3, [5], 2)])
def test_group_query_attention_at_given_positions(check, step):
    *operands, _ = group_query_feed(*step).values()
    ids, bias = np.array([[4, 1, 7]]), rand(1, 4, 3, step[1][0])
    options = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "outputs": 3}
    check.op("GroupQueryAttention", *operands, ids, bias, **options, **MS)


def test_group_query_attention_needs_its_past(check):
    compiled = check.compile(group_query_model("do_rotary = 0"))
    with pytest.raises(graphkiln.Error, match="does not fit 1 new tokens, a past of 2"):
        compiled.run(group_query_feed(1, [5], 2))
