import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from .cases import assert_same, parse, rand


def agrees_with_reference(check, model, feeds, compilations):
    """The last feed has an empty tensor, which takes a second compilation unless it is a past."""
    compiled = check.compile(model)
    for feed in feeds:
        assert_same(compiled.run(feed), ReferenceEvaluator(model).run(None, feed))
        assert compiled.compile_count == (compilations if feed is feeds[-1] else 1)


def test_a_decoder_layer_serves_every_size(check):
    model = parse(
        """(float[b, n, 16] x, float[b, n, 8] kv, float[b, 2, p, 4] past, bool[b, 1, n, t] mask,
            int64[b, n] ids, float[20, 2] cos, float[20, 2] sin, float[16] g) => (y, keys, values) {
        normal = RMSNormalization(x, g)
        q = RotaryEmbedding <num_heads = 4> (normal, cos, sin, ids)
        k = RotaryEmbedding <num_heads = 2, interleaved = 1> (kv, cos, sin, ids)
        a, keys, values = Attention <q_num_heads = 4, kv_num_heads = 2, is_causal = 1,
                                     left_window_size = 3> (q, k, kv, mask, past, past)
        y = SwiGLU(a, x)
    }""",
        opset=28,
    )
    tables = {"cos": rand(20, 2), "sin": rand(20, 2, seed=1), "g": rand(16)}
    feeds = [
        tables
        | {
            "x": rand(b, n, 16),
            "kv": rand(b, n, 8),
            "past": rand(b, 2, p, 4),
            "mask": rand(b, 1, n, p + n, dtype=bool),
            "ids": np.tile(np.arange(p, p + n), (b, 1)),
        }
        for b, n, p in [(2, 1, 5), (1, 3, 6), (2, 5, 0)]
    ]
    agrees_with_reference(check, model, feeds, compilations=1)


def test_attention_without_keys_gives_zeros(check):
    q, k = rand(1, 2, 3, 4), rand(1, 2, 0, 4)
    check.op("Attention", q, k, k, opset=23, want=np.zeros_like(q))


def test_bad_attention(check):
    q, k = rand(1, 3, 2, 4), rand(1, 2, 2, 4)
    check.refuses("3 query heads cannot share 2 key heads", "Attention", q, k, k, opset=23)
    check.refuses("the key has shape", "Attention", q, rand(1, 3, 2, 5), q, opset=23)
    x = rand(1, 2, 7)
    heads = {"q_num_heads": 2, "kv_num_heads": 2}
    check.refuses("7 channels cannot form 2 heads", "Attention", x, x, x, opset=23, **heads)
    check.refuses("takes a decay and a beta", "LinearAttention", x, x, x, opset=27, **heads)


@pytest.mark.parametrize(("query_heads", "value_heads"), [(4, 0), (2, 4)])
def test_linear_attention_serves_every_size(check, query_heads, value_heads):
    heads = value_heads or 2
    model = parse(
        f"""(float[b, t, {query_heads * 3}] q, float[b, t, 6] k, float[b, t, {heads * 5}] v,
             float[b, {heads}, 3, 5] past, float[b, t, {heads}] decay, float[b, t, 1] beta)
            => (y, state, states) {{
        y, state, states = LinearAttention <q_num_heads = {query_heads}, kv_num_heads = 2,
            v_num_heads = {value_heads}> (q, k, v, past, decay, beta)
    }}""",
        opset=29,
    )
    feeds = [
        {
            "q": rand(b, t, query_heads * 3),
            "k": rand(b, t, 6) / 2,
            "v": rand(b, t, heads * 5),
            "past": rand(b, heads, 3, 5),
            "decay": -np.abs(rand(b, t, heads)),
            "beta": rand(b, t, 1) / 2,
        }
        for b, t in [(2, 4), (1, 1), (3, 0)]
    ]
    agrees_with_reference(check, model, feeds, compilations=2)
