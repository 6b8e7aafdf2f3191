"""Decoding or resizing only a part of an image gives that part of the whole."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from support import pixels, write_colours

import keras_cnnfam as cf
from keras_cnnfam.data import views
from keras_cnnfam.data.decoding import decode_file
from keras_cnnfam.data.inspection import inspect_file
from keras_cnnfam.data.windows import cut, resize_window


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_resizing_axis_by_axis(interpolation, rng):
    for _ in range(30):
        size, shape = int(rng.integers(1, 30)), (*rng.integers(1, 70, 2), rng.choice([1, 3]))
        part = rng.integers(0, 256, shape).astype(rng.choice(["uint8", "float32"]))
        expected = views.resize(tf.cast(part, tf.float32), size, size, interpolation)
        found = resize_window(tf.constant(part), size, interpolation)
        np.testing.assert_allclose(found, expected, atol=1e-2)


@pytest.mark.parametrize("least_side", [1000, 60, 30, 1])
def test_a_decoded_window(least_side, tmp_path, rng):
    @tf.function(autograph=False)
    def both_ways(path, orientation, draws):
        def choose(whole):
            corner = tf.cast(draws[0] * tf.cast(whole, tf.float32), tf.int32)
            sides = tf.cast(draws[1] * tf.cast(whole - corner, tf.float32), tf.int32) + 1
            return tf.concat([corner, sides], 0)

        whole = decode_file(path, orientation, least_side)
        return decode_file(path, orientation, least_side, choose), cut(whole, choose)

    photo = Image.fromarray(pixels(5, 6, 3).astype("uint8")).resize((157, 123))
    turned, path = Image.Exif(), tmp_path / "photo"
    turned[274] = 6
    for mode, format, options in (
        ("RGB", "JPEG", {}),
        ("RGB", "JPEG", {"subsampling": 0, "progressive": True}),
        ("RGB", "JPEG", {"exif": turned}),
        ("L", "JPEG", {}),
        ("CMYK", "JPEG", {}),
        ("RGB", "PNG", {}),
        ("RGB", "TIFF", {}),
    ):
        photo.convert(mode).save(path, format, **options)
        file = tf.constant(str(path)), tf.constant(inspect_file(path).orientation)
        for draws in ([[0, 0], [0.999, 0.999]], *rng.random((20, 2, 2))):
            found, expected = both_ways(*file, tf.constant(draws, tf.float32))
            np.testing.assert_array_equal(found, expected, f"{mode} {format} {options}")


def test_batches_are_the_same_when_the_crop_is_part_of_decoding(tmp_path):
    split = cf.data.load(write_colours(tmp_path / "photos", {"a": 6, "b": 6})).undivided
    crop, flip = cf.data.ops.area_crop(16), cf.data.ops.flip()
    (fast, labels), (plain, same_labels) = (
        next(iter(cf.data.training_batches(split, [first, flip], 12, epoch=0)))
        for first in (crop, lambda image, seed: crop(image, seed))
    )
    np.testing.assert_allclose(fast, plain, atol=1e-2)
    np.testing.assert_array_equal(labels, same_labels)
