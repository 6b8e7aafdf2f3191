import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import keras_cnnfam as cf
from keras_cnnfam.layers import cpu_conv


@pytest.mark.parametrize("seed", range(4))
def test_fields_and_strides_are_those_that_gradients_reach(seed):
    random = np.random.default_rng(seed)
    x = images = keras.Input((120, 120, 1))
    for _ in range(3):
        size, strides = (tuple(random.integers(1, most, 2).tolist()) for most in (5, 3))
        # The stock layer can crash oneDNN on so few channels.
        x = cpu_conv.Conv2D(1, size, strides, kernel_initializer="ones")(x)
        dilated = layers.DepthwiseConv2D(
            3, 1, "same", dilation_rate=2, depthwise_initializer="ones"
        )
        x = x + dilated(x) if random.random() < 0.5 else layers.AveragePooling2D(2, 1)(x)
    model, pixels = keras.Model(images, x), tf.ones((2, 120, 120, 1))

    def reached(offset):
        with tf.GradientTape() as tape:
            tape.watch(pixels)
            unit = model(pixels)[0, x.shape[1] // 2 + offset, x.shape[2] // 2 + offset, 0]
        return np.argwhere(tape.gradient(unit, pixels)[0, ..., 0])

    last, here = cf.cost(model).layers[-1], reached(0)
    assert last.receptive_field == tuple(np.ptp(here, axis=0) + 1)
    assert last.stride == tuple(reached(1).min(0) - here.min(0))


def test_mobilenet_has_its_published_field_and_shares():
    counted = cf.cost(cf.create_model("mobilenet"))
    last_map = next(row for row in counted.layers if row.name == "C5")
    # Araujo et al. 2019, "Computing receptive fields of convolutional neural networks"
    assert (last_map.receptive_field, last_map.stride) == ((315, 315), (32, 32))
    percents = {kind: np.round(100 * np.array(x), 2).tolist() for kind, x in counted.shares.items()}
    # The paper's table 2, but for the stem's multiply-adds, which it misprints as 1.19%.
    assert percents == {
        "1x1 convolution": [74.59, 94.86],
        "3x3 depthwise convolution": [1.06, 3.06],
        "3x3 convolution": [0.02, 1.91],
        "dense": [24.33, 0.18],
    }
    assert "94.86%" in repr(counted)


def test_a_gate_sees_the_whole_map_and_an_unknown_resizing_hides_the_field():
    steps = [layers.MaxPooling2D(2), cf.layers.SqueezeExcite(1), layers.Reshape((2, 8, 1))]
    *_, gated, reshaped = cf.cost(keras.Sequential([keras.Input((8, 8, 1)), *steps])).layers
    assert (gated.receptive_field, gated.stride) == ((8, 8), (2, 2))
    assert reshaped.receptive_field is None
