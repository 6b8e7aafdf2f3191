"""What the later families have that the counts and the peers' logits do not show."""

from dataclasses import replace

import keras
import numpy as np
import pytest
from support import infer, pixels, quick_first, unfilled_weights

import keras_cnnfam as cf
from keras_cnnfam.zoo.catalogue import records
from keras_cnnfam.zoo.selection import choose_record


def drop_rates(model):
    dropouts = [x for x in model.layers if isinstance(x, keras.layers.Dropout)]
    return [x.rate for x in dropouts if x.noise_shape == (None, 1, 1, 1)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("resnet8", [0.15, 0.3]),
        ("convnext_atto", 0.3 * np.arange(1, 12) / 11),
        *quick_first(
            ("mobilenetv3_small_050", 0.3 * np.array([2, 4, 5, 6, 7, 9, 10]) / 11),
            ("efficientnet_b0", 0.3 * np.array([2, 4, 6, 7, 9, 10, 12, 13, 14]) / 16),
            ("seresnext50_32x4d", 0.3 * np.arange(1, 16) / 15),
            ("xception", 0.3 * np.arange(1, 12) / 11),
            ("inception_resnet_v2", 0.3 * np.arange(1, 40) / 39),
        ),
    ],
)
def test_drop_path_rises_with_depth(name, expected):
    with unfilled_weights():
        assert drop_rates(cf.create_model(name, drop_path=0.3)) == pytest.approx(list(expected))


@pytest.mark.parametrize(
    "block",
    [
        lambda: cf.layers.InvertedResidual(8, drop_path=0.5, excitation="mobilenet"),
        lambda: cf.layers.ConvNeXtBlock(drop_path=0.5, layer_scale=1.0),
        lambda: cf.layers.ResidualBlock(8, drop_path=0.5, ordering="preactivation"),
    ],
)
def test_a_block_skips_whole_images_in_training_and_is_saved(block, tmp_path):
    maps, images = keras.Input((4, 4, 8)), pixels(64, 4, 4, 8) / 255
    model = keras.Model(maps, block()(maps))
    is_same = np.asarray(model(images, training=True)) == images
    skipped = is_same.all(axis=(1, 2, 3))
    assert 16 < skipped.sum() < 48
    assert is_same[~skipped].mean() < 0.1
    model.save(tmp_path / "block.keras")
    again = keras.saving.load_model(tmp_path / "block.keras")
    np.testing.assert_allclose(infer(again, images), infer(model, images), atol=1e-6)


def test_convnext_without_its_top_normalises_after_any_pooling():
    options = {"input_shape": (64, 64, 3), "layer_scale": 0.5}
    whole = cf.applications.ConvNeXtAtto(classes=3, **options)
    pooled = cf.applications.ConvNeXtAtto(include_top=False, pooling="avg", **options)
    pooled.set_weights(whole.get_weights()[:-2])
    images = pixels(2, 64, 64, 3)
    features = keras.Model(whole.input, whole.get_layer("logits").input)
    np.testing.assert_allclose(infer(pooled, images), infer(features, images), atol=1e-6)


def test_imagenet_never_means_other_classes_or_a_restricted_licence(monkeypatch):
    def chosen():
        return choose_record("ConvNeXtTiny", {}, {"weights": "imagenet"})[0]

    best = chosen()
    assert best.name == "convnext_tiny.in12k_ft_in1k"
    monkeypatch.setitem(records(), best.name, replace(best, licence="cc-by-nc-4.0"))
    assert chosen().name == "convnext_tiny.fb_in22k_ft_in1k"


def test_timms_names_for_tensorflows_padding_are_taken():
    weights = {"weights": "tf_efficientnet_b0.aa_in1k"}
    assert choose_record("EfficientNetB0", {}, weights)[0].peer.name == "timm/tf_efficientnet_b0"
    with unfilled_weights():
        assert cf.create_model("tf_mobilenetv3_small_050").count_params() == 1_599_720
