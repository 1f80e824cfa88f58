"""The case that a seed stands for."""

import contextlib

from tests.random_graphs import attention, extremes, movement, pointwise, products
from tests.random_graphs.case import Case
from tests.random_graphs.draft import Draft, UnfitError


def first_input(g):
    while True:
        shape = [g.any_size() for _ in range(g.pick(0, 1, 2, 2, 3, 3, 3, 4, 4, 5))]
        if g.chance(0.35):  # a batch of feature maps
            batch = g.pick(1, 1, 2, g.any_size())
            shape = [batch, g.pick(3, 8, 16, 19, g.size()), g.any_size(), g.any_size()]
        with contextlib.suppress(UnfitError):
            return g.input(shape)


def generate(seed):
    g = Draft(seed)
    results = [first_input(g)]
    # A graph with few kinds of motif is likelier to repeat one, or to pair two.
    kinds = pointwise, movement, products, attention, extremes
    motifs = g.shuffled([motif for kind in kinds for motif in kind.MOTIFS])
    favourites = motifs[: g.pick(4, 10, len(motifs))]
    wanted = g.between(2, 6)
    while len(results) <= wanted:
        x = results[-1] if g.chance(0.8) else g.pick(*g.floats())
        motif = g.pick(*(favourites if g.chance(0.9) else motifs))
        with contextlib.suppress(UnfitError):
            results.append(motif(g, x))

    nodes = Case(g.nodes, results[1:], g.constants, g.runs).pruned().nodes
    used = {name for node in nodes for name in node.inputs}
    outputs = [node.output for node in nodes if node.output not in used or g.chance(0.06)]
    options = {"threads": g.pick(1, 1, 2, 3, 4, 7), "max_isa": g.pick("sse4", "avx2", "avx512")}
    return Case(nodes, outputs, g.constants, g.runs, options)
