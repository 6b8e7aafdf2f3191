import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from support import infer

import keras_cnnfam as cf


def as_if_trained(model, rng):
    for weight in model.weights:
        if len(weight.shape) == 1:
            weight.assign(rng.uniform(0.3, 0.7, weight.shape))
    return model


def assert_same_outputs_and_able_to_learn(model, deeper, rng):
    images = rng.uniform(0, 255, (2, *model.input_shape[1:])).astype("float32")
    np.testing.assert_allclose(infer(deeper, images), infer(model, images), 1e-4, 1e-5)
    zeroed = [
        w for w in deeper.trainable_weights if w.name in ("gamma", "kernel") and not w.numpy().any()
    ]
    with tf.GradientTape() as tape:
        loss = deeper(images, training=True)[0, 0]
    assert zeroed
    assert all(np.any(each) for each in tape.gradient(loss, [weight.value for weight in zeroed]))


@pytest.mark.parametrize("options", [{}, {"ordering": "preactivation", "shortcut": "B"}])
def test_a_resnet_becomes_the_constructors_deeper_one(options, rng):
    options |= {"input_shape": (16, 16, 3), "classifier_activation": None}
    model = as_if_trained(cf.applications.ResNetCIFAR(depth=14, **options), rng)
    deeper, built = cf.deepen(model), cf.applications.ResNetCIFAR(depth=20, **options)
    assert_same_outputs_and_able_to_learn(model, deeper, rng)
    assert {x.name for x in deeper.layers[1:]} == {x.name for x in built.layers[1:]}
    assert cf.cost(deeper).macs == cf.cost(built).macs
    assert not set(map(id, deeper.weights)) & set(map(id, model.weights))


def test_a_users_model_around_blocks_that_stride_and_excite(rng, tmp_path):
    blocks = [cf.layers.BottleneckBlock(4, reduction=2), cf.layers.ResidualBlock(8, 2)]
    body = keras.Sequential([keras.Input((12, 12, 3)), layers.Rescaling(1 / 255), *blocks])
    model = keras.Sequential([keras.Input((12, 12, 3)), body, layers.Flatten(), layers.Dense(2)])
    cf.save(cf.deepen(as_if_trained(model, rng), [2, 1]), tmp_path / "m.keras")
    deeper = cf.load(tmp_path / "m.keras")
    assert sum(isinstance(layer, layers.Add) for layer in deeper.layers) == 5
    assert_same_outputs_and_able_to_learn(model, deeper, rng)
    with pytest.raises(cf.UsageError, match="2 stages"):
        cf.deepen(model, [1, 1, 1])


@pytest.mark.parametrize("batch_norm", [False, True])
def test_vgg_11_starts_vgg_16(batch_norm, rng):
    options = {"include_top": False, "input_shape": (32, 32, 3), "batch_norm": batch_norm}
    model = as_if_trained(cf.applications.VGG11(**options), rng)
    deeper, built = cf.deepen(model), cf.applications.VGG16(**options)
    images = rng.uniform(0, 255, (2, 32, 32, 3))
    built.set_weights(deeper.get_weights())
    np.testing.assert_allclose(infer(built, images), infer(model, images), 1e-3, 1e-4)
    assert [x.name for x in deeper.layers[1:]] == [x.name for x in built.layers[1:]]


def test_what_cannot_be_deepened_is_refused():
    with pytest.raises(cf.UsageError, match="never learn"):
        cf.deepen(cf.create_model("resnet8", ordering="relu_before_add"))
    steps = [layers.Conv2D(2, 3, padding="same", activation="tanh"), layers.MaxPool2D(2)]
    with pytest.raises(cf.UsageError, match="other outputs"):
        cf.deepen(keras.Sequential([keras.Input((8, 8, 1)), *steps]))
