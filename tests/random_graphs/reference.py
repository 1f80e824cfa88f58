"""Runs one node on `ref`, with any operands."""

from dataclasses import replace

import numpy as np

import graphkiln
from tests.random_graphs.case import Case


def prepare(node, *operands):
    """A function for operands of the same types and shapes as these."""
    names = tuple(f"x{index}" if name else "" for index, name in enumerate(node.inputs))

    def feed(arrays):
        return {name: np.asarray(x) for name, x in zip(names, arrays, strict=True) if name}

    case = Case([replace(node, inputs=names, output="y")], ["y"], {}, [feed(operands)])
    model = graphkiln.compile(case.model().SerializeToString(), target="ref", threads=1)
    return lambda *arrays: model.run(feed(arrays))["y"]


def evaluate(node, *operands):
    return prepare(node, *operands)(*operands)
