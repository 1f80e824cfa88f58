"""Programs built from MIGraphX's operators, against numpy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import graphkiln.migraphx as migraphx
from graphkiln import Error
from graphkiln.migraphx import op, shape

CPU = migraphx.get_target("cpu")
RANDOM = np.random.default_rng(0)
X, Y = RANDOM.uniform(-2, 2, (2, 3, 4)).astype(np.float32)
P = np.abs(X) / 2
IMAGE = RANDOM.normal(size=(1, 2, 5, 5)).astype(np.float32)
FILTERS = RANDOM.normal(size=(3, 2, 2, 2)).astype(np.float32)
PLACES = np.int32([[1, 1]] * 3)
Range = shape.dynamic_dimension


def start(*arrays):
    program = migraphx.program()
    main = program.get_main_module()
    shapes = [migraphx.argument(array).get_shape() for array in arrays]
    return program, main, [main.add_parameter(f"x{i}", s) for i, s in enumerate(shapes)]


def run(program, *arrays, target=CPU):
    program.compile(target)
    return [np.array(y) for y in program.run({f"x{i}": x for i, x in enumerate(arrays)})]


def windows(pads, fill, size=2, step=2):
    padded = np.pad(IMAGE, [(0, 0), (0, 0), pads, pads], constant_values=fill)
    return sliding_window_view(padded, (size, size), (2, 3))[:, :, ::step, ::step]


def with_column(values):
    return np.column_stack([X[:, 0], values, X[:, 2:]])


@pytest.mark.parametrize("target", ["cpu", "ref"])
def test_split_where_and_hardmax(target):
    x = RANDOM.normal(size=(3, 8)).astype(np.float32)
    program, main, [data] = start(x)

    def add(name, *args, **attributes):
        return main.add_instruction(op(name, **attributes), args)

    def filled(value, like):
        literal = main.add_literal(migraphx.create_argument(shape(lens=[1], strides=[0]), [value]))
        return add("multibroadcast", literal, out_lens=like.shape().lens())

    left, right = (add("slice", data, axes=[1], starts=[i], ends=[i + 4]) for i in (0, 4))
    is_less = add("convert", add("less", left, right), target_type=shape.type_t.bool_type)
    least = add("where", is_less, left, right)
    best = add("argmax", least, axis=-1)
    hardmax = add("scatter_none", filled(0, least), best, filled(1, best), axis=-1)
    main.add_return([left, right, least, hardmax])

    assert best.shape() == shape("int64_type", [3, 1]) and best.op().name() == "argmax"
    want = np.minimum(*np.split(x, 2, 1))
    np.testing.assert_array_equal(
        run(program, x, target=migraphx.get_target(target)),
        [*np.split(x, 2, 1), want, np.eye(4)[want.argmax(1)]],
    )


MAX, LP = op.pooling_mode.max, op.pooling_mode.lpnorm
HALVING = {"lengths": [2, 2], "stride": [2, 2]}
CASES = [
    *[(op(name), [P], getattr(np, name)(P)) for name in ("exp", "log2", "sqrt", "tanh", "isnan")],
    (op("rsqrt"), [P], P**-0.5),
    (op("nearbyint"), [X], X.round()),
    (op("leaky_relu"), [X], np.maximum(X, X / 100)),
    (op("elu", alpha=2), [X], np.where(X > 0, X, 2 * np.expm1(X))),
    (op("prelu"), [X, Y], np.where(X > 0, X, X * Y)),
    (op("greater"), [X, Y], np.float32(X > Y)),
    (op("logical_xor"), [X.round(), Y.round()], np.float32((X.round() != 0) ^ (Y.round() != 0))),
    (op("not"), [PLACES], PLACES * 0),
    (op("sqdiff"), [X, Y], (X - Y) ** 2),
    (op("mod"), [X, Y], X % Y),
    (op("mod"), [np.int32([-7, 7, 6]), np.int32([3, -3, -3])], np.int32([2, -2, 0])),
    (op("fmod"), [X, Y], np.fmod(X, Y)),
    (op("clip"), [X, -P / 2, P], np.clip(X, -P / 2, P)),
    (op("where"), [X.round(), X, Y], np.where(X.round(), X, Y)),
    (op("add"), [np.float32(1), np.float32([2])], np.float32([3])),
    (op("convert"), [np.float32([1, -1e9, np.nan])], np.float16([1, -65504, np.nan])),
    (op("convert", target_type=5), [np.float32([-1.5, 300, -300])], np.int8([-1, 127, -128])),
    (op("dot"), [X, Y.T], X @ Y.T),
    (
        op("convolution", padding=[1, 1], stride=[2, 2]),
        [IMAGE, FILTERS],
        np.einsum("nchwij,ocij->nohw", windows((1, 1), 0), FILTERS),
    ),
    (
        op("convolution", padding_mode=2),
        [IMAGE, FILTERS],
        np.einsum("nchwij,ocij->nohw", windows((0, 1), 0, step=1), FILTERS),
    ),
    (op("pooling", mode=MAX, ceil_mode=True, **HALVING), [IMAGE], windows((0, 1), -9).max((4, 5))),
    (
        op("pooling", padding=[1, 1], **HALVING),
        [IMAGE],
        np.nanmean(windows((1, 1), np.nan), (4, 5)),
    ),
    (
        op("pooling", padding=[1, 1, 0, 0], count_include_pad=True, **HALVING),
        [IMAGE],
        windows((1, 0), 0).mean((4, 5)),
    ),
    (op("pooling", mode=LP, lp_order=1, **HALVING), [IMAGE], abs(windows((0, 0), 0)).sum((4, 5))),
    (op("pooling", dyn_global=True), [IMAGE], IMAGE.mean((2, 3), keepdims=True)),
    *[
        (op(f"reduce_{name}", axes=[-1]), [X], getattr(X, name)(-1, keepdims=True))
        for name in ("sum", "mean", "max", "min", "prod")
    ],
    (op("reduce_any", axes=[0]), [X > 1], (X > 1).any(0, keepdims=True)),
    (op("reduce_all"), [X.round()], np.float32(X.round().all(keepdims=True))),
    (op("prefix_scan_sum", axis=1), [X], X.cumsum(1)),
    (op("softmax"), [IMAGE], np.exp(IMAGE) / np.exp(IMAGE).sum(1, keepdims=True)),
    (op("argmin"), [X], X.argmin(0, keepdims=True)),
    (op("argmax", axis=1, select_last_index=True), [PLACES], np.ones((3, 1), np.int64)),
    (op("reshape", dims=[0, -1, 2]), [X], X.reshape(3, 2, 2)),
    (op("flatten", axis=2), [IMAGE], IMAGE.reshape(2, 25)),
    (op("squeeze"), [IMAGE], IMAGE[0]),
    (op("unsqueeze", axes=[0, -1]), [X], X[None, ..., None]),
    (op("transpose", permutation=np.array([1, 0])), [X], X.T),
    (op("slice", axes=[1], starts=[-3], ends=[99]), [X], X[:, -3:]),
    (op("step", axes=[1], steps=[3]), [X], X[:, ::3]),
    (op("reverse", axes=[0]), [X], X[::-1]),
    (op("concat", axis=1), [X, Y, X], np.hstack([X, Y, X])),
    (op("pad", pads=[1, 0, 0, 2], value=7), [X], np.pad(X, [(1, 0), (0, 2)], constant_values=7)),
    (op("pad", pads=[1, 0, 0, 2], mode=1), [X], np.pad(X, [(1, 0), (0, 2)], "reflect")),
    (op("broadcast", axis=1, out_lens=[2, 4, 4]), [X[0]], np.tile(X[0][:, None], (2, 1, 4))),
    (op("broadcast"), [X[:, 0], Y], np.tile(X[:, :1], 4)),
    (op("multibroadcast"), [X[0], Y[:, :1]], np.tile(X[0], (3, 1))),
    (op("gather", axis=1), [X, -PLACES], X[:, -PLACES]),
    (op("gather"), [X, np.int32(2)], X[2]),
    (op("gathernd"), [X, PLACES], X[[1] * 3, 1]),
    (op("scatter_add", axis=1), [X, PLACES, Y[:, :2]], with_column(X[:, 1] + Y[:, :2].sum(1))),
    (op("scatternd_mul"), [X, np.int64([[0]]), Y[:1]], np.vstack([X[0] * Y[0], X[1:]])),
]


@pytest.mark.parametrize("operator, arrays, want", CASES, ids=[repr(case[0]) for case in CASES])
def test_operators(operator, arrays, want):
    program, main, args = start(*arrays)
    result = main.add_instruction(operator, args)  # With no return, it is the output.
    assert [result.shape()] == program.get_output_shapes()
    assert result.shape().lens() == list(want.shape)
    [got] = run(program, *arrays, target=migraphx.get_target("ref"))
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    "operator, arrays, cause",
    [
        (op("add"), [X, X[0]], r"\[3, 4\] and \[4\] must be equal"),
        (op("add"), [X, np.float64(X)], "float32, float64"),
        (op("add"), [X], "missing"),
        (op("dot"), [X, X], "dot of"),
        (op("reshape", dims=[5]), [X], "reshape"),
        (op("reshape", dims=[1.5, 12]), [X], "reshape"),
        (op("reshape"), [X], "dims"),
        (op("softmax", axis=2), [X], "axis"),
        (op("multibroadcast", out_lens=[3, 1]), [X], "must be equal"),
        (op("broadcast", axis=1, out_lens=[4, 3]), [X[0]], "must be equal"),
        (op("pooling", mode=3), [IMAGE], "mode must be"),
        (op("pooling", padding=[1, 1], ceil_mode=True, **HALVING), [IMAGE], "only padding"),
    ],
)
def test_a_mistake_is_reported_at_the_call_and_adds_nothing(operator, arrays, cause):
    program, main, args = start(*arrays)
    with pytest.raises(Error, match=cause):
        main.add_instruction(operator, args)
    np.testing.assert_array_equal(run(program, *arrays), arrays[:1])


def test_without_a_return_the_result_is_the_last_operator():
    program = migraphx.program()
    main = program.get_main_module()
    main.add_instruction(op("neg"), [main.add_literal(X)])
    main.add_literal(2 * X)
    np.testing.assert_array_equal(run(program)[0], -X)


def test_refusals():
    program, main, [x] = start(X)
    for call, cause in [
        (lambda: op("lstm"), '"lstm" is not supported'),
        (lambda: op("softmax", axes=[1]), '"axes" is not supported; it takes axis'),
        (lambda: main.add_parameter("x0", shape()), "taken"),
        (lambda: main.add_literal(np.array(["a"])), "no element type"),
        (lambda: main.add_instruction(op("relu"), start(X)[2]), "this module's"),
        (lambda: main.add_instruction(op("relu"), x), "a list"),
        (lambda: migraphx.program().compile(CPU), "at least one"),
        (lambda: main.add_return([x, x]) and main.add_literal(X), "has returned"),
        (lambda: migraphx.load_buffer(migraphx.save_buffer(program)).get_main_module(), "edited"),
    ]:
        with pytest.raises(Error, match=cause):
            call()


def test_dynamic_sizes_are_quantised_saved_and_loaded(tmp_path):
    weights, bias = RANDOM.normal(size=(64, 32)).astype(np.float32), np.ones(32, np.float32)
    x = RANDOM.normal(size=(8, 64)).astype(np.float32)
    program = migraphx.program()
    main = program.get_main_module()
    rows = main.add_parameter("x0", shape(dyn_dims=[Range(1, 8), Range(64, 64)]))
    assert program.get_parameter_names() == ["x0"]
    product = main.add_instruction(op("dot"), [rows, main.add_literal(weights)])
    spread = main.add_instruction(op("multibroadcast"), [main.add_literal(bias), product])
    y = main.add_instruction(op("add"), [product, spread])
    assert y.shape().dyn_dims() == [Range(1, 8), Range(32, 32)]

    migraphx.quantize_int8(program, CPU, [{"x0": x}])
    migraphx.save(program, tmp_path / "built.mxr")
    loaded = migraphx.load(tmp_path / "built.mxr")
    assert loaded.get_output_shapes() == [y.shape()]
    for count in 3, 8:
        want = x[:count] @ weights + bias
        [got] = run(loaded, x[:count])
        assert 1e-4 < np.linalg.norm(got - want) / np.linalg.norm(want) < 0.05
