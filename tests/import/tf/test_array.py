"""TensorFlow's array operators, with fixed and with unknown sizes."""

import numpy as np
import pytest

from .cases import tf

ops = tf.raw_ops


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def ints(values, dtype=np.int32):
    return np.array(values, dtype)


def band_cases():
    for k in (1, -2, (-1, 1), (1, 3), (-2, -1)):
        for align in ("RIGHT_LEFT", "LEFT_RIGHT"):

            def band(x, k=k, align=align):
                packed = tf.linalg.diag_part(x, k=k, padding_value=9, align=align)
                # Hides the shape from TensorFlow's inference, which fails on unknown sizes here.
                packed = tf.compat.v1.placeholder_with_default(packed, None)
                return (
                    packed,
                    tf.linalg.set_diag(-x, packed, k=k, align=align),
                    tf.linalg.diag(packed, k=k, padding_value=7, align=align),
                    tf.linalg.diag(packed, k=k, num_rows=tf.shape(x)[1], align=align),
                )

            yield f"band {k} {align}", (band, floats(2, 3, 5))


def bitcasts(x):
    pieces = tf.bitcast(x, tf.int8)
    halves = tf.bitcast(x, tf.uint16)
    return pieces, halves, tf.bitcast(pieces, tf.int32), tf.bitcast(x[:, :2], tf.int64)


def scatters(x, i, u):
    kinds = ("Update", "Add", "Sub", "Min", "Max")
    results = [getattr(ops, f"TensorScatter{k}")(tensor=x, indices=i, updates=u) for k in kinds]
    return *results, tf.scatter_nd(i, u, tf.shape(x))


def segments(x, i):
    kinds = ("Sum", "Prod", "Min", "Max", "Mean")
    return [getattr(ops, f"Segment{k}")(data=x, segment_ids=i) for k in kinds]


def unsorted_segments(x, i, n):
    kinds = ("Sum", "Prod", "Min", "Max")
    return [
        getattr(ops, f"UnsortedSegment{k}")(data=x, segment_ids=i, num_segments=n) for k in kinds
    ]


X = floats(2, 3, 4)
EMPTY = floats(0, 3)
TIES = ints([[3, 1, 3, 2, 1], [0, 0, 5, 4, 5]])

# A function, and its arguments.
CASES = {
    "shapes": (
        lambda x: (*tf.shape_n([x, x[0]], tf.int64), ops.Size(input=x), ops.Rank(input=x)),
        X,
    ),
    "reshape": (
        lambda x, s: (tf.reshape(x, s), tf.reshape(x, [tf.shape(x)[0], -1])),
        X,
        ints([-1, 6]),
    ),
    "reshape nothing": (
        lambda x: [tf.reshape(x, s) for s in ([3, 0, -1], [-1, 0], [-1, 3])],
        EMPTY,
    ),
    "unit axes": (
        lambda x: (tf.expand_dims(x, -1), tf.squeeze(x), tf.squeeze(x, [-1])),
        floats(1, 3, 1),
    ),
    "transpose": (lambda x, p: tf.transpose(x, tf.math.invert_permutation(p)), X, ints([1, 2, 0])),
    "stack": (lambda x: tf.stack(tf.unstack(x, 3, 1)[::-1], -1), X),
    "concat": (
        lambda x, y: (tf.concat([x, y, x], -2), ops.Concat(concat_dim=0, values=[y, x])),
        floats(2, 3),
        EMPTY,
    ),
    "offsets": (lambda x: ops.ConcatOffset(concat_dim=1, shape=[tf.shape(x)] * 3), X),
    "split": (lambda x, s: (*tf.split(x, 2, -1), *tf.split(x, s, 2, num=3)), X, ints([1, -1, 0])),
    "slice": (lambda x, i: tf.slice(x, i, [1, -1, 2]), X, ints([1, 1, 2])),
    "repeat": (
        lambda x, r: (tf.tile(x, r), tf.broadcast_to(x, [4, 2, 3, 5])),
        floats(2, 3, 1),
        ints([2, 0, 3]),
    ),
    "broadcast args": (tf.broadcast_dynamic_shape, ints([2, 1, 0]), ints([3, 1])),
    "fill": (
        lambda x, v: (tf.fill(tf.shape(x), v), ops.ZerosLike(x=x), ops.OnesLike(x=x > 0)),
        X,
        ints(7),
    ),
    "integer range": (tf.range, ints(9), ints(-3), ints(-4)),
    "real range": (tf.range, np.float32(0), np.float32(0.3), np.float32(0.1)),
    "linspace": (
        lambda a, n: [ops.LinSpace(start=a, stop=2.0, num=k) for k in (n, 1)],
        floats(),
        ints(7),
    ),
    "pad": (
        lambda x, p: (tf.pad(x, p), tf.pad(x, p, constant_values=2)),
        X,
        ints([[0, 1], [2, 0], [1, 1]]),
    ),
    "reflect": (lambda x, p: tf.pad(x, p, "REFLECT"), X, ints([[0, 1], [2, 0], [3, 3]])),
    "symmetric": (lambda x, p: tf.pad(x, p, "SYMMETRIC"), X, ints([[0, 2], [3, 0], [4, 1]])),
    "reverse": (
        lambda x: (tf.reverse(x, [0, -1]), ops.Reverse(tensor=x, dims=[False, True, True])),
        X,
    ),
    "reverse sequence": (lambda x, n: tf.reverse_sequence(x, n, 2, 1), X, ints([0, 4, 2])),
    "roll": (lambda x, s: tf.roll(x, s, [2, -2, 2]), X, ints([-5, 3, 11])),
    "roll nothing": (lambda x: tf.roll(x, 2, 0), EMPTY),
    "one hot": (lambda i, n: tf.one_hot(i, n, 5.0, -1.0, axis=1), ints([[0, -1], [3, 2]]), ints(3)),
    "bitcast": (bitcasts, floats(3, 4)),
    "blocks": (
        lambda x: (tf.nn.depth_to_space(x, 2), tf.nn.space_to_depth(x, 2)),
        floats(2, 2, 4, 8),
    ),
    "gather": (lambda x, i: [tf.gather(x, i, axis=a) for a in (1, -1)], X, ints([[2, 0], [1, 1]])),
    "gather batches": (
        lambda x, i: [ops.GatherV2(params=x, indices=i, axis=2, batch_dims=d) for d in (1, 2, -1)],
        X,
        ints([[3, 0, 1], [1, 1, 2]], np.int64),
    ),
    "gather nd": (lambda x, i: ops.GatherNd(params=x, indices=i), X, ints([[[1, 2]], [[0, 1]]])),
    "scatter": (scatters, X, ints([[1, 2], [0, 0], [1, 0]]), floats(3, 4)),
    "scatter twice": (lambda i, u: tf.scatter_nd(i, u, [3]), ints([[1], [1]]), floats(2)),
    "segments": (segments, floats(4, 2), ints([1, 1, 3, 4])),
    "no segments": (segments, EMPTY, ints([])),
    "unsorted segments": (unsorted_segments, X, ints([[3, -1, 0], [0, 3, 1]]), ints(5)),
    "bincount": (
        lambda v, w: [ops.Bincount(arr=v, size=5, weights=k) for k in (w, [])],
        TIES,
        floats(2, 5),
    ),
    "dense bincount": (
        lambda v: [
            ops.DenseBincount(input=v, size=4, weights=[], binary_output=b) for b in (False, True)
        ],
        TIES,
    ),
    "partition": (lambda x, p: tf.dynamic_partition(x, p, 4), X, ints([[3, 0, 0], [1, 3, 0]])),
    "stitch": (
        lambda i, x: tf.dynamic_stitch([i, 1], [x, x[0, 0]]),
        ints([[4, 0, 1], [2, 5, 3]]),
        X,
    ),
    "where": (lambda x: (tf.where(x > 0), tf.where(x > 9)), X),
    "unique": (lambda x: (*tf.unique_with_counts(x[0]), *ops.UniqueV2(x=x % 2, axis=[1])), TIES),
    "list diff": (lambda x, y: tuple(ops.ListDiff(x=x, y=y)), TIES[0], ints([1, 7])),
    "top k": (lambda x, k: tuple(tf.math.top_k(x, k)), TIES, ints(3)),
    "unsorted top k": (
        lambda x: [tf.math.top_k(x, k, sorted=False).indices for k in (1, 2, 7, 39, 40)],
        np.random.default_rng(0).integers(0, 30, (20, 40)).astype(np.float32),
    ),
    "nth": (
        lambda x, n: [ops.NthElement(input=x, n=n, reverse=r) for r in (False, True)],
        X,
        ints(1),
    ),
    "in top k": (
        lambda x, t: tf.math.in_top_k(t, x, 2),
        np.float32([[1, np.nan, 0], [1, 1, 1], [1, 2, 3], [1, 2, 3], [1, 2, 3]]),
        ints([0, 2, 0, 1, 5]),
    ),
    "search": (
        lambda s, v: [tf.searchsorted(s, v, side) for side in ("left", "right")],
        np.sort(TIES),
        ints([range(-1, 7)] * 2),
    ),
    "bucketize": (lambda x: ops.Bucketize(input=x, boundaries=[0.0, 1.0, 1.0, 3.5]), TIES),
    "diag": (lambda x: (ops.Diag(diagonal=x), ops.DiagPart(input=ops.Diag(diagonal=x) + 1)), TIES),
    "main diagonal": (
        lambda x: (
            ops.MatrixDiag(diagonal=x),
            ops.MatrixSetDiag(input=x, diagonal=-ops.MatrixDiagPart(input=x)),
        ),
        X,
    ),
    "band part": (
        lambda x, n: (tf.linalg.band_part(x, n, -1), tf.linalg.band_part(x, 0, n)),
        X,
        ints(1),
    ),
    **dict(band_cases()),
}

ERRORS = {
    "index -1 is out of range": (lambda x: ops.GatherV2(params=x, indices=[-1], axis=0), X),
    "is out of range": (tf.gather, X, ints([-1])),
    "does not divide into 2 equal parts": (lambda x: tf.split(x, 2, 1), X),
    "num is 2, but axis 1 has size 3": (lambda x: tf.unstack(x, 2, 1), X),
    "only 1 elements to mirror": (lambda x, p: tf.pad(x, p, "REFLECT"), floats(2), ints([[2, 0]])),
    "must not be negative": (tf.math.segment_sum, floats(2), ints([-1, 0])),
    "less than 2": (lambda x, p: tf.dynamic_partition(x, p, 2), floats(2), ints([0, 2])),
    "from 0 to 1024": (lambda x, p: tf.dynamic_partition(x, p, 1025)[0], floats(1), ints([0])),
    "has no diagonal 4": (lambda x: tf.linalg.diag_part(x, k=4), X),
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_tensorflow(check, name):
    check(*CASES[name])


@pytest.mark.parametrize("message", ERRORS)
def test_bad_input(check, message):
    check.refuses(message, *ERRORS[message])


def test_one_compilation_serves_every_size(check):
    def rearrange(x, shift):
        padded = tf.pad(tf.roll(x, shift, 0), [[1, 1], [0, 1]], "SYMMETRIC")
        return tf.linalg.diag_part(padded), tf.reshape(padded, [-1]), tf.range(tf.shape(x)[1])

    runs = [(floats(2, 5), ints(1)), (floats(6, 2), ints(-8)), (floats(3, 3), ints(0))]
    check.every_size(rearrange, [[None, None], []], runs)
