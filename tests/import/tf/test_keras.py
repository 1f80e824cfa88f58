"""Whole Keras models with random weights, exported and frozen."""

import numpy as np
import pytest
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import graphkiln

from .cases import rand, tf

pytestmark = pytest.mark.slow


def classifier(network):
    options = {"input_shape": (64, 64, 3), "classes": 10, "classifier_activation": None}
    model = network(weights=None, **options)
    # With the initial statistics the signal dies out, and any result would be close to Keras's.
    for layer in model.layers:
        if isinstance(layer, tf.keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(rand(16, 64, 64, 3) * 50, training=True)
    return model, [rand(batch, 64, 64, 3) * 50 for batch in (1, 3)]


def lstm():
    layers = tf.keras.layers
    model = tf.keras.Sequential(
        [
            layers.Input((None,), dtype="int32"),
            layers.Embedding(100, 12),
            layers.Bidirectional(layers.LSTM(16, return_sequences=True)),
            layers.Dropout(0.5),
            layers.LSTM(8),
            layers.Dense(4),
        ]
    )
    return model, [np.abs(rand(*shape, dtype=np.int32)) for shape in [(1, 5), (3, 9)]]


MODELS = {
    "MobileNetV2": lambda: classifier(tf.keras.applications.MobileNetV2),
    "EfficientNetB0": lambda: classifier(tf.keras.applications.EfficientNetB0),
    "LSTM": lstm,
}


@pytest.fixture(scope="module", params=MODELS)
def exported(request, tmp_path_factory):
    tf.keras.utils.set_random_seed(0)
    model, inputs = MODELS[request.param]()
    folder = tmp_path_factory.mktemp(request.param)
    model.export(folder / "saved", verbose=False)
    spec = tf.TensorSpec(model.inputs[0].shape, model.inputs[0].dtype)
    function = tf.function(model, autograph=False).get_concrete_function(spec)
    frozen = convert_variables_to_constants_v2(function).graph.as_graph_def()
    (folder / "frozen.pb").write_bytes(frozen.SerializeToString())
    return folder, [(x, function(tf.constant(x)).numpy()) for x in inputs]


@pytest.mark.parametrize("form", ["saved", "frozen.pb"])
def test_it_agrees_with_keras(exported, form):
    folder, runs = exported
    model = graphkiln.compile(folder / form)
    for x, want in runs:
        (got,) = model.run({model.inputs[0].name: x}).values()
        np.testing.assert_allclose(got, want, atol=1e-3 * np.abs(want).max(), strict=True)
    assert np.ptp(want, axis=0).max() > 0.05 * np.abs(want).max(), "the input must matter"
    assert model.compile_count == 1
