"""Images and labels in arrays, or in a `.npz` file."""

import hashlib
import re
import zipfile
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import Location, local_copy
from keras_cnnfam.data.split import SPLIT_NAMES, WHITE, IndexedSplit, Source, Split, assemble_source

_CONTENTS = {
    **dict.fromkeys(("x", "image", "images", "data"), "images"),
    **dict.fromkeys(("y", "label", "labels", "target", "targets"), "labels"),
}
_EXPECTED = "x_train and y_train, and optionally x_test, y_test, x_val, y_val and class_names"
_MOST_UNNAMED_CLASSES = 100_000
_WHITES = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))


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


def load_arrays(path: Location, classes: int | None, identities: bool = False) -> Source:
    return labelled_arrays(read_arrays(path), path, classes, identities)


def labelled_arrays(
    arrays: dict[str, np.ndarray], path: object, classes: int | None, identities: bool = False
) -> Source:
    """Make a dataset of arrays of images and labels.

    `path` names the arrays in messages. `identities` are any labels, and may differ by set.
    """
    names = arrays.pop("class_names", None)
    keys = match_keys(list(arrays), path)
    images = {role: as_images(arrays[x], f"{x} in {path}") for role, (x, _) in keys.items()}
    labels = {role: _as_labels(arrays[y], f"{y} in {path}") for role, (_, y) in keys.items()}
    if identities and names is None:
        labels = {role: each.astype(str) for role, each in labels.items()}
        names = np.unique(np.concatenate([*labels.values()]))
    class_names = _class_names(names, labels["train"], classes, path)

    splits: dict[str, Split] = {}
    for role, (x, y) in keys.items():
        if len(images[role]) != len(labels[role]):
            counts = f"{len(images[role])} images in {x} but {len(labels[role])} labels in {y}"
            raise UsageError(f"{path} has {counts}.")
        channels = images["train"].shape[-1]
        if images[role].shape[-1] != channels:
            raise UsageError(f"{x} in {path} does not have the training set's {channels} channels.")
        splits[role] = ArraySplit(
            classes=len(class_names),
            channels=channels,
            pixels=Pixels(images[role]),
            white=white_of(images[role]),
            labels=_to_indices(labels[role], class_names, f"{y} in {path}"),
            rows=np.arange(len(labels[role])),
        )
    return assemble_source(class_names, splits, path)


def read_arrays(path: Location, skips_images: bool = False) -> dict[str, np.ndarray]:
    with local_copy(path) as file:
        if not zipfile.is_zipfile(file):
            raise UsageError(f"{path} is not a whole .npz file. Expected one with {_EXPECTED}.")
        try:
            with np.load(file, allow_pickle=False) as archive:
                pairs = find_keys(archive.files, path).values() if skips_images else ()
                skipped = {pair.get("images") for pair in pairs}
                return {x: np.asarray(archive[x]) for x in archive.files if x not in skipped}
        except UsageError:
            raise
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise UsageError(f"Cannot read {path} as plain arrays: {error}") from error


def find_keys(keys: list[str], path: object) -> dict[str, dict[str, str]]:
    """Find each set's "images" and "labels" keys, among names like x_train or trainX."""
    roles, contents = "|".join(SPLIT_NAMES), "|".join(_CONTENTS)
    found: dict[str, dict[str, str]] = {}
    for key in keys:
        match = re.fullmatch(f"({roles})?[ _-]?({contents})[ _-]?({roles})?", key.lower())
        if match:
            pair = found.setdefault(SPLIT_NAMES[match[1] or match[3] or "train"], {})
            if (other := pair.setdefault(_CONTENTS[match[2]], key)) != key:
                raise UsageError(f"{path} has both {other} and {key}. Keep one.")
    return found


def match_keys(keys: list[str], path: object) -> dict[str, tuple[str, str]]:
    found = find_keys(keys, path)
    if "train" not in found or any(len(pair) < 2 for pair in found.values()):
        raise UsageError(f"{path} holds {', '.join(keys) or 'nothing'}. Expected {_EXPECTED}.")
    return {role: (pair["images"], pair["labels"]) for role, pair in found.items()}


def as_images(array: np.ndarray, where: str) -> np.ndarray:
    if array.ndim not in (3, 4) or array.dtype.kind not in "uif" or not array.size:
        raise UsageError(
            f"{where} must be numbers of shape (images, height, width[, channels]); "
            f"got {array.dtype} {array.shape}."
        )
    if array.ndim == 3:
        array = array[..., None]
    if array.shape[1] <= 4 < array.shape[3]:
        raise UsageError(
            f"{where} has shape {array.shape}, which looks channels-first. "
            "Save it with .transpose(0, 2, 3, 1)."
        )
    if array.dtype == np.uint8:
        return array
    low, high = array.min(), array.max()
    if array.dtype.kind in "ui" and low >= 0 and WHITE < high <= _WHITES[-1]:
        return array.astype(np.float32)
    if not (low >= 0 and 1 < high <= WHITE):
        raise UsageError(
            f"{where} runs from {low:g} to {high:g}. Save raw pixels in 0..255, or whole "
            "numbers of up to 16 bits: the model normalises them itself."
        )
    return array.astype(np.float32 if array.dtype.kind == "f" else np.uint8)


def white_of(images: np.ndarray) -> int:
    """Return the largest value of the fewest bits, of 8 to 16, that hold these pixels."""
    brightest = WHITE if images.dtype == np.uint8 else images.max()
    return next(white for white in _WHITES if white >= brightest)


def _as_labels(array: np.ndarray, where: str) -> np.ndarray:
    """Return one whole number or one name for each image."""
    if array.dtype == object and all(isinstance(each, str) for each in array.flat):
        array = array.astype(str)  # as from a table's column
    is_text = array.dtype.kind in "US"
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    elif array.ndim == 2 and not is_text and is_one_hot(array):
        array = array.argmax(axis=1)
    if array.ndim != 1:
        raise UsageError(
            f"{where} must hold one label or one-hot row per image; got {array.shape}."
        )
    if is_text:
        return as_text(array)
    if array.dtype.kind not in "buif" or not (np.isfinite(array) & (array == array // 1)).all():
        raise UsageError(f"{where} must hold whole numbers or class names.")
    return array.astype(np.int64)


def is_one_hot(array: np.ndarray) -> bool:
    return bool(np.isin(array, (0, 1)).all() and (array.sum(axis=1) == 1).all())


def as_text(array: np.ndarray) -> np.ndarray:
    return np.char.decode(array, "utf-8") if array.dtype.kind == "S" else array.astype(str)


def _class_names(
    names: np.ndarray | None, train_labels: np.ndarray, classes: int | None, path: object
) -> list[str]:
    if names is not None:
        listed = as_text(names).ravel().tolist()
        if len(set(listed)) < len(listed) and train_labels.dtype.kind == "U":
            raise UsageError(f"class_names in {path} repeats a name.")
        return listed
    if train_labels.dtype.kind == "U":
        return np.unique(train_labels).tolist()
    count = classes or min(int(train_labels.max(initial=0)) + 1, _MOST_UNNAMED_CLASSES)
    return [str(index) for index in range(count)]


def _to_indices(labels: np.ndarray, class_names: list[str], where: str) -> np.ndarray:
    if labels.dtype.kind == "U":
        index_of = {name: index for index, name in enumerate(class_names)}
        if unknown := set(labels.tolist()) - index_of.keys():
            raise UsageError(f"{where} has the label {min(unknown)!r}, which is not a class.")
        return np.array([index_of[label] for label in labels], np.int64)
    outside = np.flatnonzero((labels < 0) | (labels >= len(class_names)))
    if outside.size:
        raise UsageError(
            f"{where} has the label {labels[outside[0]]} at row {outside[0]}, out of range for "
            f"{len(class_names)} classes (0 to {len(class_names) - 1}). Correct the labels, or "
            "the count: class_names in the file or, without those, the recipe's data.classes."
        )
    return labels
