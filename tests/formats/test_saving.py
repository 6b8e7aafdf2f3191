"""`.keras` files, and models that open without our package."""

import json
import zipfile

import keras
import numpy as np
import pytest
from support import (
    CALIBRATION_IMAGES,
    FAMILIES,
    INCEPTIONS,
    build,
    calibrate,
    infer,
    pixels,
    randomize_statistics,
    run_python,
)

import keras_cnnfam as cf
from keras_cnnfam.formats.card import Card, View, attach_card

WITHOUT_OUR_PACKAGE = """
import pathlib, sys
sys.modules["keras_cnnfam"] = None
import keras, numpy as np, tensorflow as tf
folder = pathlib.Path(sys.argv[1])
images = np.load(folder / "images.npy")
for path in folder.glob("*.keras"):
    np.save(f"{path}.npy", keras.saving.load_model(path, safe_mode=True)(images))
for path in folder.glob("*.export"):
    loaded = tf.saved_model.load(str(path))
    np.save(f"{path}.npy", loaded.signatures["serving_default"](images=images)["probabilities"])
"""
OF_LARGE_IMAGES = (*INCEPTIONS, "xception")
OTHERS = [family for family in FAMILIES if family not in OF_LARGE_IMAGES]
# These are slow to trace, and have no kind of layer that the other Inceptions lack.
NOT_EXPORTED = ("inception_v3", "inception_v4")


@pytest.mark.parametrize(
    ("members", "size"),
    [
        pytest.param(OTHERS, (39, 42), id="others"),
        pytest.param(OF_LARGE_IMAGES, (75, 80), id="inception"),
    ],
)
@pytest.mark.slow
def test_every_family_reloads_and_exports_with_the_same_outputs(members, size, tmp_path):
    many = pixels(CALIBRATION_IMAGES, *size, 3)
    images, expected = many[:3], {}
    np.save(tmp_path / "images.npy", images)
    for family in members:
        model = calibrate(build(family, input_shape=(*size, 3), classes=5), many)
        expected[family] = infer(model, images)
        assert np.ptp(expected[family], axis=0).max() > 1e-4, family
        model.save(tmp_path / f"{family}.stock.keras")
        model.compile(cf.training.SGD(), "categorical_crossentropy")
        model.optimizer.build(model.trainable_weights)
        cf.save(model, tmp_path / f"{family}.keras")
        if family not in NOT_EXPORTED:
            cf.export(model, tmp_path / f"{family}.export")
        reloaded = cf.load(tmp_path / f"{family}.keras")
        np.testing.assert_array_equal(infer(reloaded, images), expected[family])
        assert [type(x) for x in reloaded.layers] == [type(x) for x in model.layers]

    run_python("-c", WITHOUT_OUR_PACKAGE, tmp_path)
    for family, probabilities in expected.items():
        exports = () if family in NOT_EXPORTED else ("export",)
        for form in ("keras", "stock.keras", *exports):
            found = np.load(tmp_path / f"{family}.{form}.npy")
            tolerance = 1e-4 if family in OF_LARGE_IMAGES else 1e-5
            np.testing.assert_allclose(found, probabilities, atol=tolerance)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet1202", "densenet264"])
def test_the_deepest_networks_reload_at_the_default_recursion_limit(name, tmp_path):
    model = cf.create_model(name, input_shape=(32, 32, 3))
    cf.save(model, tmp_path / "m.keras")
    images = pixels(2, 32, 32, 3)
    # Untrained, these overflow with moving statistics.
    expected = model(images, training=True)
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(cf.load(tmp_path / "m.keras")(images, training=True), expected)


def test_the_card_travels_and_a_newer_one_is_refused(tmp_path):
    model, card = build("resnet", classes=2), Card(View(32, 0.9), ("é", "=1+1"), "mine")
    attach_card(model, card)
    cf.save(model, tmp_path / "m.keras")
    assert Card.of(cf.load(tmp_path / "m.keras")) == card
    model.save(tmp_path / "future.keras")
    with zipfile.ZipFile(tmp_path / "future.keras", "a") as archive:
        archive.writestr("cnnfam.json", json.dumps({"format_version": 99}))
    with pytest.raises(ValueError, match="Upgrade"):
        cf.load(tmp_path / "future.keras")


def test_load_refuses_missing_cut_and_code_bearing_files(tmp_path):
    with pytest.raises(cf.UsageError, match="does not exist"):
        cf.load(tmp_path / "absent.keras")
    path = tmp_path / "m.keras"
    keras.Sequential([keras.Input((2,)), keras.layers.Lambda(lambda x: x + 1)]).save(path)
    with pytest.raises(cf.UsageError, match="Lambda"):
        cf.load(path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(cf.UsageError, match="not a whole"):
        cf.load(path)


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    model, path = build("resnet"), tmp_path / "m.keras"
    path.write_text("old")

    def half_write(self, draft):
        draft.write_text("half")
        raise OSError("disk full")

    monkeypatch.setattr(keras.Model, "save", half_write)
    with pytest.raises(OSError, match="disk full"):
        cf.save(model, path)
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["old"]


def test_weights_argument_matches_by_name_and_brings_the_normalisation(tmp_path):
    trained, path = randomize_statistics(build("resnet", mean=3, std=7)), tmp_path / "m.keras"
    cf.save(trained, path)
    backbone, images = build("resnet", include_top=False, weights=path), pixels(2, 32, 32, 3)
    np.testing.assert_array_equal(
        infer(backbone, images), infer(cf.features(trained), images)["C2"]
    )
    with pytest.raises(ValueError, match="'logits' needs"):
        build("resnet", classes=3, weights=path)
    with pytest.raises(ValueError, match="no layer named 'stage1_block2_1_conv'"):
        cf.create_model("resnet20", weights=path)


def test_weight_files_pass_between_stock_and_fused_layers(tmp_path):
    model = randomize_statistics(build("resnet"))
    stock = keras.Model.from_config(model.get_config())
    assert type(stock.get_layer("stem_bn")) is keras.layers.BatchNormalization
    stock.set_weights(model.get_weights())
    stock.save_weights(tmp_path / "m.weights.h5")
    images = pixels(2, 32, 32, 3)
    restored = build("resnet", weights=tmp_path / "m.weights.h5")
    np.testing.assert_array_equal(infer(restored, images), infer(model, images))
