"""The later families' faster layers give the stock layers' outputs and gradients."""

from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_cnnfam._support import onednn
from keras_cnnfam.layers import cpu_conv, cpu_elementwise, depthwise_gradients
from keras_cnnfam.layers.convnext import EinsumDense

TOLERANCES = {"float32": 1e-4, "mixed_bfloat16": 3e-2}
needs_bfloat16 = pytest.mark.skipif(not onednn.has_fast_bfloat16(), reason="no bfloat16 here")
precisions = pytest.mark.parametrize(
    "precision", ["float32", pytest.param("mixed_bfloat16", marks=needs_bfloat16)]
)


def assert_as_stock(ours, shape, precision, rng):
    """The reference is the stock layer in float32. Returns the ops of our training step."""
    stock = type(ours).__mro__[1].from_config(ours.get_config() | {"dtype": "float32"})
    for layer in (ours, stock):
        layer.build(shape)
    for own, other in zip(ours.weights, stock.weights, strict=True):
        own.assign(rng.normal(size=own.shape))
        other.assign(own)
    maps = tf.cast(tf.cast(rng.normal(0.1, 2, shape), "bfloat16"), "float32")
    upstream = rng.normal(size=stock.compute_output_shape(shape)).astype("float32")

    def step_of(layer):
        @tf.function(input_signature=[tf.TensorSpec((None, *shape[1:]))], autograph=False)
        def step(maps):
            with tf.GradientTape() as tape:
                tape.watch(maps)
                outputs = tf.cast(layer(maps, training=True), "float32")
            return outputs, *tape.gradient(outputs, [maps, *layer.weights], upstream)

        return step

    step = step_of(ours)
    for found, wanted in zip(step(maps), step_of(stock)(maps), strict=True):
        limit = TOLERANCES[precision] * np.abs(wanted).max()
        np.testing.assert_allclose(
            found, wanted, atol=limit, err_msg=f"{ours.get_config()} {shape}"
        )
    return {op.type for op in step.get_concrete_function().graph.get_operations()}


@precisions
@pytest.mark.parametrize("name", ["gelu", "swish", "hard_swish"])
def test_an_activation(name, precision):
    layer = cpu_elementwise.Activation(name, dtype=precision)
    rng = np.random.default_rng(1)
    assert "PartitionedCall" in assert_as_stock(layer, (2, 3, 3, 5), precision, rng)


@precisions
@pytest.mark.parametrize("has_bias", [True, False])
def test_gelu_follows_a_dense_layers_product_at_test_time(precision, has_bias, monkeypatch):
    monkeypatch.setattr(onednn, "may_be_on", lambda: True)
    dense = keras.layers.Dense(12, use_bias=has_bias, bias_initializer="normal", dtype=precision)
    gelu = cpu_elementwise.Activation("gelu", dtype=precision)
    maps = np.random.default_rng(0).normal(size=(3, 4, 5, 6)).astype("float32")
    wanted = keras.activations.gelu(tf.cast(dense(maps), "float32"))

    @tf.function(input_signature=[tf.TensorSpec((None, 4, 5, 6))], autograph=False)
    def answer(maps):
        with cpu_elementwise.fast_at_test_time():
            return tf.cast(gelu(dense(maps)), "float32")

    np.testing.assert_allclose(answer(maps), wanted, atol=TOLERANCES[precision])
    traced = answer.get_concrete_function()
    assert traced.output_shapes.as_list() == [None, 4, 5, 12]
    assert ("PartitionedCall" in {op.type for op in traced.graph.get_operations()}) != has_bias


@precisions
def test_layer_normalisation_and_scale(precision):
    rng, shape = np.random.default_rng(0), (3, 4, 5, 24)
    norm = cpu_elementwise.LayerNormalization(epsilon=1e-6, dtype=precision)
    assert "PartitionedCall" in assert_as_stock(norm, shape, precision, rng)
    scale = EinsumDense("nhwc,c->nhwc", (4, 5, 24), dtype=precision)
    assert "Einsum" not in assert_as_stock(scale, shape, precision, rng)


@precisions
def test_depthwise_convolutions_of_any_geometry(precision, monkeypatch):
    convolve = depthwise_gradients.convolve
    monkeypatch.setattr(depthwise_gradients, "convolve", spy := mock.Mock(wraps=convolve))
    for name in ("may_be_on", "has_avx512"):
        monkeypatch.setattr(onednn, name, lambda: True)
    rng = np.random.default_rng(0)
    for _ in range(30):
        size, stride = int(rng.choice([3, 5, 7])), int(rng.integers(1, 3))
        padding = "valid" if rng.random() < 0.3 else "same"
        sides = rng.integers(1, 10, 2) + (size - 1) * (padding == "valid")
        shape = tuple(map(int, (rng.integers(1, 4), *sides, rng.choice([3, 16, 40]))))
        layer = cpu_conv.DepthwiseConv2D(size, stride, padding, dtype=precision)
        spy.reset_mock()
        assert_as_stock(layer, shape, precision, rng)
        assert spy.called


def test_outside_training_the_graph_has_plain_ops():
    layers = [cpu_conv.DepthwiseConv2D(7), cpu_elementwise.LayerNormalization()]
    model = keras.Sequential([keras.Input((8, 8, 4)), *layers, cpu_elementwise.Activation("gelu")])
    graph = tf.function(model).get_concrete_function(tf.TensorSpec((None, 8, 8, 4))).graph
    assert not {"PartitionedCall", "IdentityN"} & {op.type for op in graph.get_operations()}
