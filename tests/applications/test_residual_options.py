"""ResNeXt's forms, squeeze-and-excitation, and the identity-mapping ablations."""

import keras
import numpy as np
import pytest
from support import infer, pixels, randomize_statistics

import keras_cnnfam as cf
from keras_cnnfam import layers

X = pixels(2, 6, 5, 4) / 64 - 2


def flat(block):
    images = keras.Input(X.shape[1:])
    return randomize_statistics(keras.Model(images, block.inline(images)))


def output_of(model, name):
    return infer(keras.Model(model.input, model.get_layer(name).output), X)


@pytest.mark.parametrize("form", ["concatenated", "summed"])
@pytest.mark.parametrize("strides", [1, 2])
def test_resnexts_three_forms_agree_on_the_same_weights(form, strides):
    options = {"cardinality": 4, "bottleneck_width": 24, "stride_in": "3x3", "name": "u"}
    grouped = flat(layers.BottleneckBlock(8, strides, **options))
    other = flat(layers.BottleneckBlock(8, strides, form=form, **options))
    names = {layer.name for layer in other.layers}
    for layer in (layer for layer in grouped.layers if layer.weights):
        if layer.name in names:
            other.get_layer(layer.name).set_weights(layer.get_weights())
            continue
        # A path owns a share of its first two layers' outputs, and of the last one's inputs.
        axis = -2 if layer.name == "u_3_conv" else -1
        shares = zip(*(np.split(w, 4, axis) for w in layer.get_weights()), strict=True)
        for number, weights in enumerate(shares, 1):
            other.get_layer(layer.name.replace("u_", f"u_path{number}_")).set_weights(weights)
    assert other.count_params() == grouped.count_params()
    assert all(getattr(layer, "groups", 1) == 1 for layer in other.layers)
    np.testing.assert_allclose(infer(other, X), infer(grouped, X), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "formula"),
    [
        ({"shortcut_scale": 0.5}, lambda f, g: 0.5 * X + f),
        ({"shortcut_scale": 0.5, "branch_scale": 0.25}, lambda f, g: 0.5 * X + 0.25 * f),
        ({"gate": "exclusive", "gate_bias": -1}, lambda f, g: (1 - g) * X + g * f),
        ({"gate": "shortcut", "gate_bias": -1}, lambda f, g: (1 - g) * X + f),
    ],
)
def test_scaled_and_gated_sums(options, formula):
    model, gate = flat(layers.ResidualBlock(4, name="u", **options)), None
    if "gate" in options:
        gate = 1 / (1 + np.exp(1 - X @ model.get_layer("u_gate_conv").kernel.numpy()[0, 0]))
    expected = np.maximum(formula(output_of(model, "u_2_bn"), gate), 0)
    np.testing.assert_allclose(infer(model, X), expected, atol=1e-5)


def test_a_1x1_shortcut_is_a_bare_convolution():
    model = flat(layers.ResidualBlock(4, shortcut="1x1", name="u"))
    total = X @ model.get_layer("u_shortcut_conv").kernel.numpy()[0, 0] + output_of(model, "u_2_bn")
    np.testing.assert_allclose(infer(model, X), np.maximum(total, 0), atol=1e-5)


def test_dropout_on_the_shortcut_acts_in_training_only():
    model = flat(layers.ResidualBlock(4, shortcut_dropout=0.5, name="u"))
    model.get_layer("u_2_bn").set_weights([np.zeros(4)] * 3 + [np.ones(4)])
    ones = np.ones_like(X)
    assert set(np.unique(model(ones, training=True))) == {0, 2}
    assert set(np.unique(infer(model, ones))) == {1}


@pytest.mark.parametrize(
    ("options", "letters"),
    [
        ({"ordering": "original"}, "WBRWB+R"),
        ({"ordering": "bn_after_add"}, "WBRW+BR"),
        ({"ordering": "relu_before_add"}, "WBRWBR+"),
        ({"ordering": "relu_preactivation"}, "RWBRWB+"),
        ({"ordering": "preactivation"}, "BRWBRW+"),
        ({"ordering": "preactivation", "dropout": 0.3}, "BRWBRDW+"),
        ({"batch_norm": False}, "WRW+R"),
    ],
)
def test_orderings(options, letters):
    model = flat(layers.ResidualBlock(4, **options))
    code = {"Conv2D": "W", "BatchNormalization": "B", "ReLU": "R", "Add": "+", "Dropout": "D"}
    assert "".join(code[type(layer).__name__] for layer in model.layers[1:]) == letters
    assert model.layers[1 + letters.index("+")].input[0] is model.input
    assert model.layers[1 + letters.index("W")].use_bias == ("B" not in letters)


def test_a_network_without_batch_norm_has_no_statistics():
    assert cf.cost(cf.create_model("resnet8", batch_norm=False)).non_trainable_params == 0


def test_squeeze_and_excitation_by_hand():
    model = flat(layers.SqueezeExcite(2))
    reduce, _, expand, _ = model.get_weights()
    gate = 1 / (1 + np.exp(-np.maximum(X.mean((1, 2), keepdims=True) @ reduce, 0) @ expand))
    assert reduce.shape == (4, 2)
    np.testing.assert_allclose(infer(model, X), X * gate, atol=1e-6)
