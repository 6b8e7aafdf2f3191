"""Masks, boxes and points follow the moves of their image. The manual has the rules."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_cnnfam.data.split import Example
from keras_cnnfam.data.warping import Move

_LARGEST_FRACTION = 2  # above 1, since a point may lie outside its photo


@tf.autograph.experimental.do_not_convert
def follow(split: Any, row: tf.Tensor, example: Example, moves: Sequence[Move]) -> Example:
    """Return the example with its spatial targets where `moves` have put their pixels."""
    moved, sides = dict(example), tf.shape(example["image"])[:2]
    for name in split.spatial.keys() & example.keys():
        if split.spatial[name] == "mask":
            moved[name] = _mask(example[name], moves, example["image"])
            continue
        is_box = split.spatial[name] == "boxes"
        given, columns = tf.cast(example[name], tf.float32), 4 if is_box else 2
        stored = split.targets[name][..., :columns]
        old_sides, new_sides, centre = 1.0, 1.0, 0.0
        if stored.dtype.kind != "f" or stored.max(initial=0) > _LARGEST_FRACTION:
            old_sides = tf.tile(tf.gather(_photo_sides(split), row)[::-1], [columns // 2])
            new_sides = tf.tile(tf.cast(sides, tf.float32)[::-1], [columns // 2])
            # A point names a pixel, and a box runs along the edges of pixels.
            centre = 0.0 if is_box else 0.5
        places = (given[..., :columns] + centre) / old_sides
        for move in moves:
            places = _boxes(places, move) if is_box else _points(places, move)
        rows = tf.concat([places * new_sides - centre, given[..., columns:]], -1)
        moved[name] = tf.ensure_shape(
            tf.where(_is_padding(given, is_box), given, rows), given.shape
        )
    return moved


def _photo_sides(split: Any) -> np.ndarray:
    """Return the upright height and width by row, which a photo decoded smaller does not tell."""
    sides = np.ones((len(split.labels), 2), np.float32)
    with tf.init_scope():
        sides[split.rows] = split.some_sides(len(split))
    return sides


def _mask(mask: tf.Tensor, moves: Sequence[Move], image: tf.Tensor) -> tf.Tensor:
    """Trace each pixel of the image back through the moves, and read the mask there once."""
    y, x = ((tf.range(side, dtype=tf.float32) + 0.5) / side for side in _sides(image))
    places, is_shown = tf.stack(tf.meshgrid(x, y), -1), tf.ones(tf.shape(image)[:2], tf.bool)
    for move in reversed(moves):
        places = tf.tensordot(places, tf.transpose(move.matrix), 1) + move.offset
        if move.fill == "REFLECT":
            places = 1 - tf.abs(1 - tf.abs(places))
        elif move.fill == "NEAREST":
            places = tf.clip_by_value(places, 0, 1)
        else:
            is_shown &= tf.reduce_all((places >= 0) & (places <= 1), -1)
    pixels = tf.cast(places[..., ::-1] * _sides(mask), tf.int32)
    values = tf.gather_nd(mask, tf.clip_by_value(pixels, 0, tf.shape(mask)[:2] - 1))
    is_shown = is_shown[..., None] if mask.shape.rank == 3 else is_shown
    values = tf.where(is_shown, values, tf.zeros_like(values))
    return tf.ensure_shape(values, (*image.shape[:2], *mask.shape[2:]))


def _points(places: tf.Tensor, move: Move) -> tf.Tensor:
    return tf.tensordot(places - move.offset, tf.linalg.inv(move.matrix, adjoint=True), 1)


def _boxes(boxes: tf.Tensor, move: Move) -> tf.Tensor:
    """Return the box around each one's moved corners, cut to the frame; zeros if none is left."""
    corners = _points(tf.gather(boxes, [[0, 1], [2, 1], [0, 3], [2, 3]], axis=-1), move)
    around = tf.concat([tf.reduce_min(corners, -2), tf.reduce_max(corners, -2)], -1)
    around = tf.clip_by_value(around, 0, 1)
    return tf.where(_is_padding(around, is_box=True), 0.0, around)


def _is_padding(rows: tf.Tensor, is_box: bool) -> tf.Tensor:
    if is_box:
        return tf.reduce_any(rows[..., 2:4] <= rows[..., :2], -1, keepdims=True)
    is_unlabelled = tf.reduce_all(rows == 0, -1, keepdims=True) & (rows.shape[-1] > 2)
    return is_unlabelled | tf.reduce_all(rows[..., :2] < 0, -1, keepdims=True)


def _sides(image: tf.Tensor) -> list[tf.Tensor]:
    return tf.unstack(tf.cast(tf.shape(image)[:2], tf.float32))
