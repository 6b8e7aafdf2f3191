"""Images and labels in arrays, or in a `.npz` file."""

import re
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import Location, local_copy
from keras_cnnfam.data.array_split import ArraySplit, Pixels, white_of
from keras_cnnfam.data.depth import WHITES
from keras_cnnfam.data.readers.roles import ROLE_OF
from keras_cnnfam.data.split import VECTOR_KINDS, WHITE, Kind, Opened

_NAME_KEYS = ("class_names", "columns", "names")
_CONTENTS = {
    **dict.fromkeys(("x", "image", "images", "data"), "images"),
    **dict.fromkeys(("y", "label", "labels", "target", "targets"), "labels"),
}
_EXPECTED = "x_train and y_train, and optionally x_test, y_test, x_val, y_val and class_names"
_MOST_UNNAMED_CLASSES = 100_000


def as_arrays(data: Any) -> dict[str, np.ndarray]:
    """Return arrays that are in memory under the names of a `.npz` file."""
    if isinstance(data, tuple | list) and len(data) == 2:
        is_nested = all(isinstance(each, tuple) and len(each) == 2 for each in data)
        values = [*data[0], *data[1]] if is_nested else data
        data = dict(zip(("x_train", "y_train", "x_test", "y_test"), values, strict=False))
    if not isinstance(data, Mapping):
        raise UsageError(
            "Data is a path, a pair of images and labels, two such pairs, or a dict of arrays; got "
            f"{type(data).__name__}."
        )
    try:
        return {str(key): np.asarray(value) for key, value in data.items()}
    except ValueError as error:
        raise UsageError(f"Images in memory must all have one shape: {error}") from error


def read_arrays(path: Location) -> dict[str, np.ndarray]:
    with local_copy(path) as file:
        if not zipfile.is_zipfile(file):
            raise UsageError(f"{path} is not a whole .npz file. Expected one with {_EXPECTED}.")
        try:
            with np.load(file, allow_pickle=False) as archive:
                return {key: np.asarray(archive[key]) for key in archive.files}
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise UsageError(f"Cannot read {path} as plain arrays: {error}") from error


def open_arrays(
    arrays: Mapping[str, np.ndarray], kind: Kind, origin: object, classes: int | None = None
) -> Opened:
    """Open arrays that have a `.npz` file's names. `origin` names them in messages.

    Targets that are not classes or identities are left as they are, for `converting` to check.
    """
    keys = match_keys(list(arrays), origin)
    sets = {role: array_split(arrays[x], f"{x} in {origin}") for role, (x, _) in keys.items()}
    for role, (x, y) in keys.items():
        images, labels, channels = len(sets[role]), np.atleast_1d(arrays[y]), sets["train"].channels
        if images != len(labels):
            raise UsageError(
                f"{origin} has {images} images in {x} but {len(labels)} labels in {y}."
            )
        if sets[role].channels != channels:
            raise UsageError(
                f"{x} in {origin} does not have the training set's {channels} channels."
            )

    if kind in VECTOR_KINDS:
        stored = next((arrays[key] for key in _NAME_KEYS if key in arrays), np.array([], str))
        targets = {role: {"target": arrays[y]} for role, (_, y) in keys.items()}
        unchecked = {role: replace(sets[role], targets=targets[role]) for role in sets}
        return Opened("other", tuple(as_text(stored).ravel().tolist()), unchecked)

    where = {role: f"{y} in {origin}" for role, (_, y) in keys.items()}
    given = {role: _as_labels(arrays[y], where[role]) for role, (_, y) in keys.items()}
    listed = arrays.get("class_names")
    if kind == "identities" and listed is None:
        given = {role: labels.astype(str) for role, labels in given.items()}
        listed = np.unique(np.concatenate(list(given.values())))
    names = _class_names(listed, given["train"], classes, origin)
    for role, split in sets.items():
        labels = _to_indices(given[role], names, where[role])
        sets[role] = replace(split, kind="classes", labels=labels, classes=len(names))
    return Opened("classes", tuple(names), sets)


def array_split(images: np.ndarray, where: str) -> ArraySplit:
    """Return a split of these images, with no targets yet."""
    pixels = as_images(images, where)
    return ArraySplit(
        kind="other",
        pixels=Pixels(pixels),
        rows=np.arange(len(pixels)),
        labels=np.zeros(len(pixels), np.int64),
        classes=1,
        channels=pixels.shape[-1],
        white=white_of(pixels),
    )


def find_keys(keys: list[str], path: object) -> dict[str, dict[str, str]]:
    """Find each set's "images" and "labels" keys, among names like x_train or trainX."""
    roles, contents = "|".join(ROLE_OF), "|".join(_CONTENTS)
    found: dict[str, dict[str, str]] = {}
    for key in keys:
        match = re.fullmatch(f"({roles})?[ _-]?({contents})[ _-]?({roles})?", key.lower())
        if match:
            pair = found.setdefault(ROLE_OF[match[1] or match[3] or "train"], {})
            other = pair.setdefault(_CONTENTS[match[2]], key)
            if other != key:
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
    if array.dtype.kind in "ui" and low >= 0 and WHITE < high <= WHITES[-1]:
        return array.astype(np.float32)
    if not (low >= 0 and 1 < high <= WHITE):
        raise UsageError(
            f"{where} runs from {low:g} to {high:g}. Save raw pixels in 0..255, or whole "
            "numbers of up to 16 bits: the model normalises them itself."
        )
    return array.astype(np.float32 if array.dtype.kind == "f" else np.uint8)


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
        unknown = set(labels.tolist()) - index_of.keys()
        if unknown:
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
