"""Builds a graph node by node. ONNX Runtime runs each at once, which gives its shape and values."""

import random

import numpy as np
from onnxruntime.capi import onnxruntime_pybind11_state as ort

from tests.random_graphs.case import Case, Node

MOST_ELEMENTS = 20_000
SIZES = (1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 13, 16, 17)
LONG_SIZES = (15, 24, 31, 32, 33, 48, 64, 65, 100, 129, 260)
SPECIALS = (np.nan, np.inf, -np.inf, 0.0, -0.0)
REFUSALS = (
    ort.Fail,
    ort.InvalidArgument,
    ort.InvalidGraph,
    ort.NotImplemented,
    ort.RuntimeException,
)


class UnfitError(Exception):
    """The motif does not fit the value that it was given."""


def require(condition):
    if not condition:
        raise UnfitError


class Draft:
    """Values are names. In a shape, a size that differs between runs is a tuple of them all."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.rng = np.random.default_rng(seed)
        self.runs = [{} for _ in range(self.pick(1, 1, 3))]
        self.nodes, self.constants = [], {}
        self.has_specials = self.chance(0.2)
        self.has_empties = self.chance(0.12)

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def between(self, low, high):
        return self.random.randint(low, high)

    def shuffled(self, items):
        return self.random.sample(items, len(items))

    def size(self):
        if self.has_empties and self.chance(0.15):
            return 0
        return self.pick(*(LONG_SIZES if self.chance(0.15) else SIZES))

    def any_size(self):
        """Fixed or symbolic."""
        return tuple(self.size() for _ in self.runs) if self.chance(0.4) else self.size()

    def normal(self, *shape):
        return np.asarray(self.rng.standard_normal(shape), np.float32)

    def codes(self, dtype, *shape):
        limits = np.iinfo(dtype)
        return np.asarray(self.rng.integers(limits.min, limits.max + 1, shape), dtype)

    def data(self, *shape):
        array = self.normal(*shape)
        if self.chance(0.1):  # ties
            array = np.asarray(np.round(array * 2) / 2)
        if self.has_specials and array.size:
            for _ in range(self.between(0, 3)):
                array.flat[self.between(0, array.size - 1)] = self.pick(*SPECIALS)
        return array

    def input(self, shape, make=None):
        name = f"x{len(self.runs[0])}"
        shapes = [
            [size[index] if isinstance(size, tuple) else size for size in shape]
            for index in range(len(self.runs))
        ]
        require(all(np.prod(sizes) <= MOST_ELEMENTS for sizes in shapes))
        for run, sizes in zip(self.runs, shapes, strict=True):
            run[name] = (make or self.data)(*sizes)
        return name

    def arrays(self, x):
        return [run[x] for run in self.runs]

    def shape(self, x):
        axes = zip(*(array.shape for array in self.arrays(x)), strict=True)
        return [sizes[0] if len(set(sizes)) == 1 else sizes for sizes in axes]

    def rank(self, x):
        return self.runs[0][x].ndim

    def axis(self, x):
        require(self.rank(x) > 0)
        return self.between(0, self.rank(x) - 1)

    def axes(self, x):
        require(self.rank(x) > 0)
        return sorted({self.axis(x) for _ in range(self.pick(1, 1, 2, 3))})

    def fixed(self, x, axis):
        require(self.rank(x) > 0 and isinstance(self.shape(x)[axis], int))
        return self.shape(x)[axis]

    def floats(self):
        return [name for name, array in self.runs[0].items() if array.dtype == np.float32]

    def name(self, operand):
        """Anything but a name is a constant: a list of int64, a float32, or an array."""
        if isinstance(operand, str):
            return operand
        dtype = {list: np.int64, float: np.float32}.get(type(operand))
        name = f"c{len(self.constants)}"
        self.constants[name] = np.asarray(operand, dtype)
        return name

    def op(self, op, *operands, **attributes):
        node = Node(op, tuple(map(self.name, operands)), f"v{len(self.runs[0])}", attributes)
        try:
            results = Case([node], [node.output], self.constants, self.runs).run_onnxruntime()
        except REFUSALS as error:
            raise UnfitError from error
        require(all(y.size <= MOST_ELEMENTS and y.ndim == results[0][0].ndim for (y,) in results))
        for run, (y,) in zip(self.runs, results, strict=True):
            run[node.output] = y
        self.nodes.append(node)
        return node.output
