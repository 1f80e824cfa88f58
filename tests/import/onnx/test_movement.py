import numpy as np
import pytest

from .cases import Const, floats, ints, one_node, rand, scalar

X = rand(3, 4, 5)
HUGE = 2**63 - 1


def test_transpose(check):
    check.op("Transpose", X)
    check.op("Transpose", X, perm=[1, 2, 0])
    check.refuses("repeat", "Transpose", X, perm=[0, 0, 1])
    check.refuses("rank 3", "Transpose", X, perm=[1, 0])


@pytest.mark.parametrize("shape", [(2, 3, 4), (1, 1), (4,), (1, 3, 0)])
def test_expand(check, shape):
    check.op("Expand", rand(3, 1), ints(*shape), want=rand(3, 1) * np.ones(shape, np.float32))
    check.op("Expand", rand(3, 1), np.int64(shape), want=rand(3, 1) * np.ones(shape, np.float32))


def test_tile(check):
    check.op("Tile", X, ints(2, 1, 3))
    check.op("Tile", X, np.int64([1, 0, 2]))
    check.op("Tile", X, scalar(2), scalar(1), opset=1, want=np.tile(X, (1, 2, 1)))
    check.refuses("2 repeats for rank 3", "Tile", X, ints(2, 1))


def test_concat(check):
    check.op("Concat", X, rand(3, 0, 5), rand(3, 2, 5), axis=-2)
    check.op("Concat", X, X, opset=1, want=np.concatenate([X, X], 1))
    check.refuses('"axis" is missing', "Concat", X, X)


def test_split(check):
    check.op("Split", X, axis=1, outputs=2, opset=13)
    check.op("Split", X, axis=-1, outputs=3, num_outputs=3)
    check.op("Split", X, axis=2, outputs=3, split=[1, 0, 4], opset=11)
    check.op("Split", X, np.int64([2, 1]), outputs=2)
    check.op("Split", X, floats(2, 1), outputs=2, opset=1, want=[X[:2], X[2:]])


def test_split_errors(check):
    x = rand(10)
    message = r'sizes \[3, 3\] add up to 6, but axis 0 of "x0" has 10'
    check.refuses(message, "Split", x, split=[3, 3], outputs=2, opset=11)
    check.refuses(message, "Split", x, np.int64([3, 3]), outputs=2)
    check.refuses("negative", "Split", x, np.int64([11, -1]), outputs=2)
    check.refuses("2 sizes, but the node has 3 outputs", "Split", x, ints(5, 5), outputs=3)
    check.refuses("3 equal parts", "Split", x, outputs=3, opset=13)
    check.refuses("too few", "Split", rand(5), outputs=4, num_outputs=4)
    check.refuses("num_outputs is 5", "Split", x, outputs=2, num_outputs=5)
    check.refuses("both", "Split", x, ints(5, 5), outputs=2, num_outputs=2)


def test_split_serves_every_size(check):
    model, _ = one_node("Split", [rand(9)], symbolic=True, outputs=3, num_outputs=3)
    check.every_size(model, [{"x0": rand(n)} for n in (9, 10, 11, 3)])
    model, _ = one_node("Split", [rand(9), np.int64([4, 5])], symbolic=True, outputs=2)
    sizes = [(4, 5), (0, 3), (7, 1)]
    check.every_size(model, [{"x0": rand(sum(s)), "x1": np.int64(s)} for s in sizes])


SLICES = [
    (1, 3, 1),
    (0, HUGE, 1),
    (-2, 2**31 - 1, 1),
    (-9, 9, 2),
    (3, 1, 1),
    (1, -1, 3),
    (7, 9, 1),
    (-1, -HUGE - 1, -1),
    (HUGE, 0, -2),
    (0, 5, -1),
    (3, -9, -HUGE),
    (0, -HUGE, -1),
]


@pytest.mark.parametrize(("start", "end", "step"), SLICES)
def test_slice(check, start, end, step):
    want = X[..., start:end:step]
    check.op("Slice", X, ints(start), ints(end), ints(-1), ints(step), want=want)
    check.op("Slice", X, np.int64([start]), np.int64([end]), ints(2), ints(step), want=want)


@pytest.mark.parametrize(("start", "end", "step"), SLICES)
def test_slice_serves_every_size(check, start, end, step):
    model, _ = one_node("Slice", [rand(5), ints(start), ints(end), None, ints(step)], symbolic=True)
    check.every_size(model, [{"x0": rand(n)} for n in (5, 1, 2, 12)])


def test_slice_forms(check):
    check.op("Slice", X, starts=[1, -3], ends=[2, 1000], opset=9)
    check.op("Slice", X, starts=[1], ends=[2], axes=[2], opset=9)
    check.op("Slice", rand(0, 2), ints(-1), ints(-HUGE), ints(0), ints(-1), want=rand(0, 2))
    check.refuses("must not be 0", "Slice", X, ints(0), ints(1), ints(0), ints(0))
    check.refuses("must agree", "Slice", X, ints(0, 0), ints(1))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad(check, mode):
    check.op("Pad", X, ints(0, 1, 2, 0, 3, 1), mode=mode)
    check.op("Pad", X, np.int64([2, 0, 1, 1]), scalar(7), ints(-1, 0), mode=mode)
    check.op(
        "Pad",
        X,
        ints(0, 0, 11, 0, 0, 9),
        mode=mode,
        want=np.pad(X, [(0, 0), (0, 0), (11, 9)], mode),
    )
    cropped = np.pad(X[:, 1:, :-2], [(0, 0), (0, 2), (1, 0)], mode)
    check.op("Pad", X, ints(0, -1, 1, 0, 2, -2), mode=mode, want=cropped)
    check.op("Pad", X, np.int64([0, -1, 1, 0, 2, -2]), mode=mode, want=cropped)


def test_pad_forms(check):
    x = rand(3)
    check.op("Pad", x, pads=[1, 2], value=1.5, opset=7)
    check.op("Pad", x, paddings=[1, 2], opset=1, want=np.pad(x, (1, 2)))
    check.op("Pad", x, np.int64([-4, 2]), scalar(7), want=np.float32([7]))
    check.refuses("cannot remove 4", "Pad", x, ints(-2, -2))
    check.refuses("empty", "Pad", rand(0), ints(1, 1), mode="edge")
    check.refuses("must be one of constant, reflect", "Pad", x, ints(1, 1), mode="mirror")


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("indices", [-1, 2, [2, 0], [[0, -3], [1, 1], [2, 0]], []])
def test_gather(check, axis, indices):
    check.op("Gather", X, Const(np.array(indices, np.int64)), axis=axis)
    check.op("Gather", X, np.array(indices, np.int32), axis=axis)


def test_gather_checks_its_indices(check):
    check.refuses("out of range", "Gather", X, scalar(3, np.int64))
    check.refuses("out of range", "Gather", X, np.int64([0, -4]))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_gather_elements(check, axis):
    check.op("GatherElements", X, rand(2, 1, 5, dtype=np.int64) % 6 - 3, axis=axis)
