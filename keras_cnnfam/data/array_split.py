"""Images in an array, as a `Split`."""

import functools
import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_cnnfam.data.depth import white_for
from keras_cnnfam.data.likeness.sketches import sketches_of
from keras_cnnfam.data.split import WHITE, IndexedSplit
from keras_cnnfam.formats.learnt import shortened


class Pixels:
    """Images that several splits share. Once TensorFlow has asked for them, it has the one copy."""

    def __init__(self, array: np.ndarray) -> None:
        self.array, self._tensor = array, None

    @functools.cached_property
    def sketches(self) -> np.ndarray:
        return sketches_of(self.array, white_of(self.array))

    @functools.cached_property
    def contents(self) -> np.ndarray:
        return shortened(hashlib.sha256(image.tobytes()).digest() for image in self.array)

    def gather(self, row: Any) -> Any:
        import tensorflow as tf

        if self._tensor is None:
            with tf.init_scope(), tf.device("CPU"):
                self._tensor = tf.constant(self.array)
            self.array = np.asarray(self._tensor)
        return tf.gather(self._tensor, row)


@dataclass(frozen=True, eq=False, kw_only=True)
class ArraySplit(IndexedSplit):
    pixels: Pixels

    def _image(self, row: Any, choose: Any) -> Any:
        import tensorflow as tf

        from keras_cnnfam.data.windows import cut

        pixels = cut(self.pixels.gather(row), choose)
        return pixels if self.white == WHITE else tf.cast(pixels, tf.float32) * WHITE / self.white

    def in_range(self) -> np.ndarray:
        """Return the whole store in 0..255."""
        stored = self.pixels.array
        return stored if self.white == WHITE else stored * np.float32(WHITE / self.white)

    def some_sides(self, count: int) -> list[tuple[int, int]]:
        return [self.pixels.array.shape[1:3]]

    def sketches(self) -> np.ndarray:
        return self.pixels.sketches[self.rows]

    def contents(self) -> np.ndarray:
        return self.pixels.contents[self.rows]

    def fingerprint(self) -> str:
        digest = hashlib.sha256(np.ascontiguousarray(self.pixels.array).data)
        digest.update(b"".join(each.tobytes() for each in (*self.columns.values(), self.rows)))
        return digest.hexdigest()


def white_of(images: np.ndarray) -> int:
    """Return the largest value of the fewest bits, of 8 to 16, that hold these pixels."""
    return WHITE if images.dtype == np.uint8 else white_for(images.max())
