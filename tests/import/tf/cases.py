"""Small TensorFlow graphs, and their comparison with TensorFlow itself."""

import functools
from dataclasses import dataclass

import numpy as np
import pytest
import tensorflow as tf

import graphkiln

from ..onnx.cases import assert_same, rand

__all__ = ["Checker", "Graph", "assert_same", "build", "rand", "tf"]


@dataclass
class Graph:
    """A GraphDef whose inputs are x0, x1, ... and whose outputs are y0, y1, ..."""

    graph: tf.Graph
    outputs: list[str]

    @functools.cached_property
    def session(self):
        config = tf.compat.v1.ConfigProto(
            intra_op_parallelism_threads=1, inter_op_parallelism_threads=1
        )
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        return tf.compat.v1.Session(graph=self.graph, config=config)

    def run(self, *arrays):
        """What TensorFlow computes."""
        feed = {f"x{i}:0": x for i, x in enumerate(arrays)}
        return self.session.run([f"{name}:0" for name in self.outputs], feed)

    def serialize(self):
        return self.graph.as_graph_def().SerializeToString()


def build(function, arrays, shapes):
    """Traces `function`, which returns a tensor or several, with a placeholder for each array."""
    with tf.Graph().as_default() as graph:
        inputs = [
            tf.compat.v1.placeholder(x.dtype, shape, f"x{i}")
            for i, (x, shape) in enumerate(zip(arrays, shapes, strict=True))
        ]
        results = tf.nest.flatten(function(*inputs))
        return Graph(graph, [tf.identity(y, f"y{i}").op.name for i, y in enumerate(results)])


def unknown_sizes(x):
    """Integer vectors keep their length, since it may be a rank."""
    return x.shape if x.ndim == 1 and x.dtype.kind == "i" else [None] * x.ndim


def feed_of(arrays):
    return {f"x{i}": x for i, x in enumerate(arrays)}


@dataclass
class Checker:
    """Runs functions over TensorFlow operators on one target."""

    target: str

    def compile(self, graph, count):
        inputs = [f"x{i}" for i in range(count)] or None
        return graphkiln.compile(
            graph.serialize(), target=self.target, inputs=inputs, outputs=graph.outputs
        )

    def __call__(self, function, *arrays, shapes=None):
        """Compares with TensorFlow: with `shapes`, or else with fixed and then unknown sizes."""
        arrays = [np.asarray(x) for x in arrays]
        fixed, unknown = [x.shape for x in arrays], [unknown_sizes(x) for x in arrays]
        wanted = None
        for declared in [shapes] if shapes else [fixed, unknown]:
            graph = build(function, arrays, declared)
            wanted = wanted or graph.run(*arrays)
            assert_same(self.compile(graph, len(arrays)).run(feed_of(arrays)), wanted)

    def every_size(self, function, shapes, runs):
        """Compares each run, a list of arrays, and expects one compilation to serve them all."""
        runs = [[np.asarray(x) for x in arrays] for arrays in runs]
        graph = build(function, runs[0], shapes)
        compiled = self.compile(graph, len(shapes))
        for arrays in runs:
            assert_same(compiled.run(feed_of(arrays)), graph.run(*arrays))
        assert compiled.compile_count == 1

    def refuses(self, message, function, *arrays, shapes=None):
        """Expects an error that matches the pattern `message`. Sizes are unknown by default."""
        arrays = [np.asarray(x) for x in arrays]
        graph = build(function, arrays, shapes or [unknown_sizes(x) for x in arrays])
        with pytest.raises(graphkiln.Error, match=message):
            self.compile(graph, len(arrays)).run(feed_of(arrays))
