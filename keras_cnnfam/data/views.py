"""Deterministic framing of one float image: resizing, and the test protocols' crops."""

from typing import TypeAlias

import tensorflow as tf

from keras_cnnfam.card import View

Size: TypeAlias = int | tf.Tensor


def resize(image: tf.Tensor, height: Size, width: Size, interpolation: str) -> tf.Tensor:
    if isinstance(height, int) and isinstance(width, int) and image.shape[:2] == (height, width):
        return image
    return tf.image.resize(image, (height, width), interpolation, antialias=True)


def resize_shorter_side(image: tf.Tensor, side: Size, interpolation: str) -> tf.Tensor:
    if image.shape[0] is not None and image.shape[0] == image.shape[1]:
        return resize(image, side, side, interpolation)
    sides = tf.cast(tf.shape(image)[:2], tf.float64)
    scaled = tf.cast(tf.round(sides * tf.cast(side, tf.float64) / tf.reduce_min(sides)), tf.int32)
    return resize(image, scaled[0], scaled[1], interpolation)


def crop(image: tf.Tensor, corner: tf.Tensor, size: int) -> tf.Tensor:
    window = tf.slice(image, tf.pad(corner, [[0, 1]]), [size, size, -1])
    return tf.ensure_shape(window, (size, size, image.shape[-1]))


def resize_for(image: tf.Tensor, view: View) -> tf.Tensor:
    if view.keep_aspect:
        return resize_shorter_side(image, view.resize, view.interpolation)
    return resize(image, view.resize, view.resize, view.interpolation)


def one_crop(image: tf.Tensor, view: View) -> tf.Tensor:
    image = resize_for(image, view)
    if image.shape[:2] == (view.size, view.size):
        return image
    return crop(image, (tf.shape(image)[:2] - view.size) // 2, view.size)


def ten_crops(image: tf.Tensor, view: View) -> tf.Tensor:
    """The four corners and the centre, then their mirrors."""
    image = resize_for(image, view)
    room = tf.shape(image)[:2] - view.size
    corners = [room * (0, 0), room * (0, 1), room * (1, 0), room, room // 2]
    crops = tf.stack([crop(image, corner, view.size) for corner in corners])
    return tf.concat([crops, tf.reverse(crops, [2])], axis=0)
