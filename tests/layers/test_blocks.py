import keras
import numpy as np
import pytest
import tensorflow as tf
from support import infer, pixels, randomize_statistics

import keras_cnnfam as cf
from keras_cnnfam import layers
from keras_cnnfam.layers.nesting import leaf_layers

BLOCKS = {
    "fire": lambda **k: layers.Fire(2, 4, 4, bypass="complex", **k),
    "residual": lambda **k: layers.ResidualBlock(8, 2, shortcut="A", **k),
    "bottleneck": lambda **k: layers.BottleneckBlock(
        2, 2, stride_in="3x3", ordering="preactivation", **k
    ),
    "dense": lambda **k: layers.DenseBlock(2, 3, dropout=0.1, **k),
    "transition": lambda **k: layers.Transition(0.5, **k),
    "separable": lambda **k: layers.SeparableBlock(8, 2, depth_multiplier=2, **k),
    "gated": lambda **k: layers.ResidualBlock(4, gate="exclusive", dropout=0.1, **k),
    "paths": lambda **k: layers.BottleneckBlock(2, cardinality=2, form="summed", reduction=2, **k),
    "excite": lambda **k: layers.SqueezeExcite(2, **k),
    "inception": lambda **k: layers.InceptionModule(["1x1 2", "avg, 1x3 2"], **k),
    "inception_residual": lambda **k: layers.InceptionResidual(["1x1 2", "3x3 2"], 0.2, **k),
}


def wrap(function, shape=(9, 8, 4)):
    images = keras.Input(shape)
    return keras.Model(images, function(images))


@pytest.mark.parametrize("kind", BLOCKS)
def test_nested_flat_and_reloaded_agree(kind, tmp_path):
    block = BLOCKS[kind]()
    nested, flat = randomize_statistics(wrap(block)), wrap(block.inline)
    assert len(nested.layers) == 2 < len(flat.layers)
    nested.save(tmp_path / "m.keras")
    reloaded = keras.saving.load_model(tmp_path / "m.keras")
    images = pixels(2, 9, 8, 4) / 255
    for other in (flat, reloaded):
        np.testing.assert_allclose(infer(other, images), infer(nested, images), atol=1e-6)
    assert reloaded.layers[1].get_config() == block.get_config()
    assert cf.cost(nested).macs == cf.cost(flat).macs > 0


@pytest.mark.parametrize("trainable", [True, False])
def test_training_trainable_and_dtype_reach_the_sublayers(trainable):
    block = BLOCKS["residual"](trainable=trainable, dtype="mixed_bfloat16")
    assert block(pixels(2, 8, 8, 4), training=True).dtype == "bfloat16"
    means = [w.numpy() for w in block.weights if w.name == "moving_mean"]
    assert [mean.any() for mean in means] == [trainable, trainable]


def test_shortcut_a_subsamples_and_appends_zeros():
    model = wrap(layers.ResidualBlock(6, 2, shortcut="A", name="unit").inline)
    model.get_layer("unit_2_bn").gamma.assign(np.zeros(6))
    images = pixels(2, 9, 8, 4)
    expected = np.pad(images[:, ::2, ::2], ((0, 0), (0, 0), (0, 0), (0, 2)))
    np.testing.assert_array_equal(infer(model, images), expected)


@pytest.mark.parametrize(("entry", "through_shortcut"), [("auto", -5.0), ("shared", 0.0)])
def test_preactivation_leaves_the_shortcut_clean_unless_shared(entry, through_shortcut):
    block = layers.ResidualBlock(4, ordering="preactivation", entry=entry, name="unit")
    model = wrap(block.inline)
    model.get_layer("unit_2_conv").kernel.assign(np.zeros((3, 3, 4, 4)))
    np.testing.assert_array_equal(infer(model, np.full((2, 9, 8, 4), -5.0)), through_shortcut)


def test_fire_puts_1x1_first_and_adds_its_input_without_a_relu():
    model = wrap(layers.Fire(1, 1, 3, bypass="simple", name="fire").inline)
    model.set_weights([np.zeros_like(weight) for weight in model.get_weights()])
    model.get_layer("fire_expand1x1_conv").bias.assign([1.0])
    model.get_layer("fire_expand3x3_conv").bias.assign([2.0, 3.0, -4.0])
    outputs = infer(model, np.full((2, 9, 8, 4), -10.0))
    assert outputs[0, 0, 0].tolist() == [-9, -8, -7, -10]


@pytest.mark.parametrize(("revives", "expected"), [(True, [3, -3, 0, -3]), (False, [3, -3, 0, 0])])
def test_squeezenets_last_relu_lifts_dead_classes_also_after_a_reload(revives, expected, tmp_path):
    cf.save(cf.applications.SqueezeNet(revive_classes=revives, classes=4), tmp_path / "m.keras")
    relu = cf.load(tmp_path / "m.keras").get_layer("conv10_relu")
    scores = tf.Variable([2.0, 2.0, -2.0, -2.0])
    with tf.GradientTape() as tape:
        outputs = relu(tf.identity(scores), training=True)
        loss = tf.reduce_sum(outputs * [3, -3, 3, -3])
    assert outputs.numpy().tolist() == [2, 2, 0, 0]
    assert tape.gradient(loss, scores).numpy().tolist() == expected


def test_transition_floors_the_exact_product():
    assert layers.Transition(0.29)(keras.Input((4, 4, 100))).shape[-1] == 29


def test_shortcut_a_cannot_narrow():
    with pytest.raises(ValueError, match="can only add channels"):
        wrap(layers.ResidualBlock(2, shortcut="A"))


def test_global_data_format_is_not_followed():
    keras.config.set_image_data_format("channels_first")
    try:
        model = cf.create_model("resnet8")
        assert infer(model, pixels(2, 32, 32, 3)).shape == (2, 10)
    finally:
        keras.config.set_image_data_format("channels_last")
    assert cf.cost(model).params == 75_290


@pytest.mark.parametrize(
    "activation", ["gelu", keras.activations.silu, keras.layers.PReLU(shared_axes=(1, 2))]
)
def test_every_block_takes_any_activation_and_saves_it(activation, tmp_path):
    images = keras.Input((8, 8, 4))
    model = keras.Model(images, [make(activation=activation)(images) for make in BLOCKS.values()])
    assert not [x for x in leaf_layers(model) if isinstance(x, keras.layers.ReLU)]
    cf.save(model, tmp_path / "m.keras")
    batch, loaded = pixels(2, 8, 8, 4) / 64 - 2, cf.load(tmp_path / "m.keras")
    for found, expected in zip(infer(loaded, batch), infer(model, batch), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_a_residual_unit_computes_with_its_activation():
    block, batch = layers.ResidualBlock(4, activation="tanh"), pixels(2, 8, 8, 4) / 64 - 2
    block(batch)
    for weight in block.trainable_weights:
        weight.assign(np.zeros(weight.shape))
    np.testing.assert_allclose(block(batch), np.tanh(batch), atol=1e-6)
    with pytest.raises(cf.UsageError, match="not a Keras one"):
        cf.create_model("resnet8", activation="rellu")
