"""A dilated backbone computes the strided one's maps, and the pixels between theirs."""

import keras
import numpy as np
import pytest
from support import build, calibrate, infer, pixels, quick_first, unfilled_weights

import keras_cnnfam as cf

# Squeeze-and-excitation averages over all pixels, so networks with it are left out.
CASES = quick_first(
    ("mobilenetv3_small_minimal_100", {"alpha": 0.25}, 65),
    ("mobilenetv2_035", {}, 64),
    ("mobilenetv2_035", {"padding": "symmetric"}, 70),
    ("mobilenet_025", {"padding": "keras"}, 64),
    ("resnet18", {}, 64),
    ("resnet18_a", {}, 67),
    ("resnet50v2", {"layout": "keras"}, 64),
    ("densenet121", {}, 64),
    ("vgg11", {}, 64),
    ("alexnet", {}, 107),
    ("googlenet", {}, 64),
    ("inception_v2", {}, 96),
    ("inception_v3", {}, 107),
    ("xception", {}, 96),
    ("nasnet_mobile", {"cells": 1, "filters": 8}, 65),
    ("mobilenetv4_conv_small_050", {}, 64),
)
CASES += [("squeezenet1_1", {}, 67), ("convnext_atto", {"layer_scale": 0.5}, 64)]


@pytest.mark.parametrize(("name", "arguments", "side"), CASES)
def test_the_strided_maps_are_among_the_dilated_ones(name, arguments, side):
    options = {"include_top": False, "input_shape": (side, side, 3), **arguments}
    strided = calibrate(cf.create_model(name, **options), pixels(8, side, side, 3))
    dilated = cf.create_model(name, output_stride=8, **options)
    for layer in strided.layers:
        if layer.weights:
            dilated.get_layer(layer.name).set_weights(layer.get_weights())
    assert len(dilated.weights) == len(strided.weights)
    images = pixels(2, side, side, 3)
    coarse, fine = (infer(cf.features(model), images) for model in (strided, dilated))
    assert coarse.keys() == fine.keys()
    for level, wanted in coarse.items():
        step, count = max(1, 2 ** int(level[1]) // 8), wanted.shape[1]
        found = fine[level][:, ::step, ::step][:, :count, :count]
        assert fine[level].shape[1] > count or step == 1
        np.testing.assert_allclose(found, wanted, atol=1e-3 * np.ptp(wanted), err_msg=level)


def test_a_dilated_model_takes_any_size_and_is_saved(tmp_path):
    model = cf.create_model("squeezenet1_1", include_top=False, output_stride=8)
    model.save(tmp_path / "model.keras")
    images = pixels(2, 40, 51, 3)
    again = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(infer(again, images), infer(model, images), rtol=1e-5)


def test_the_maps_have_the_size_that_was_asked_for():
    with unfilled_weights():
        for family in ("mobilenet_v3", "convnext"):
            model = build(family, include_top=False, input_shape=(64, 96, 3), output_stride=16)
            assert model.output_shape[1:3] == (4, 6)
        with pytest.raises(cf.UsageError, match="include_top=False"):
            cf.applications.VGG11(output_stride=16)
