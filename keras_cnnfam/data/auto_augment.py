"""AutoAugment (Cubuk and others, 2019), with the ImageNet policy that EfficientNet trained on."""

from collections.abc import Callable

import tensorflow as tf

from keras_cnnfam.data.changes import CHANGES, changed
from keras_cnnfam.data.warping import Moved, MovingOp

# Each image gets one row: two changes, each with its chance and its magnitude from 0 to 10.
POLICY = (
    (("equalise", 0.8, 1), ("shear_y", 0.8, 4)),
    (("colour", 0.4, 9), ("equalise", 0.6, 3)),
    (("colour", 0.4, 1), ("rotate", 0.6, 8)),
    (("solarise", 0.8, 3), ("equalise", 0.4, 7)),
    (("solarise", 0.4, 2), ("solarise", 0.6, 2)),
    (("colour", 0.2, 0), ("equalise", 0.8, 8)),
    (("equalise", 0.4, 8), ("brighten_dark", 0.8, 3)),
    (("shear_x", 0.2, 9), ("rotate", 0.6, 8)),
    (("colour", 0.6, 1), ("equalise", 1.0, 2)),
    (("invert", 0.4, 9), ("rotate", 0.6, 0)),
    (("equalise", 1.0, 9), ("shear_y", 0.6, 3)),
    (("colour", 0.4, 7), ("equalise", 0.6, 0)),
    (("posterise", 0.4, 6), ("autocontrast", 0.4, 7)),
    (("solarise", 0.6, 8), ("colour", 0.6, 9)),
    (("solarise", 0.2, 4), ("rotate", 0.8, 9)),
    (("rotate", 1.0, 7), ("move_y", 0.8, 9)),
    (("shear_x", 0.0, 0), ("solarise", 0.8, 4)),
    (("shear_y", 0.8, 0), ("colour", 0.6, 4)),
    (("colour", 1.0, 0), ("rotate", 0.6, 2)),
    (("equalise", 0.8, 4), ("equalise", 0.0, 8)),
    (("equalise", 1.0, 4), ("autocontrast", 0.6, 2)),
    (("shear_y", 0.4, 7), ("brighten_dark", 0.6, 7)),
    (("posterise", 0.8, 2), ("solarise", 0.6, 10)),
    (("solarise", 0.6, 8), ("equalise", 0.6, 1)),
    (("colour", 0.8, 6), ("rotate", 0.4, 5)),
)


def auto_augment() -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    """Make one of 25 pairs of changes of colour or geometry: EfficientNet's AutoAugment.

    Returns:
        A function `(image, seed) -> image`.

    Example:
        op = cf.data.ops.auto_augment()
        changed = op(np.full((48, 64, 3), 128, "float32"), np.int64([0, 1]))
    """
    table = [[_in_numbers(*change) for change in row] for row in POLICY]

    def op(image: tf.Tensor, seed: tf.Tensor) -> Moved:
        image, moves = tf.clip_by_value(image, 0, 255), []
        draws = tf.random.stateless_uniform((3, 2), seed)
        row = tf.gather(tf.constant(table), tf.cast(draws[2, 0] * len(POLICY), tf.int32))
        for at in range(2):
            which, chance, level, other_level = tf.unstack(row[at])
            which = tf.cast(tf.where(draws[at, 0] < chance, which, 0), tf.int32)
            image, move = changed(image, which, tf.where(draws[at, 1] < 0.5, level, other_level))
            moves.append(move)
        return image, moves

    return MovingOp(op)


def level_of(name: str, magnitude: int) -> float:
    """Return the level at which one of `CHANGES` does what the authors' does at a magnitude."""
    share = magnitude / 10
    levels = {"colour": 2 * share - 1, "solarise": 1 - share, "posterise": 2 - int(4 * share) / 4}
    return levels.get(name, share)


def _in_numbers(name: str, chance: float, magnitude: int) -> list[float]:
    """Return a change's number and chance, and the two levels of which one is drawn."""
    level = level_of(name, magnitude)
    return [list(CHANGES).index(name), chance, level, level if name == "colour" else -level]
