import copy
import pickle

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import build, randomize_statistics

from keras_cnnfam._support import onednn
from keras_cnnfam.layers import BatchNormalization


def trace(layer, x, **kwargs):
    graph = tf.function(lambda x: layer(x, **kwargs)).get_concrete_function(x).graph
    return {op.type for op in graph.get_operations()}


def behaviour(layer_class, x, options, training):
    layer = layer_class(momentum=0.5, **options)
    layer.build(x.shape)
    randomize_statistics(layer)
    x = tf.constant(x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.cast(layer(x, training=training), x.dtype)
        loss = tf.reduce_sum(y * np.random.default_rng(3).normal(size=x.shape).astype("float32"))
    gradients = tape.gradient(loss, [x, *(w.value for w in layer.trainable_weights)])
    return [y, *gradients, *layer.get_weights()], trace(layer, x, training=training)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    ("shape", "options", "is_fused"),
    [
        ((4, 5, 3, 6), {"epsilon": 1e-5}, True),
        ((2, 1, 1, 6), {}, True),
        ((1, 1, 1, 6), {}, True),
        ((4, 5, 3, 6), {"scale": False, "center": False}, True),
        ((4, 5, 3, 6), {"trainable": False}, True),
        ((4, 5, 3, 6), {"dtype": "mixed_bfloat16"}, True),
        ((4, 5, 3, 6), {"dtype": "mixed_float16"}, True),
        ((4, 5, 3, 6), {"epsilon": 1e-7}, False),
        ((4, 5, 3, 6), {"axis": 1}, False),
        ((4, 5, 3, 6), {"synchronized": True}, False),
        ((4, 5, 3, 6), {"renorm": True}, False),
        ((4, 5, 3, 6), {"dtype": "float64"}, False),
        ((8, 6), {}, False),
    ],
)
def test_agrees_with_the_stock_layer(shape, options, is_fused, training, rng):
    x = rng.normal(1, 2, shape).astype("float32")
    ours, op_types = behaviour(BatchNormalization, x, options, training)
    stock, _ = behaviour(keras.layers.BatchNormalization, x, options, training)
    assert ("FusedBatchNormV3" in op_types) == is_fused
    tolerance = 2e-2 if "16" in options.get("dtype", "") else 1e-4
    for mine, theirs in zip(ours, stock, strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("channels", "is_padded"), [(6, True), (16, False)])
def test_spare_channels_in_bfloat16_change_nothing(channels, is_padded, monkeypatch, rng):
    monkeypatch.setattr(onednn, "has_fast_bfloat16", lambda: True)
    x, options = (
        rng.normal(1, 2, (4, 5, 3, channels)).astype("float32"),
        {"dtype": "mixed_bfloat16"},
    )
    ours, op_types = behaviour(BatchNormalization, x, options, True)
    stock, _ = behaviour(keras.layers.BatchNormalization, x, options, True)
    assert ("Pad" in op_types) == is_padded
    for mine, theirs in zip(ours, stock, strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=2e-2, atol=2e-2)


def test_a_mask_falls_back():
    layer, x = BatchNormalization(), tf.ones((2, 3, 3, 4))
    layer.build(x.shape)
    assert "FusedBatchNormV3" not in trace(layer, x, training=True, mask=tf.ones((2, 3, 3), bool))


def test_a_users_own_train_step_is_fused():
    model = build("resnet")
    model.compile("sgd", "sparse_categorical_crossentropy")
    batch = tf.zeros((2, 32, 32, 3)), tf.zeros(2)
    graph = tf.function(model.train_step).get_concrete_function(batch).graph
    assert [op.type for op in graph.get_operations()].count("FusedBatchNormGradV3") == 7


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_the_borrowed_module_name_does_not_break_copying(duplicate):
    layer = BatchNormalization(momentum=0.5)
    layer.build((None, 2, 2, 3))
    twin = duplicate(randomize_statistics(layer))
    assert type(twin) is BatchNormalization
    np.testing.assert_array_equal(twin.get_weights(), layer.get_weights())
