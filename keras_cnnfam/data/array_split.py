"""Images in an array, as a `Split`."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_cnnfam.data.split import WHITE, IndexedSplit


class Pixels:
    """Images that several splits share. Once TensorFlow has asked for them, it has the one copy."""

    def __init__(self, array: np.ndarray) -> None:
        self.array, self._tensor = array, None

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

    def fingerprint(self) -> str:
        digest = hashlib.sha256(np.ascontiguousarray(self.pixels.array).data)
        digest.update(b"".join(each.tobytes() for each in (*self.columns.values(), self.rows)))
        return digest.hexdigest()
