"""The changes of colour and geometry that RandAugment and AutoAugment draw from."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from keras_cnnfam.data.warping import Move, about_centre, move_about_centre, turn

_SMOOTHING = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13
_STILL = np.eye(2, 3, dtype=np.float32)


def changed(image: tf.Tensor, which: tf.Tensor, level: tf.Tensor) -> tuple[tf.Tensor, Move]:
    """Return the image after the change of this number in `CHANGES`, and how its pixels moved."""
    each = [_AFFINE[name](level) if name in _AFFINE else _STILL for name in CHANGES]
    move = move_about_centre(image, tf.gather(tf.stack(each), which), "CONSTANT")
    result = tf.switch_case(which, [partial(x, image, level) for x in CHANGES.values()])
    return tf.ensure_shape(tf.clip_by_value(result, 0, 255), image.shape), move


def _moved(name: str, image: tf.Tensor, level: tf.Tensor) -> tf.Tensor:
    return about_centre(image - 128, _AFFINE[name](level), "CONSTANT")[0] + 128


def _away_from(plain: Callable[[tf.Tensor], Any]) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    return lambda image, level: image + 0.9 * level * (image - plain(image))


def _grey(image: tf.Tensor) -> tf.Tensor:
    return tf.image.rgb_to_grayscale(image) if image.shape[-1] == 3 else image


def _smoothed(image: tf.Tensor) -> tf.Tensor:
    kernel = np.tile(_SMOOTHING[..., None, None], (1, 1, image.shape[-1], 1))
    padded = tf.pad(image, [[1, 1], [1, 1], [0, 0]], "SYMMETRIC")
    return tf.nn.depthwise_conv2d(padded[None], kernel, (1, 1, 1, 1), "VALID")[0]


def _posterised(image: tf.Tensor, level: tf.Tensor) -> tf.Tensor:
    step = 2 ** tf.round(4 * tf.abs(level))
    return tf.floor(image / step) * step


def _stretched(image: tf.Tensor, level: tf.Tensor) -> tf.Tensor:
    low, high = tf.reduce_min(image, (0, 1)), tf.reduce_max(image, (0, 1))
    return tf.where(high > low, (image - low) * 255 / tf.maximum(high - low, 1e-3), image)


def _equalised(image: tf.Tensor, level: tf.Tensor) -> tf.Tensor:
    def one(channel: tf.Tensor) -> tf.Tensor:
        values = tf.cast(channel, tf.int32)
        below = tf.cast(
            tf.cumsum(tf.math.bincount(values, minlength=256), exclusive=True), "float32"
        )
        most = below[tf.reduce_max(values)]
        return tf.where(most > 0, tf.gather(below, values) * 255 / tf.maximum(most, 1), channel)

    return tf.stack([one(channel) for channel in tf.unstack(image, axis=-1)], -1)


_AFFINE: dict[str, Callable[[tf.Tensor], Any]] = {
    "shear_x": lambda level: [[1.0, 0.3 * level, 0.0], [0.0, 1.0, 0.0]],
    "shear_y": lambda level: [[1.0, 0.0, 0.0], [0.3 * level, 1.0, 0.0]],
    "move_x": lambda level: [[1.0, 0.0, 0.45 * level], [0.0, 1.0, 0.0]],
    "move_y": lambda level: [[1.0, 0.0, 0.0], [0.0, 1.0, 0.45 * level]],
    "rotate": lambda level: turn(level * np.pi / 6),
}
# Each takes the image and a level from -1 to 1.
CHANGES: dict[str, Callable[[tf.Tensor, tf.Tensor], tf.Tensor]] = {
    "identity": lambda image, level: image,
    **{name: partial(_moved, name) for name in _AFFINE},
    "brightness": _away_from(tf.zeros_like),
    "colour": _away_from(_grey),
    "contrast": _away_from(lambda image: tf.reduce_mean(_grey(image))),
    "sharpness": _away_from(_smoothed),
    "posterise": _posterised,
    "solarise": lambda image, level: tf.where(image < 255 * (1 - abs(level)), image, 255 - image),
    "autocontrast": _stretched,
    "equalise": _equalised,
    "invert": lambda image, level: 255 - image,
    "brighten_dark": lambda image, level: tf.where(image < 128, image + 110 * abs(level), image),
}
