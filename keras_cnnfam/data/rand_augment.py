"""RandAugment (Cubuk and others, 2020): a few changes to each image, drawn from fourteen."""

from collections.abc import Callable

import tensorflow as tf

from keras_cnnfam.data.changes import CHANGES, changed
from keras_cnnfam.data.warping import Moved, MovingOp

STRONGEST = 30

_CHOICES = list(CHANGES).index("equalise") + 1  # The rest are AutoAugment's alone.


def rand_augment(
    magnitude: float = 9, count: int = 2, chance: float = 1.0
) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    """Make random changes of colour or geometry, as RandAugment does.

    Args:
        magnitude: How strong they are, from 0 to 30.
        count: How many to make to each image.
        chance: That each of those is made.

    Returns:
        A function `(image, seed) -> image`.

    Example:
        op = cf.data.ops.rand_augment(9)
        changed = op(np.full((48, 64, 3), 128, "float32"), np.int64([0, 1]))
    """

    def op(image: tf.Tensor, seed: tf.Tensor) -> Moved:
        image, moves = tf.clip_by_value(image, 0, 255), []
        for draws in tf.unstack(tf.random.stateless_uniform((count, 2), seed)):
            # The first change is none at all.
            which = tf.cast(tf.where(draws[0] < chance, draws[0] / chance, 0) * _CHOICES, tf.int32)
            level = tf.where(draws[1] < 0.5, -1.0, 1.0) * magnitude / STRONGEST
            image, move = changed(image, tf.minimum(which, _CHOICES - 1), level)
            moves.append(move)
        return image, moves

    return MovingOp(op)
