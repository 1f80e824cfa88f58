import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import TensorProto

from .cases import one_node, parse, rand, scalar

X = rand(3, 111)


def run(check, op, *operands, **attributes):
    model, feed = one_node(op, operands, symbolic=True, **attributes)
    return check.compile(model).run(feed)["y0"]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_seed_gives_the_numbers_of_numpy(check, dtype):
    normal = np.random.RandomState(5).normal(1, 2, X.shape).astype(dtype)
    check.op("RandomNormalLike", X.astype(dtype), mean=1.0, scale=2.0, seed=5.0, want=normal)
    uniform = np.random.RandomState(5).uniform(-1, 2, X.shape).astype(dtype)
    check.op("RandomUniformLike", X.astype(dtype), low=-1.0, high=2.0, seed=5.0, want=uniform)


def test_without_a_seed_nothing_repeats(check):
    model = parse("""() => (float[64] gap) {
        a = RandomUniform <shape = [64]> ()
        b = RandomUniform <shape = [64]> ()
        gap = Sub(a, b)
    }""")
    first, second = (check.compile(model).run({})["gap"] for _ in range(2))
    assert first.any()
    assert (first != second).any()


DRAW = "RandomUniform <shape = [4], seed = 5.0> ()"
ONE_DRAW = parse(f"() => (float[4] y) {{ y = {DRAW} }}")


def draws(compiled, count):
    return np.stack([compiled.run({})["y"] for _ in range(count)])


def test_a_seed_starts_a_stream_that_a_new_model_repeats(check):
    compiled = check.compile(ONE_DRAW)
    stream = draws(compiled, 500)
    assert len(np.unique(stream, axis=0)) == 500
    assert (stream.mean(), stream.var()) == pytest.approx((1 / 2, 1 / 12), rel=0.05)
    np.testing.assert_array_equal(draws(check.compile(ONE_DRAW), 500), stream)
    np.testing.assert_array_equal(draws(pickle.loads(pickle.dumps(compiled)), 500), stream)


@pytest.mark.parametrize("is_unrolled", [False, True])
def test_iterations_runs_and_specialisations_continue_one_stream(check, is_unrolled):
    stacking = f"""y = Loop(n, "") <body = g (int64 i, bool c) => (bool d, float[4] x) {{
        d = Identity(c)
        x = {DRAW}
    }}>"""
    appending = f"""none = SequenceEmpty()
        all, last = Loop(n, "", none, n) <body = g (int64 i, bool c, seq(float[4]) s, int64[] v)
                                     => (bool d, seq(float[4]) t, int64[] higher) {{
            d = Identity(c)
            x = {DRAW}
            t = SequenceInsert(s, x)
            axes = Constant <value = int64[1] {{0}}> ()
            higher = Unsqueeze(v, axes)
        }}>
        y = ConcatFromSequence <axis = 0, new_axis = 1> (all)"""
    body = appending if is_unrolled else stacking
    compiled = check.compile(parse(f"(int64 n) => (float[?, 4] y) {{ {body} }}"))
    got = np.concatenate([compiled.run({"n": np.int64(n)})["y"] for n in (3, 2, 3)])
    np.testing.assert_array_equal(got, draws(check.compile(ONE_DRAW), 8))
    assert compiled.compile_count == (2 if is_unrolled else 1)


def test_each_node_has_its_own_stream(check):
    compiled = check.compile(
        parse(f"""(bool c) => (float[4] y, float[4] z) {{
            y = If(c) <then_branch = t () => (float[4] x) {{ x = {DRAW} }},
                       else_branch = e () => (float[4] x) {{ x = {DRAW} }}>
            z = {DRAW}
        }}""")
    )
    stream = draws(check.compile(ONE_DRAW), 3)
    runs = [compiled.run({"c": np.bool_(c)}) for c in (True, False, True)]
    np.testing.assert_array_equal([run["y"] for run in runs], stream[[0, 0, 1]])
    np.testing.assert_array_equal([run["z"] for run in runs], stream)


def test_threads_share_a_stream_without_repeats(check):
    compiled = check.compile(ONE_DRAW)
    with ThreadPoolExecutor(4) as pool:
        got = np.concatenate(list(pool.map(draws, [compiled] * 4, [100] * 4)))
    assert sorted(got.tolist()) == sorted(draws(check.compile(ONE_DRAW), 400).tolist())


@pytest.mark.parametrize(
    "node",
    [
        "Bernoulli <seed = 1.0> (p)",
        "Multinomial <seed = 1.0, sample_size = 64> (p)",
        "RandomNormalLike <seed = 1.0> (p)",
        "Dropout <seed = 1> (p, half, yes)",
    ],
)
def test_every_seeded_operator_advances(check, node):
    text = f"(float[1, 64] p) => (y) <float half = {{0.5}}, bool yes = {{1}}> {{ y = {node} }}"
    compiled = check.compile(parse(text))
    first, second = (compiled.run({"p": np.full((1, 64), 0.5, np.float32)})["y"] for _ in range(2))
    assert (first != second).any()


def test_bernoulli(check):
    p = np.tile(np.float32([0, 0.2, 0.9, 1]), (10000, 1))
    drawn = run(check, "Bernoulli", p, seed=1.0, dtype=TensorProto.BOOL)
    assert drawn.dtype == bool
    np.testing.assert_allclose(drawn.mean(0), p[0], rtol=0.05)


def test_multinomial(check):
    logits = np.float32([[1000, -np.inf, 1000 + np.log(3)], [-np.inf, 0, -np.inf]])
    drawn = run(check, "Multinomial", logits, sample_size=10000, seed=1.0)
    assert drawn.dtype == np.int32
    shares = [np.bincount(row, minlength=3) / 10000 for row in drawn]
    np.testing.assert_allclose(shares, [[0.25, 0, 0.75], [0, 1, 0]], rtol=0.05)


@pytest.mark.parametrize("samples", [16, 17, 300])
def test_multinomial_inverts_the_distribution(check, samples):
    logits = rand(3, 111) * 3
    logits[2, 5] = np.nan
    ends = np.exp(logits.astype(np.float64)).cumsum(1)
    points = np.random.RandomState(4).uniform(size=(3, samples)) * ends[:, -1:]
    want = (ends[:, None] <= points[..., None]).sum(2, dtype=np.int32)
    check.op("Multinomial", logits, sample_size=samples, seed=4.0, want=want)


def test_dropout_in_training(check):
    kept = np.random.RandomState(3).uniform(size=X.shape) >= 0.75
    training = scalar(True, bool)
    check.op("Dropout", X, scalar(0.75), training, seed=3, outputs=2, want=[X * kept * 4, kept])
    check.refuses("less than 1", "Dropout", X, np.array(1, np.float32), training)
