"""Affine changes of one image."""

from typing import Any

import tensorflow as tf


def about_centre(image: tf.Tensor, matrix: Any, shift: Any, fill: str) -> tf.Tensor:
    """Read each pixel from where `matrix` and `shift` send its x and y."""
    size = tf.shape(image)[:2]
    y, x = tf.unstack(tf.cast(size - 1, tf.float32) / 2)
    (a, b), (c, d) = (tf.unstack(row) for row in tf.unstack(matrix))
    source = [a, b, x - x * a - y * b + shift[0], c, d, y - x * c - y * d + shift[1], 0.0, 0.0]
    moved = tf.raw_ops.ImageProjectiveTransformV3(
        images=image[None],
        transforms=[source],
        output_shape=size,
        fill_value=0.0,
        interpolation="BILINEAR",
        fill_mode=fill,
    )
    return tf.ensure_shape(moved[0], image.shape)
