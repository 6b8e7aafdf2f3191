"""A user's op cannot say how it moves pixels, so with spatial targets it is tried on a mark."""

from collections.abc import Sequence

import tensorflow as tf

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.ops import ExampleOp, Op
from keras_cnnfam.data.split import Split
from keras_cnnfam.data.warping import MovingOp
from keras_cnnfam.data.windows import WindowOp

_TRIES = 100


def require_targets_can_follow(split: Split, ops: Sequence[Op], mixes: bool) -> None:
    """Refuse augmentation that would leave the split's spatial targets behind."""
    names = ", ".join(split.spatial)
    if mixes:
        raise UsageError(f"Mixup and CutMix cannot blend {names}. Set both to 0.")
    image = tf.zeros((*split.some_sides(1)[0], split.channels))
    for op in ops:
        is_ours = isinstance(op, MovingOp | WindowOp) or op.__module__ == ExampleOp.__module__
        if isinstance(op, ExampleOp) or (not is_ours and _moves_pixels(op, image.shape)):
            raise UsageError(
                f"The op {getattr(op, '__name__', type(op).__name__)} moves pixels, and {names} "
                "cannot follow it. Move pixels only with the ops of cf.data.ops, unwrapped."
            )
        image = op(image, tf.zeros(2, tf.int64))


def _moves_pixels(op: Op, shape: tf.TensorShape) -> bool:
    """Return whether brightening one pixel ever changes the op's result far more somewhere else."""
    grey = tf.fill(shape, 64.0)
    for attempt in range(_TRIES):
        seed = tf.constant([attempt, 0], tf.int64)
        place = tf.random.stateless_uniform([2], seed + 1, 0, tf.int32.max, tf.int32) % shape[:2]
        marked = tf.tensor_scatter_nd_update(grey, [place], [[255.0] * shape[2]])
        change = tf.cast(op(marked, seed), tf.float32) - tf.cast(op(grey, seed), tf.float32)
        # A change of every pixel alike, as of brightness or contrast, is no move.
        change = tf.reduce_sum(tf.abs(change - tf.reduce_mean(change, (0, 1))), -1)
        if change.shape != shape[:2] or tf.gather_nd(change, place) + 1 < tf.reduce_max(change) / 4:
            return True
    return False
