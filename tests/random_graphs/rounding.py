"""How far rounding alone can move each element of a graph's results.

`ref` runs the graph node by node, and each element that a node rounds is shaken by its bound. An
element's tolerance is a multiple of how far it strays. So it is none for moves, integers and exact
arithmetic, tiny for most else, and wide only where a rounded value cancels or nearly ties.
"""

import functools

import numpy as np

from tests.random_graphs import bounds, reference

SLACK = 8
SAMPLES = 48


class Step:
    """A node with its operands and result on `ref`, and the bound of that result's error."""

    def __init__(self, node, operands, readers, allowance, rounded_operands):
        self.node, self.operands = node, operands
        self.run = reference.prepare(node, *operands)
        self.result = self.run(*operands)
        self.bound = bounds.bound(node, self.result, operands, readers, rounded_operands)
        self.bound = self.bound + allowance(node, self.result, *operands)
        self.rounds = np.any(self.bound)

    def evaluate(self, operands):
        is_unchanged = all(a is b for a, b in zip(operands, self.operands, strict=True))
        return self.result if is_unchanged else self.run(*operands)


class Spread:
    """How far the samples of one result lie from that of `ref`."""

    def __init__(self, wanted):
        self.wanted = wanted
        self.tolerance = np.zeros(wanted.shape)
        self.may_be_nan = np.isnan(wanted)
        self.may_be_number = ~self.may_be_nan

    def add(self, sample):
        is_nan = np.isnan(sample)
        self.may_be_nan |= is_nan
        self.may_be_number |= ~is_nan
        self.tolerance = np.fmax(self.tolerance, SLACK * distance(sample, self.wanted))

    def explains(self, error):
        """A NaN among the samples excuses a NaN, and widens no number's tolerance."""
        is_either = self.may_be_nan & self.may_be_number
        return np.where(np.isnan(error), is_either, error <= self.tolerance)

    def count_unjudged(self, error):
        """The elements that are off, and whose tolerance leaves not even their sign to check."""
        is_open = np.isnan(error) | (self.tolerance >= np.abs(self.wanted.astype(np.float64)))
        return int(((error != 0) & is_open).sum())


class Rounding:
    """For one run of a case, whose outputs on `ref` are `wanted`. It samples only as needed.

    `allowance` gives what to add to a node's bound, for an engine that is less accurate.
    """

    def __init__(self, case, feed, wanted, allowance=lambda *_: 0):
        self.case, self.wanted, self.allowance = case, wanted, allowance
        self.given = case.constants | feed
        self.rng = np.random.default_rng(0)
        self.spreads = [Spread(y) for y in wanted]
        self.samples = 0

    def compare(self, results):
        """A mask for each result, of what rounding does not explain; and how much is not judged."""
        with np.errstate(all="ignore"):
            pairs = [(s, distance(y, s.wanted)) for s, y in zip(self.spreads, results, strict=True)]
            while self.samples < SAMPLES and not all(s.explains(e).all() for s, e in pairs):
                self.sample()
            masks = [~spread.explains(error) for spread, error in pairs]
            return masks, sum(spread.count_unjudged(error) for spread, error in pairs)

    @functools.cached_property
    def steps(self):
        values, steps = dict(self.given), {}
        for node in self.case.nodes:
            readers = {other.op for other in self.case.nodes if node.output in other.inputs}
            operands = [values.get(name) for name in node.inputs]
            rounded = [steps[name].bound != 0 for name in node.inputs if name in steps]
            steps[node.output] = Step(node, operands, readers, self.allowance, rounded)
            values[node.output] = steps[node.output].result
        return list(steps.values())

    def sample(self):
        self.samples += 1
        values = dict(self.given)
        for step in self.steps:
            operands = [values.get(name) for name in step.node.inputs]
            may_flush = step.node.op in bounds.PRODUCTS and self.samples % 2 == 0
            flush = flushed if may_flush else lambda x: x
            y = step.evaluate([flush(x) for x in operands])
            values[step.node.output] = self.vary_zeros(flush(self.shake(y, step)), step)
        for name, spread in zip(self.case.outputs, self.spreads, strict=True):
            spread.add(values[name])

    def shake(self, y, step):
        if not step.rounds:
            return y
        # Equal elements round alike, and their errors then add up in a sum.
        draws = self.rng.random(() if self.samples % 3 == 0 else y.shape, np.float32) - 0.5
        return np.asarray(y + (draws + np.copysign(0.5, draws)) * step.bound, y.dtype)

    def vary_zeros(self, y, step):
        """A zero may have either sign. Noise can also pass over 0, but would hardly land on it."""
        if self.samples % 2 or y.dtype != np.float32:
            return y
        is_zero = y == 0
        if self.samples % 4 == 0:
            is_zero |= np.isfinite(y) & (np.abs(step.result) < np.abs(y - step.result))
        if not is_zero.any():
            return y
        signs = self.rng.random(y.shape, np.float32) - np.float32(0.5)
        return np.where(is_zero, np.copysign(np.float32(0), signs), y)


def flushed(x):
    if x is None or x.dtype != np.float32:
        return x
    is_denormal = (np.abs(x) < bounds.LEAST_NORMAL) & (x != 0)
    return np.where(is_denormal, x * 0, x) if is_denormal.any() else x


def distance(a, b):
    """NaN where just one is NaN."""
    gap = np.abs(a.astype(np.float64) - b.astype(np.float64))
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, gap)
