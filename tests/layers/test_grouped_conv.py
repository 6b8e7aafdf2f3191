"""Grouped convolution in bundles is the stock layer's, without XLA."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import build, infer, pixels

import keras_cnnfam as cf
from keras_cnnfam.graph.folding import fold
from keras_cnnfam.graph.tracing import trace
from keras_cnnfam.layers import grouped_conv


def graph_of(function, shape):
    return tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec(shape)).graph


def uses_xla(model, shape):
    return "_XlaMustCompile" in str(graph_of(model, shape).as_graph_def())


@pytest.mark.parametrize(
    ("groups", "inputs", "outputs", "options"),
    [
        (32, 4, 4, {"padding": "same"}),
        (2, 48, 5, {"strides": 2}),
        (7, 5, 3, {"strides": (1, 2), "padding": "same"}),
        (6, 1, 2, {"dilation_rate": 2}),
    ],
)
def test_outputs_and_gradients_are_the_stock_layers(groups, inputs, outputs, options):
    images, results = tf.random.normal((2, 7, 8, groups * inputs)), []
    for layer_class in (keras.layers.Conv2D, grouped_conv.Conv2D):
        start = keras.initializers.HeNormal(seed=0)
        layer = layer_class(groups * outputs, 3, groups=groups, kernel_initializer=start, **options)
        with tf.GradientTape() as tape:
            tape.watch(images)
            made = layer(images)
            loss = tf.reduce_sum(tf.sin(made))
        results.append([made, *tape.gradient(loss, [images, layer.kernel, layer.bias])])
    for expected, found in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-4)


def test_a_resnext_avoids_xla_also_after_loading_and_folds(tmp_path):
    model, images = build("resnext"), pixels(2, 32, 32, 3)
    model.save(tmp_path / "m.keras")
    stock = keras.saving.load_model(tmp_path / "m.keras")
    np.testing.assert_allclose(infer(stock, images), infer(model, images), atol=1e-5)
    assert uses_xla(stock, images.shape)
    for ours in (model, cf.load(tmp_path / "m.keras")):
        assert not uses_xla(ours, images.shape)
        kept = [step.operation for step in fold(trace(ours)).steps]
        assert not any(isinstance(operation, keras.layers.Conv2D) for operation in kept)
