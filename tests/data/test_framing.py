"""`framing` is Pillow's resize, and TensorFlow's ops do the same."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from keras_cnnfam.data import framing, pillow_decoding, views
from keras_cnnfam.data.decoding import decode_request
from keras_cnnfam.formats.card import View

FORMS = [
    {"crop_fraction": 0.875},
    {"crop_fraction": 1.2},
    {"keep_aspect": False},
    {"width": 40},
    {"width": 40, "keep_aspect": False},
    {"pads": True},
    {"longest": 50},
]


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "aliased"])
@pytest.mark.parametrize("form", FORMS, ids=str)
def test_tensorflow_frames_as_pillow_does(form, interpolation, rng):
    view = View(33, interpolation=interpolation, **form)
    for _ in range(8):
        image = rng.integers(0, 256, (*rng.integers(5, 120, 2), rng.choice([1, 3, 5])), "uint8")
        expected = views.one_crop(tf.constant(image), view).numpy()
        gaps = np.abs(framing.frame(image, view) - expected)
        assert gaps.max() <= 2
        assert gaps.mean() < 0.06  # Only a value that lies halfway may round the other way.


def test_the_manuals_recipe_in_pillow_gives_the_very_pixels(rng):
    photo = Image.fromarray(rng.integers(0, 256, (90, 131, 3), "uint8"))
    resized = photo.resize((131 * 32 // 90, 90)).resize((131 * 32 // 90, 32))
    expected = np.asarray(resized.crop((9, 2, 37, 30)))
    found = framing.frame(photo, View(28, 0.875, interpolation="bicubic"))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("least_side", [1000, 100, 50, 20])
def test_a_large_jpeg_is_decoded_at_the_same_size_by_both(least_side, tmp_path, rng):
    tags = Image.Exif()
    tags[274] = 6
    Image.fromarray(rng.integers(0, 256, (203, 311, 3), "uint8")).save(
        tmp_path / "a.jpg", exif=tags
    )
    contents = (tmp_path / "a.jpg").read_bytes()
    expected = decode_request(tf.constant(contents), least_side)
    np.testing.assert_array_equal(pillow_decoding.decode(contents, least_side), expected)


def test_a_colour_png_of_12_bits_is_not_left_dark(rng):
    stored = rng.integers(0, 4096, (9, 7, 3)).astype("uint16")
    found = pillow_decoding.decode(tf.io.encode_png(stored).numpy(), 512)
    np.testing.assert_allclose(found, stored / 4095 * 255, atol=0.51)


@pytest.mark.parametrize("sides", [(1, 60_000), (60_001, 3)])
def test_a_long_strip_is_cut_before_it_is_enlarged(sides, rng):
    """Resized whole, it would take 47 GB."""
    strip = rng.integers(0, 256, (*sides, 3), "uint8")
    view = View(224, 0.875)
    found = framing.frame(strip, view)
    middle = strip[:, 29_990:30_010] if sides[0] == 1 else strip[29_970:30_030]
    np.testing.assert_allclose(found, framing.frame(middle, view), atol=2)
    spec = tf.TensorSpec((None, None, 3), tf.uint8)
    traced = tf.function(lambda x: views.one_crop(x, view), input_signature=[spec], autograph=False)
    np.testing.assert_allclose(traced(strip), found, atol=2)
