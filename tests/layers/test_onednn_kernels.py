"""Our layers' own calls of oneDNN, on a processor where TensorFlow leaves it off."""

import platform

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import run_python

from keras_cnnfam._support import onednn
from keras_cnnfam.layers import cpu_conv
from keras_cnnfam.layers.batch_norm import BatchNormalization

pytestmark = pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="needs x86-64 Linux"
)

LAYERS = {
    "strided": lambda: cpu_conv.Conv2D(5, 7, 2, "same", bias_initializer="ones"),
    "pointwise": lambda: cpu_conv.Conv2D(5, 1, bias_initializer="ones"),
    "thin and strided": lambda: cpu_conv.Conv2D(5, 1, 2),
    "dilated": lambda: cpu_conv.Conv2D(5, 3, dilation_rate=2, activation="tanh"),
    "grouped": lambda: cpu_conv.Conv2D(96, 3, groups=24),
    "winograd": lambda: cpu_conv.Conv2D(96, 3, padding="same"),
    "depthwise": lambda: cpu_conv.DepthwiseConv2D(3, padding="same"),
    "strided depthwise": lambda: cpu_conv.DepthwiseConv2D(5, 2),
    "normalisation": BatchNormalization,
}


@pytest.fixture(autouse=True)
def left_off(monkeypatch):
    monkeypatch.setattr(onednn, "is_off_by_default", lambda: True)


def twins_in(traced):
    return {op.type for op in traced.graph.get_operations() if op.type.startswith("_Mkl")}


def step_of(layer):
    """Return the outputs and gradients, and those of a penalty on the gradient."""

    def step(maps):
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                inner.watch(maps)
                made = layer(maps, training=True)
                loss = tf.reduce_sum(tf.sin(made))
            gradients = inner.gradient(loss, [maps, *layer.trainable_weights])
            penalty = tf.reduce_sum(tf.square(gradients[0]))
        return [made, *gradients, outer.gradient(penalty, layer.trainable_weights[0])]

    return step


@pytest.mark.parametrize("kind", LAYERS)
def test_outputs_and_gradients_are_the_stock_layers(kind, rng):
    ours, channels = LAYERS[kind](), 96 if kind in ("grouped", "winograd") else 6
    stock = type(ours).__mro__[1].from_config(ours.get_config())
    for layer in (ours, stock):
        layer.build(shape := (None, 7, 8, channels))
    stock.set_weights(ours.get_weights())
    # Keras's groups need XLA, and its strided 1x1 kernel can crash oneDNN. Eagerly, ours are stock.
    reference = step_of(ours if kind in ("grouped", "thin and strided") else stock)
    traced = tf.function(step_of(ours), autograph=False).get_concrete_function(tf.TensorSpec(shape))
    assert len(twins_in(traced)) >= (1 if kind == "pointwise" else 2)
    for images in (3, 1):
        maps = tf.constant(rng.normal(size=(images, *shape[1:])), "float32")
        for found, expected in zip(traced(maps), reference(maps), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())
    assert len(traced(tf.zeros((0, *shape[1:])))[0]) == 0


def test_nothing_else_meets_onednn(monkeypatch):
    def graph_of(layer, training, **options):
        call = tf.function(lambda x: layer(x, training=training), autograph=False, **options)
        return call.get_concrete_function(tf.TensorSpec((2, 4, 4, 3)))

    ours = cpu_conv.Conv2D(4, 3)
    assert twins_in(graph_of(ours, True))
    assert not twins_in(graph_of(ours, False))
    assert not twins_in(graph_of(ours, True, jit_compile=True))
    assert not twins_in(graph_of(keras.layers.Conv2D(4, 3), True))
    monkeypatch.setenv(onednn.STOCK_VARIABLE, "1")
    assert not twins_in(graph_of(ours, True))


def test_a_fit_with_onednn_off_runs_its_kernels_and_never_its_slow_one():
    code = """
import os, keras, numpy as np, keras_cnnfam as cf
from keras_cnnfam._support import onednn
del os.environ["TF_ENABLE_ONEDNN_OPTS"]
onednn.cpu_flags = lambda: frozenset(["avx2"])
model = cf.create_model("resnet8", input_shape=(12, 12, 3))
model.compile("sgd", "sparse_categorical_crossentropy")
images = np.random.default_rng(0).uniform(0, 255, (5, 12, 12, 3))
losses = model.fit(images, np.arange(5), batch_size=4, epochs=9, verbose=0).history["loss"]
assert np.isfinite(losses).all()
"""
    env = {"TF_ENABLE_ONEDNN_OPTS": "0", "ONEDNN_MAX_CPU_ISA": "AVX2", "ONEDNN_VERBOSE": "1"}
    lines = [x for x in run_python("-c", code, env=env).splitlines() if ",convolution," in x]
    assert any("backward_weights" in line for line in lines)
    assert not any(",ref" in line or ",mb1_" in line for line in lines)
