"""Attention as exporters spell it, and spellings that differ from it in one way."""

import math

import numpy as np
from onnx import TensorProto

from tests.random_graphs import pointwise
from tests.random_graphs.draft import require
from tests.random_graphs.products import MOST_PRODUCTS, largest

LOWEST = float(np.finfo(np.float32).min)
# Each is no attention, or has a part that looks like a mask, a range or grouped heads and is not.
MISSES = (
    "other axis", "stage read twice", "vector scale", "late scale", "late cap", "positive fill",
    "refill", "slope", "by head", "small bias", "tiled heads", "large mask", "other guard",
    "either mask",
)  # fmt: skip


def length(g, x, axis):
    """As a vector of one element."""
    axis %= g.rank(x)
    return g.op("Shape", x, start=axis, end=axis + 1)


def reshaped(g, x, *sizes):
    return g.op("Reshape", x, g.op("Concat", *sizes, axis=0), allowzero=1)


def scaled(g, x, factor):
    if g.chance(0.3):
        return g.op("Div", x, 1 / factor)
    return g.op("Mul", *g.shuffled([x, factor]))


class Spelling:
    """One attention whose queries are `x`. A `miss` that does not fit them is unfit."""

    def __init__(self, g, x, miss):
        require(2 <= g.rank(x) <= 5 and g.fixed(x, -1) > 0)
        self.g, self.queries, self.miss, self.has_missed = g, x, miss, False
        *self.batch, self.rows, self.depth = g.shape(x)
        self.columns = g.pick(self.rows, g.any_size(), g.any_size())
        require(largest(g, x) * np.max(self.columns) < MOST_PRODUCTS)
        self.is_joined = g.rank(x) == 4 and g.chance(0.3)
        self.edits, self.has_guard = g.pick(0, 0, 1, 1, 1, 1, 2, 2, 3), g.chance(0.25)

    def misses(self, name):
        """Only the first time that it is asked."""
        is_now = self.miss == name and not self.has_missed
        self.has_missed |= is_now
        return is_now

    def keys_and_values(self):
        g, batch = self.g, list(self.batch)
        repeats = 1
        if len(batch) == 2 and isinstance(batch[1], int) and batch[1] > 0:
            repeats = g.pick(*(n for n in range(1, 9) if batch[1] % n == 0))
            batch[1] //= repeats
        if repeats == 1 and not self.is_joined and g.chance(0.2):
            batch = [g.pick(1, size) for size in batch][g.pick(0, 0, 1) :]
        widths = self.depth, g.pick(self.depth, max(g.size(), 1))
        # A kernel need not read a key whose weight is 0, so its NaN or infinity may not spread.
        make = g.normal if self.edits or self.has_guard else g.data
        parts = [g.input([*batch, self.columns, width], make) for width in widths]
        return [self.repeated(x, repeats) for x in parts] if repeats > 1 else parts

    def repeated(self, x, repeats):
        g, axis = self.g, 2
        if g.fixed(x, 1) > 1 and self.miss == "tiled heads" and g.chance(0.7):
            self.has_missed, axis = True, 1
            if g.chance(0.3):
                return g.op("Tile", x, [1, repeats, 1, 1])
        wide = g.op("Expand", g.op("Unsqueeze", x, [axis]), [repeats, *[1] * (4 - axis)])
        return reshaped(g, wide, length(g, x, 0), [self.batch[1]], g.op("Shape", x, start=2))

    def joined(self, x):
        g = self.g
        if not self.is_joined:
            return x
        count = g.op("Mul", length(g, x, 0), length(g, x, 1))
        return reshaped(g, x, count, g.op("Shape", x, start=2))

    def parted(self, x):
        g = self.g
        if not self.is_joined:
            return x
        return reshaped(g, x, g.op("Shape", self.queries, end=2), g.op("Shape", x, start=1))

    def scores(self):
        g, q, k = self.g, self.queries, self.keys
        scale = g.pick(1, 1, 1, -1, 4) / math.sqrt(self.depth)
        place = g.pick("queries", "keys", "both", "scores", "scores", "nowhere")
        factor = math.sqrt(abs(scale)) if place == "both" else scale
        q = self.joined(scaled(g, q, factor) if place in ("queries", "both") else q)
        k = self.joined(k)
        k = g.op("Transpose", k, perm=[*range(g.rank(k) - 2), g.rank(k) - 1, g.rank(k) - 2])
        x = g.op("MatMul", q, scaled(g, k, factor) if place in ("keys", "both") else k)
        if self.misses("vector scale"):
            x = g.op("Mul", x, g.input(g.pick([self.columns], [self.rows, 1]), g.normal))
        x = scaled(g, x, factor) if place == "scores" else x
        return self.capped(x) if g.chance(0.2) else x

    def capped(self, x):
        cap = self.g.pick(1.5, 30.0)
        return scaled(self.g, self.g.op("Tanh", scaled(self.g, x, 1 / cap)), cap)

    def mask_shape(self):
        g = self.g
        shape = [g.pick(1, size) for size in (*self.batch, self.rows)]
        shape.append(self.columns if g.chance(0.9) else 1)
        if self.misses("large mask"):
            return [2 if size == 1 else size for size in (1, *self.batch)] + shape[-2:]
        return shape[g.pick(0, g.between(0, len(shape) - 1)) :]

    def positions(self, x):
        g, first = self.g, np.int64(self.g.pick(0, 0, 0, 3))
        end = g.op("Add", g.op("Squeeze", length(g, x, -2)), first)
        return g.op("Range", first, end, np.int64(1))

    def comparison(self):
        """Causality, a window, or a length for each batch entry."""
        g = self.g
        key, query = self.positions(self.keys), g.op("Unsqueeze", self.positions(self.queries), [1])
        if g.chance(0.5):
            past = g.op("Sub", length(g, self.keys, -2), length(g, self.queries, -2))
            query = g.op("Add", query, past)
        if self.misses("slope"):
            key = g.op(*g.pick(("Add", key, key), ("Sub", key, key), ("Mul", key, np.int64(2))))
        if self.batch and ((is_by_head := self.misses("by head")) or g.chance(0.2)):
            shape = self.batch[-1:] if is_by_head else [self.batch[0], *[1] * len(self.batch[1:])]
            offsets = g.input([*shape, 1, 1], lambda *sizes: g.rng.integers(-2, 9, sizes))
            query = g.pick(offsets, g.op("Add", query, offsets))
        shift = np.int64(g.pick(0, 0, 1, 3, 20, -1))
        match g.between(0, 3):
            case 0:
                return g.op(g.pick("Less", "LessOrEqual"), key, g.op("Add", query, shift))
            case 1:
                return g.op(g.pick("Greater", "GreaterOrEqual"), query, key)
            case 2:
                return g.op(g.pick("Less", "LessOrEqual"), g.op("Sub", query, key), shift)
        return g.op(
            "Not", g.op(g.pick("Greater", "GreaterOrEqual"), g.op("Sub", key, shift), query)
        )

    def triangle(self, element, upper):
        g = self.g
        sizes = g.op("Concat", length(g, self.queries, -2), length(g, self.keys, -2), axis=0)
        diagonal = np.int64(g.pick(0, 0, 2) + upper)
        return g.op("Trilu", g.op("Expand", element, sizes), diagonal, upper=upper)

    def condition(self, depth=0):
        """It is true where a key is seen."""
        g = self.g
        if self.misses("either mask"):
            return g.op("Or", self.condition(depth + 1), self.condition(depth + 1))
        match g.between(0 if depth < 2 else 2, 7):
            case 0:
                return g.op("And", self.condition(depth + 1), self.condition(depth + 1))
            case 1:
                hidden = [g.op("Not", self.condition(depth + 1)) for _ in range(2)]
                return g.op("Not", g.op("Or", *hidden))
            case 2:
                return self.triangle(np.array(True), upper=0)
            case 3:
                return g.input(self.mask_shape(), lambda *sizes: g.normal(*sizes) > -1)
            case 4:
                ones = g.input(self.mask_shape(), lambda *sizes: np.int64(g.normal(*sizes) > -1))
                return g.op("Cast", ones, to=TensorProto.BOOL)
        return self.comparison()

    def viewed(self, mask):
        """Exporters give a mask all its axes, and cut it to the keys."""
        g = self.g
        if g.rank(mask) < g.rank(self.queries) and g.chance(0.3):
            mask = g.op("Unsqueeze", mask, list(range(g.rank(self.queries) - g.rank(mask))))
        if g.chance(0.2):
            sizes = g.op("Concat", g.op("Shape", self.queries, end=-1), [1], axis=0)
            mask = g.op("Expand", mask, sizes)
        if g.chance(0.2):
            mask = g.op("Slice", mask, [0], length(g, self.keys, -2), [-1])
        return mask

    def filled(self, x, fill):
        g, seen = self.g, self.viewed(self.condition())
        if g.chance(0.5):
            return g.op("Where", seen, x, fill)
        return g.op("Where", g.op("Not", seen), fill, x)

    def bias(self, fill):
        g = self.g
        if self.misses("small bias"):
            return self.filled(*g.pick((0.0, -2.0), (0.5, -1.0), (1.0, fill), (fill, fill)))
        match g.between(0, 4):
            case 0:
                return g.input(self.mask_shape(), g.normal)
            case 1:
                return self.triangle(fill, upper=1)
            case 2:
                seen = g.op("Cast", self.condition(), to=TensorProto.FLOAT)
                return g.op("Mul", g.op("Sub", 1.0, seen), max(fill, LOWEST))
        return self.filled(0.0, fill)

    def edited(self, x):
        """A fill of -1e4 would round a wholly hidden row too coarsely for it to be judged."""
        g, fill = self.g, self.g.pick(-math.inf, -math.inf, LOWEST, LOWEST, LOWEST, -200.0)
        if self.misses("positive fill"):
            return self.filled(x, g.pick(0.0, 2.0, math.inf))
        if self.misses("refill"):
            return self.filled(self.filled(x, -math.inf), g.pick(-1.0, -200.0, LOWEST))
        if g.chance(0.4):
            return self.filled(x, fill)
        return g.op("Add", *g.shuffled([x, self.viewed(self.bias(fill))]))

    def weights(self, x):
        g = self.g
        x = g.op(
            "Softmax", x, axis=g.between(0, g.rank(x) - 2) if self.misses("other axis") else -1
        )
        if self.misses("other guard"):
            return g.op("Where", g.op("IsNaN", x), 0.25, x)
        return g.op("Where", g.op("IsNaN", x), 0.0, x) if self.has_guard else x

    def build(self):
        g = self.g
        self.keys, values = self.keys_and_values()
        stages = [self.scores()]
        if self.edits:
            x = self.parted(stages[0])
            for _ in range(self.edits):
                stages.append(x := self.edited(x))
            if self.misses("late scale"):
                x = scaled(g, x, g.pick(0.5, 2.0**-12))
            if self.misses("late cap"):
                x = self.capped(x)
            require(not self.is_joined or g.rank(x) == 4)
            weights = (
                self.weights(self.joined(x)) if g.chance(0.5) else self.joined(self.weights(x))
            )
        else:
            weights = self.weights(stages[0])
        y = self.parted(g.op("MatMul", weights, self.joined(values)))
        if self.misses("stage read twice"):
            other = g.op("Tanh", g.pick(*stages, weights))
            y = g.op("Add", y, g.op("ReduceMax", other, keepdims=0))
        require(self.miss is None or self.has_missed)
        return y


def attention(g, x, miss=None):
    if g.chance(0.5):  # Few other motifs give something with several heads.
        heads = g.pick(1, 2, 4, 6)
        shape = [g.pick(1, 2, g.any_size()), heads, g.any_size(), max(g.size(), 1)]
        x = g.input(shape)
    y = Spelling(g, x, miss).build()
    return g.pick(pointwise.binary, pointwise.affine)(g, y) if g.chance(0.2) else y


def near_attention(g, x):
    return attention(g, x, g.pick(*MISSES))


MOTIFS = (attention, attention, near_attention, near_attention, near_attention)
