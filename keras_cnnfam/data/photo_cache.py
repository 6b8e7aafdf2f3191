"""Decoded photos kept in memory, so that later epochs need not decode them again."""

import os
from collections.abc import Callable

import psutil
import tensorflow as tf

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.windows import ChooseWindow, cut

VARIABLE = "CNNFAM_CACHE_MB"
_MOST_BYTES, _SHARE_OF_FREE_MEMORY = 2 * 10**9, 1 / 8
_RGB = (None, None, 3)


def cache_limit() -> int:
    """Return how many bytes of photos a training set may keep."""
    if not (text := os.environ.get(VARIABLE, "").strip()):
        return int(min(_MOST_BYTES, _SHARE_OF_FREE_MEMORY * psutil.virtual_memory().available))
    if not text.isdecimal():
        raise UsageError(f"{VARIABLE} takes a whole number of megabytes, or 0; got {text!r}.")
    return int(text) * 10**6


class PhotoCache:
    """Holds the first photos that fit. Their pixels are the decoder's, so no result changes."""

    def __init__(self, limit: int) -> None:
        self._limit = min(limit, tf.int64.max)
        # Tables, since a variable would be mirrored onto the accelerators.
        with tf.init_scope(), tf.device("CPU"):
            table = tf.lookup.experimental.MutableHashTable
            options = {"checkpoint": False, "experimental_is_anonymous": True}
            # Optionals, which share their tensor, where a string of it would be copied.
            self._pixels = table(tf.int64, tf.variant, tf.raw_ops.OptionalNone(), **options)
            self._bytes = table(tf.int64, tf.int64, 0, **options)

    def read(
        self,
        row: tf.Tensor,
        decode: Callable[[ChooseWindow | None], tf.Tensor],
        choose: ChooseWindow | None,
    ) -> tf.Tensor:
        """Return `decode(choose)`, from memory if this row's photo is there."""
        held, total = self._pixels.lookup(row), tf.constant(0, tf.int64)

        def recall() -> tf.Tensor:
            kind = {"output_types": [tf.uint8], "output_shapes": [_RGB]}
            return cut(tf.raw_ops.OptionalGetValue(optional=held, **kind)[0], choose)

        def store(whole: tf.Tensor) -> tf.Tensor:
            self._pixels.insert(row, tf.raw_ops.OptionalFromValue(components=[whole]))
            self._bytes.insert(total, self._bytes.lookup(total) + tf.size(whole, tf.int64))
            return cut(whole, choose)

        def fetch() -> tf.Tensor:
            has_room = self._bytes.lookup(total) < self._limit
            # One call for both cases, since the decoder takes a second to trace.
            image = decode(choose and _whole_if(has_room, choose))
            return tf.cond(has_room, lambda: store(image), lambda: image)

        is_held = tf.raw_ops.OptionalHasValue(optional=held)
        return tf.ensure_shape(tf.cond(is_held, recall, fetch), _RGB)


def _whole_if(condition: tf.Tensor, choose: ChooseWindow) -> ChooseWindow:
    return lambda sides: tf.where(condition, tf.pad(sides, [(2, 0)]), choose(sides))
