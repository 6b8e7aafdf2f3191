"""Affine changes of one image, and the record of them that its targets follow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import tensorflow as tf


class Move(NamedTuple):
    """A place `p` of the new image shows `matrix @ p + offset` of the old one.

    A place is x and y as fractions of the sides, so resizing a whole image is no move.
    """

    matrix: Any
    offset: Any
    fill: str = "CONSTANT"  # what lies beyond the old image; or "REFLECT" or "NEAREST"


Moved = tuple[tf.Tensor, list[Move]]


@dataclass(frozen=True)
class MovingOp:
    """An augmentation op that can say how it moved the pixels."""

    move: Callable[[tf.Tensor, tf.Tensor], Moved]

    def __call__(self, image: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        return self.move(image, seed)[0]


def to_window(corner: Any, part: Any, whole: Any) -> Move:
    """Return the move that shows a part of an image. Each argument counts rows, then columns."""
    corner, part, whole = (tf.cast(each, tf.float32)[::-1] for each in (corner, part, whole))
    return Move(tf.linalg.diag(part / whole), corner / whole)


def turn(angle: tf.Tensor) -> Any:
    cos, sin = tf.cos(angle), tf.sin(angle)
    return [[cos, -sin, 0.0], [sin, cos, 0.0]]


def about_centre(image: tf.Tensor, affine: Any, fill: str) -> Moved:
    """Read each pixel from where a 2x3 matrix sends its x and y. Its shift is in fractions."""
    size, affine = tf.shape(image)[:2], tf.convert_to_tensor(affine)
    height, width = tf.unstack(tf.cast(size, tf.float32))
    x, y = (width - 1) / 2, (height - 1) / 2
    a, b, right, c, d, down = tf.unstack(tf.reshape(affine, [6]))
    source = [a, b, x - x * a - y * b + right * width, c, d, y - x * c - y * d + down * height]
    moved = tf.raw_ops.ImageProjectiveTransformV3(
        images=image[None],
        transforms=[[*source, 0.0, 0.0]],
        output_shape=size,
        fill_value=0.0,
        interpolation="BILINEAR",
        fill_mode=fill,
    )
    return tf.ensure_shape(moved[0], image.shape), [move_about_centre(image, affine, fill)]


def move_about_centre(image: tf.Tensor, affine: tf.Tensor, fill: str) -> Move:
    sides = tf.cast(tf.shape(image)[1::-1], tf.float32)
    matrix = affine[:, :2] * sides / sides[:, None]
    return Move(matrix, (1 - tf.reduce_sum(matrix, 1)) / 2 + affine[:, 2], fill)
