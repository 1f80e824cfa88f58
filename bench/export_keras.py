"""Writes Keras applications with seeded random weights as frozen graphs."""

import argparse
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from bench.arrays import Array
from bench.models import FROZEN


def settle(model: keras.Model, x: Array) -> None:
    """Takes batch norm's statistics from `x`; otherwise random weights let activations vanish."""
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
            # A small gain keeps a random network from amplifying rounding errors.
            layer.gamma.assign(np.full(layer.gamma.shape, 0.5))
            layer.beta.assign(np.full(layer.beta.shape, 0.5))
    model(x, training=True)


def export(application: str, path: Path) -> None:
    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, application)(weights=None, classifier_activation=None)
    x = np.random.default_rng(0).random((1, *model.input_shape[1:]), np.float32)
    settle(model, x)
    function = tf.function(lambda x: model(x, training=False))
    frozen = convert_variables_to_constants_v2(
        function.get_concrete_function(tf.TensorSpec(x.shape, name="x"))
    )
    path.write_bytes(frozen.graph.as_graph_def().SerializeToString())
    path.with_suffix(".outputs").write_text(frozen.outputs[0].op.name + "\n")
    np.savez(path.with_suffix(".npz"), x=x)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="*", default=list(FROZEN))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.names:
        export(FROZEN[name], args.out / f"{name}.pb")


if __name__ == "__main__":
    main()
