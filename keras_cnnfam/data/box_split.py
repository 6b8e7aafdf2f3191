"""Image files with boxes, as a `Split`."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import tensorflow as tf

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.file_split import FileSplit
from keras_cnnfam.data.split import Example, Kind
from keras_cnnfam.data.windows import ChooseWindow

# An image's objects are rows of: four corners as fractions of its sides, the class, whether it is
# a crowd, whether it is difficult, and its area in pixels.
COLUMNS = 8
CLASS, CROWD = 4, 5


def box_targets(objects: tf.Tensor, most: int) -> Example:
    """Return an image's objects by name, padded to `most` with the label -1."""
    room = most - tf.shape(objects)[0]
    padded = tf.ensure_shape(tf.pad(objects, [[0, room], [0, 0]]), (most, COLUMNS))
    labels, crowd, difficult, area = tf.unstack(padded[:, CLASS:], axis=1)
    labels = tf.where(tf.range(most) < most - room, tf.cast(labels, tf.int32), -1)
    flags = {"crowd": tf.cast(crowd, tf.int32), "difficult": tf.cast(difficult, tf.int32)}
    return {"boxes": padded[:, :CLASS], "labels": labels, "area": area, **flags}


@dataclass(frozen=True, eq=False, kw_only=True)
class BoxSplit(FileSplit):
    """Its examples have `box_targets`, and the upright photo's height and width as "size"."""

    objects: tf.RaggedTensor
    most: int
    image_ids: Sequence[Any]
    category_ids: Mapping[str, Any]
    kind: Kind = "boxes"

    def example(self, record: tf.Tensor, choose: ChooseWindow | None = None) -> Example:
        first, end = tf.unstack(tf.gather(self.objects.row_splits, [record, record + 1]))
        return super().example(record) | box_targets(self.objects.values[first:end], self.most)

    def sizes_and_objects(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        values, starts = self.objects.values.numpy(), self.objects.row_splits.numpy()
        for row in self.rows:
            yield self.targets["size"][row], values[starts[row] : starts[row + 1]]

    def class_counts(self) -> np.ndarray:
        """Return the number of boxes of each class."""
        return self.counted().targets["target"].sum(axis=0).astype(np.int64)

    def require_marks(self, class_counts: np.ndarray, origin: str) -> None:
        if not class_counts.any():
            raise UsageError(f"{origin} has no boxes in its training images.")

    def relabelled(self, new_labels: np.ndarray, classes: int) -> Self:
        values = self.objects.values.numpy()
        values[:, CLASS] = new_labels[values[:, CLASS].astype(int)]
        with tf.device("CPU"):
            return replace(self, objects=self.objects.with_values(values), classes=classes)

    def counted(self) -> FileSplit:
        """Return the images without their boxes. Each target counts the boxes of every class."""
        counts = np.zeros((len(self.labels), self.classes), np.float32)
        for row, (_, objects) in zip(self.rows, self.sizes_and_objects(), strict=True):
            counts[row] = np.bincount(objects[:, CLASS].astype(int), minlength=self.classes)
        plain = FileSplit(**{each.name: getattr(self, each.name) for each in fields(FileSplit)})
        return replace(plain, kind="other", classes=1, targets={"target": counts})

    def fingerprint(self) -> str:
        objects = b";".join(each.tobytes() for _, each in self.sizes_and_objects())
        return hashlib.sha256(super().fingerprint().encode() + objects).hexdigest()
