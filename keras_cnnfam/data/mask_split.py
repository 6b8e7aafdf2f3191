"""Image files with masks, as a `Split`."""

import hashlib
import io
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import tensorflow as tf
from PIL import Image

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.file_split import FileSplit
from keras_cnnfam.data.split import Example, Kind
from keras_cnnfam.data.windows import ChooseWindow, cut
from keras_cnnfam.formats.legend import VOID, Legend

_MOST_CANDIDATES = 256  # along a side of a mask, for a crop's centre


@dataclass(frozen=True, eq=False, kw_only=True)
class MaskSplit(FileSplit):
    """Its examples have a "mask" of labels, at the upright photo's size.

    Attributes:
        masks: For each photo, a PNG of its own numbers, so that they all fit in memory.
        tables: For each photo, the label of each of its numbers.
        areas: For each photo, the pixels of each of its numbers.
        crop: The height and width of a random part to give, in place of the whole photo.
    """

    masks: tf.Tensor
    tables: np.ndarray
    areas: np.ndarray
    legend: Legend
    crop: tuple[int, int] | None = None
    kind: Kind = "masks"
    spatial: Mapping[str, str] = field(default_factory=lambda: {"mask": "mask"})

    def records(self, shuffle_seed: tf.Tensor | None = None) -> tf.data.Dataset:
        """A record is a row, and a seed for its crop. A row that repeats is augmented anew."""
        seed = tf.zeros(2, tf.int64) if shuffle_seed is None else shuffle_seed
        rows = super().records(shuffle_seed).enumerate()
        return rows.map(lambda at, pair: (at, tf.stack([pair[1], seed[0], at])))

    def example(self, record: tf.Tensor, choose: ChooseWindow | None = None) -> Example:
        row, numbers = record[0], tf.io.decode_png(self.masks[record[0]], 1)[..., 0]
        if self.crop:
            window, sides = self._window(numbers, record), tf.shape(numbers)
            numbers = cut(numbers, lambda _: window)

            def choose(decoded: tf.Tensor) -> tf.Tensor:  # A large photo is decoded smaller.
                return tf.maximum(
                    window * tf.tile(decoded, [2]) // tf.tile(sides, [2]), (0, 0, 1, 1)
                )

        mask = tf.gather(tf.gather(self.tables, row), tf.cast(numbers, tf.int32))
        return super().example(row, choose) | {"mask": mask}

    def _window(self, numbers: tf.Tensor, record: tf.Tensor) -> tf.Tensor:
        """Return a window around some pixel. Every class in the photo is as likely to be its."""
        sides = tf.shape(numbers)
        step, crop = 1 + tf.reduce_max(sides) // _MOST_CANDIDATES, tf.minimum(self.crop, sides)
        coarse = tf.cast(numbers[::step, ::step], tf.int32)
        labels = tf.gather(tf.cast(tf.gather(self.tables, record[0]), tf.int32), coarse)
        counts = tf.cast(tf.gather(tf.math.bincount(labels), labels), tf.float32)
        odds = tf.where(labels == VOID, -50.0, -tf.math.log(counts))
        at = tf.random.stateless_categorical(tf.reshape(odds, (1, -1)), 1, record[1:], tf.int32)
        pixel = step * tf.unravel_index(at[0, 0], tf.shape(coarse))
        inside = tf.random.stateless_uniform([2], -record[1:], 0.1, 0.9) * tf.cast(crop, tf.float32)
        corner = tf.clip_by_value(pixel - tf.cast(inside, tf.int32), 0, sides - crop)
        return tf.concat([corner, crop], 0)

    def for_resizing_to(self, side: int) -> Self:
        if not self.crop:
            return super().for_resizing_to(side)
        zoom = max(map(min, self.some_sides(_MOST_CANDIDATES))) / max(self.crop)
        return replace(self, least_side=math.ceil(side * max(1, zoom)))

    def mask_at(self, position: int) -> np.ndarray:
        row = self.rows[position]
        return self.tables[row][np.asarray(Image.open(io.BytesIO(self.masks[row].numpy())))]

    def pixels_by_class(self) -> np.ndarray:
        """Return a row for each image."""
        pairs = zip(self.tables[self.rows], self.areas[self.rows], strict=True)
        return np.array([np.bincount(x, y, VOID + 1)[: self.classes] for x, y in pairs], np.int64)

    def class_counts(self) -> np.ndarray:
        """Return the number of images that show each class."""
        return np.count_nonzero(self.pixels_by_class(), axis=0)

    def require_marks(self, class_counts: np.ndarray, origin: str) -> None:
        if np.count_nonzero(class_counts) < 2:
            raise UsageError(f"The training masks of {origin} mark nothing: all have one value.")

    def relabelled(self, new_labels: np.ndarray, classes: int) -> Self:
        new = np.full(VOID + 1, VOID, np.uint8)
        new[: len(new_labels)] = new_labels
        return replace(self, tables=new[self.tables], classes=classes)

    def fingerprint(self) -> str:
        # Not of the PNGs, which another release of zlib would pack otherwise.
        areas: Any = self.pixels_by_class()
        return hashlib.sha256(super().fingerprint().encode() + areas.tobytes()).hexdigest()
