import keras
import numpy as np
import pytest
from PIL import Image
from support import INCEPTIONS, build, calibrate, colour_model, families, infer, pixels

import keras_cnnfam as cf


@pytest.fixture
def photo(tmp_path):
    Image.fromarray(pixels(32, 32, 3).astype("uint8")).save(tmp_path / "a.png")
    return tmp_path / "a.png"


def test_a_certain_model_still_points_at_each_class(tmp_path):
    image = np.zeros((16, 16, 3), "uint8")
    image[:8, :, 0], image[12:, :4, 2] = 255, 255
    Image.fromarray(image).save(tmp_path / "a.png")
    model = colour_model(["red", "green", "blue"])
    model.layers[-1].set_weights([np.eye(3) * 100])
    red, blue = (cf.explain(model, tmp_path / "a.png", label=label) for label in (None, "blue"))
    assert (red.label, red.score, blue.score, red.overlay.size) == ("red", 1, 0, (448, 448))
    np.testing.assert_allclose(red.heatmap, image[..., 0] / 255, atol=1e-6)
    np.testing.assert_allclose(blue.heatmap, image[..., 2] / 255, atol=1e-6)
    assert model.layers[-1].activation is keras.activations.softmax
    with pytest.warns(UserWarning, match="No part"):
        assert not cf.explain(model, tmp_path / "a.png", label="green").heatmap.any()
    with pytest.raises(cf.UsageError, match="Did you mean 'blue'"):
        cf.explain(model, tmp_path / "a.png", label="blu")


def test_flat_nested_and_reloaded_models_give_the_class_activation_map(photo, tmp_path):
    model = calibrate(build("senet", classes=4), pixels(4, 32, 32, 3))
    images = np.repeat(pixels(1, 32, 32, 3), 2, axis=0)
    weights = model.get_layer("logits").kernel.numpy()[:, infer(model, images)[0].argmax()]
    coarse = np.maximum(infer(cf.features(model), images)["C2"][0] @ weights, 0)
    expected = np.asarray(Image.fromarray(coarse).resize((32, 32), Image.Resampling.BILINEAR))
    nested = keras.Sequential([keras.Input((32, 32, 3)), model])
    cf.save(nested, tmp_path / "m.keras")
    for each in (model, nested, cf.load(tmp_path / "m.keras")):
        found = cf.explain(each, photo).heatmap
        np.testing.assert_allclose(found, expected / expected.max(), atol=1e-4)


@pytest.mark.slow
@families()
def test_every_family_gives_a_map(family, photo):
    side = {"lenet": 32, "xception": 75, **dict.fromkeys(INCEPTIONS, 139)}.get(family, 67)
    model = build(family, input_shape=(side, side, 3), classes=4)
    heatmap = cf.explain(calibrate(model, pixels(4, side, side, 3)), photo).heatmap
    assert (heatmap.shape, heatmap.max()) == ((side, side), 1)
    assert heatmap.min() < 0.99
