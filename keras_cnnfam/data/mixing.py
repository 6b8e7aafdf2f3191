"""Mixup and CutMix. Each image has its own draws, and mixes with the one before it in the batch."""

import tensorflow as tf

from keras_cnnfam.data.split import Example


def draw_mix(seed: tf.Tensor, mixup: float, cutmix: float) -> tf.Tensor:
    """Draw one image's mix: whether it is cut, its partner's share, and the box's centre."""
    uniform_seed, gamma_seed = tf.unstack(tf.random.split(seed))
    uniform = tf.random.stateless_uniform([3], uniform_seed)
    is_cut = uniform[0] < (0.5 if mixup and cutmix else float(bool(cutmix)))
    alpha = tf.where(is_cut, tf.constant(cutmix, tf.float64), tf.constant(mixup, tf.float64))
    gammas = tf.random.stateless_gamma([2], gamma_seed, alpha, dtype=tf.float64)
    share = tf.cast(gammas[0] / tf.reduce_sum(gammas), tf.float32)  # Beta(alpha, alpha)
    return tf.stack([tf.cast(is_cut, tf.float32), share, uniform[1], uniform[2]])


def mix(batch: Example, draws: tf.Tensor) -> Example:
    """Blend "image", and "target" if the batch has one."""
    images = batch["image"]
    is_cut, share, row, column = tf.unstack(draws[:, :, None], axis=1)

    def within_box(length: int, centre: tf.Tensor) -> tf.Tensor:
        positions = (tf.range(length, dtype=tf.float32) + 0.5) / length
        return tf.cast(tf.abs(positions - centre) < tf.sqrt(share) / 2, tf.float32)

    rows, columns = within_box(images.shape[1], row), within_box(images.shape[2], column)
    box = rows[:, :, None] * columns[:, None, :]
    weights = tf.where(is_cut[:, :, None] > 0, box, share[:, :, None])
    mixed = {"image": images + weights[..., None] * (tf.roll(images, 1, axis=0) - images)}
    if (targets := batch.get("target")) is not None:
        # A box may overhang the border, so the target follows the pixels rather than the draw.
        shares = tf.reduce_mean(weights, axis=(1, 2))[:, None]
        mixed["target"] = targets + shares * (tf.roll(targets, 1, axis=0) - targets)
    return batch | mixed
