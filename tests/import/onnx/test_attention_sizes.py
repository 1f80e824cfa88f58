"""Attention at sizes that cross the seams of its kernels, against the formula in f64."""

import itertools

import numpy as np
import pytest

from .cases import Checker, parse, rand

QUERIES = (1, 2, 8, 16, 17, 49, 97, 200)
KEYS = (1, 63, 65, 97, 300, 2100)
# One of each, with both few and many queries.
SOME_LENGTHS = ((1, 1), (1, 300), (2, 2100), (8, 63), (17, 65), (49, 97), (97, 300), (200, 97))
LOWEST = np.finfo(np.float32).min


def formula(q, k, v, *, seen=True, bias=0.0, softcap=0, sinks=-np.inf):
    """A query that sees no key gives zeros."""
    k, v = (np.repeat(x.astype(np.float64), q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])
    if softcap:
        scores = softcap * np.tanh(scores / softcap)
    scores = np.where(seen, scores + bias, -np.inf)
    top = np.maximum(scores.max(3, keepdims=True, initial=-1e300), sinks)
    powers = np.exp(scores - top)
    return powers / np.maximum(powers.sum(3, keepdims=True) + np.exp(sinks - top), 1) @ v


class Kernels:
    """A model on one thread and on two, which must give the same bits."""

    def __init__(self, text, max_isa):
        model, cpu = parse(text, opset=28), Checker("cpu")
        self.models = [cpu.compile(model, threads=n, max_isa=max_isa) for n in (1, 2)]

    def check(self, feed, want, tolerance=1e-5):
        one, two = (model.run(feed)["y"] for model in self.models)
        shapes = str({name: x.shape for name, x in feed.items()})
        np.testing.assert_allclose(one, want, rtol=tolerance, atol=tolerance, err_msg=shapes)
        np.testing.assert_array_equal(two, one, err_msg=shapes)


def operands(m, n, depth=24, width=7, batch=2, heads=4, key_heads=2):
    return {
        "q": rand(batch, heads, m, depth) * 2,
        "k": rand(batch, key_heads, n, depth, seed=1),
        "v": rand(batch, key_heads, n, width, seed=2),
    }


def attention(attributes="", extra="", inputs="", depth=24, width=7):
    return f"""(float[b, 4, m, {depth}] q, float[b, 2, n, {depth}] k, float[b, 2, n, {width}] v
        {extra}) => (y) {{ y = Attention {attributes} (q, k, v {inputs}) }}"""


def distances(m, n, first=0):
    """How far each key lies before each query."""
    return np.arange(m)[:, None] + np.reshape(first, (-1, 1, 1, 1)) - np.arange(n)


def test_every_pair_of_lengths(max_isa):
    kernels = Kernels(attention(), max_isa)
    for m, n in itertools.product(QUERIES, KEYS):
        feed = operands(m, n, batch=1 if m * n > 1000 else 3)
        kernels.check(feed, formula(**feed))
    assert kernels.models[0].compile_count == 1


@pytest.mark.parametrize(("depth", "width"), [(1, 80), (7, 256), (64, 64), (80, 1), (256, 600)])
def test_widths(max_isa, depth, width):
    kernels = Kernels(attention("<is_causal = 1>", depth=depth, width=width), max_isa)
    for m, n in [(1, 65), (2, 300), (17, 63), (49, 97)]:
        feed = operands(m, n, depth, width, batch=1)
        kernels.check(feed, formula(**feed, seen=distances(m, n) >= 0))


@pytest.mark.parametrize(("m", "n"), [(1, 2100), (2, 1), (16, 63), (97, 97)])
@pytest.mark.parametrize(("heads", "key_heads"), [(9, 3), (14, 1)])
def test_fixed_lengths(max_isa, m, n, heads, key_heads):
    feed = operands(m, n, 80, 24, 1, heads, key_heads)
    inputs = ", ".join(f"float{list(x.shape)} {name}" for name, x in feed.items())
    Kernels(f"({inputs}) => (y) {{ y = Attention(q, k, v) }}", max_isa).check(feed, formula(**feed))


@pytest.mark.parametrize(("left", "right", "softcap"), [(0, 0, 0), (70, 0, 1.5), (3, 40, 0)])
def test_windows_over_padded_keys(max_isa, left, right, softcap):
    attributes = f"<left_window_size = {left}, right_window_size = {right}, softcap = {softcap:f}>"
    kernels = Kernels(attention(attributes, ", int64[b] lengths", ', "", "", "", lengths'), max_isa)
    for m, n in SOME_LENGTHS:
        feed, lengths = operands(m, n, batch=3), np.array([n, n // 3, 0])
        back = distances(m, n, lengths - m)
        seen = (back <= left) & (back >= -right) & (np.arange(n) < lengths[:, None, None, None])
        kernels.check(feed | {"lengths": lengths}, formula(**feed, seen=seen, softcap=softcap))


MASK_AXES = ["".join(axes) for axes in itertools.product("b1", "41", "m1", "n")] + ["mn", "n"]


def check_masks(max_isa, dtype, axes):
    kernels = Kernels(attention("", f", {dtype}[{', '.join(axes)}] mask", ", mask"), max_isa)
    for m, n in SOME_LENGTHS:
        shape = [{"b": 2, "4": 4, "1": 1, "m": m, "n": n}[axis] for axis in axes]
        feed, seen, bias = operands(m, n), rand(*shape, dtype=bool), rand(*shape, seed=1) * 3
        rows = seen.reshape(-1, n)
        rows[::3, : n * 2 // 3] = rows[1::5] = rows[2::4, n // 3 :] = False
        if dtype == "bool":
            kernels.check(feed | {"mask": seen}, formula(**feed, seen=seen))
        else:
            mask = np.where(seen, bias, -np.inf)
            kernels.check(feed | {"mask": mask}, formula(**feed, bias=mask))


@pytest.mark.parametrize("dtype", ["bool", "float"])
@pytest.mark.parametrize("axes", ["b4mn", "b11n"])
def test_masks_that_hide_whole_rows_and_tiles(max_isa, dtype, axes):
    check_masks(max_isa, dtype, axes)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bool", "float"])
@pytest.mark.parametrize("axes", MASK_AXES)
def test_masks_of_every_shape(max_isa, dtype, axes):
    check_masks(max_isa, dtype, axes)


@pytest.mark.parametrize("is_computed", [False, True])
def test_left_padding_with_the_lowest_number(max_isa, is_computed):
    """A score rounds away beside it, so a query in the padding gets the mean of all values."""
    text = attention("", ", float[b, 1, m, n] mask", ", mask")
    if is_computed:
        text = attention("", ", bool[b, 1, m, n] mask", ", bias").replace(
            "{", f"<float zero = {{0}}, float low = {{{LOWEST}}}> {{ bias = Where(mask, zero, low)"
        )
    kernels = Kernels(text, max_isa)
    for m, n in SOME_LENGTHS:
        is_token = np.arange(n) >= np.array([0, n - m // 2])[:, None, None, None]
        feed, seen = operands(m, n), is_token & (distances(m, n, n - m) >= 0)
        bias = np.where(seen, 0, LOWEST)
        kernels.check(feed | {"mask": seen if is_computed else bias}, formula(**feed, bias=bias))


@pytest.mark.parametrize("order", [1, -1], ids=["rising", "falling"])
def test_scores_that_span_more_than_exp_can(max_isa, order):
    kernels = Kernels(attention(), max_isa)
    for m, n in SOME_LENGTHS:
        feed = operands(m, n)
        feed["q"][..., 0], feed["k"][..., 0] = 8, np.linspace(-150, 150, n)[::order]
        kernels.check(feed, formula(**feed), tolerance=3e-4)


def test_a_nan_stays_in_its_row(max_isa):
    kernels = Kernels(attention("<is_causal = 1>"), max_isa)
    for m, n in SOME_LENGTHS:
        feed = operands(m, n)
        feed["q"][1, 2, m // 2, 5] = feed["k"][0, 1, min(m, n) - 1, 3] = np.nan
        kernels.check(feed, formula(**feed, seen=distances(m, n) >= 0))


def by_token(x):
    return x.swapaxes(1, 2).reshape(x.shape[0], x.shape[2], x.shape[1] * x.shape[3])


@pytest.mark.parametrize(("window", "has_new_keys"), [(-1, True), (40, True), (-1, False)])
def test_group_query_attention_with_sinks(max_isa, window, has_new_keys):
    """A layer that shares the cache of another has no keys of its own."""
    kernels = Kernels(
        f"""(float[b, m, 96] q, float[b, t, 48] k, float[b, t, 48] v, float[b, 2, p, 24] pk,
             float[b, 2, p, 24] pv, int32[b] last, int32 total, float[4] sinks) => (y) {{
        y, keys, values = com.microsoft.GroupQueryAttention <num_heads = 4, kv_num_heads = 2,
            local_window_size = {window}> (q, k, v, pk, pv, last, total, "", "", "", "", sinks)
    }}""",
        max_isa,
    )
    sinks = np.float32([-200, 0, 3, 200])
    for m, past in SOME_LENGTHS:
        n = past + m
        q, k, v = operands(m, n, width=24).values()
        back, cut = distances(m, n, past), past if has_new_keys else n
        seen = (back >= 0) & ((window < 0) | (back < window))
        feed = {
            "q": by_token(q),
            "k": by_token(k[:, :, cut:]),
            "v": by_token(v[:, :, cut:]),
            "pk": k[:, :, :cut],
            "pv": v[:, :, :cut],
            "last": np.int32([n - 1] * 2),
            "total": np.int32(n),
            "sinks": sinks,
        }
        kernels.check(feed, by_token(formula(q, k, v, seen=seen, sinks=sinks[:, None, None])))
