"""AutoAugment against Pillow's changes, and random erasing against its paper's limits."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageEnhance, ImageOps
from support import pixels

import keras_cnnfam as cf
from keras_cnnfam.data.auto_augment import level_of
from keras_cnnfam.data.changes import CHANGES, changed

IMAGE = pixels(20, 30, 3)
# As the authors' code has them, for a magnitude as a share of 10.
IN_PILLOW = {
    "colour": lambda image, share: ImageEnhance.Color(image).enhance(0.1 + 1.8 * share),
    "solarise": lambda image, share: ImageOps.solarize(image, int(256 * share)),
    "posterise": lambda image, share: ImageOps.posterize(image, int(4 * share)),
    "invert": lambda image, share: ImageOps.invert(image),
}


def draws(op, count):
    traced = tf.function(op, autograph=False)
    return np.stack([traced(IMAGE, np.int64([0, seed])) for seed in range(count)])


@pytest.mark.parametrize("name", IN_PILLOW)
def test_a_change_has_the_authors_strength(name):
    for magnitude in (3, 6, 9):
        level = tf.constant(level_of(name, magnitude), tf.float32)
        found, _ = changed(tf.constant(IMAGE), tf.constant(list(CHANGES).index(name)), level)
        wanted = IN_PILLOW[name](Image.fromarray(IMAGE.astype("uint8")), magnitude / 10)
        assert np.mean(np.abs(found - np.asarray(wanted, "float32")) > 2) < 0.01


@pytest.mark.parametrize(
    ("op", "share"),
    [(cf.data.ops.auto_augment, 0.85), (lambda: cf.data.ops.rand_augment(27, 1, 0.5), 0.43)],
)
def test_changes_are_made_by_their_chances(op, share):
    found = draws(op(), 200)
    assert found.min() >= 0 and found.max() <= 255
    assert (np.abs(found - IMAGE).max(axis=(1, 2, 3)) > 2).mean() == pytest.approx(share, abs=0.1)


def test_random_erasing_fills_one_oblong_of_some_images():
    erased = (draws(cf.data.ops.random_erasing(0.5), 200) != IMAGE).any(-1)
    shares = erased.mean(axis=(1, 2))
    assert 0.4 < (shares > 0).mean() < 0.6
    assert shares[shares > 0].min() > 0.015 and 0.3 < shares.max() < 0.37
    np.testing.assert_array_equal(erased, erased.any(2)[:, :, None] & erased.any(1)[:, None])
