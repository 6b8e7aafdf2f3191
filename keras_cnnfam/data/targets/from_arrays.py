"""Targets in arrays: of a `.npz` file, in memory, or in a `Source`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.arrays import as_text, match_keys
from keras_cnnfam.data.columns import without_classes
from keras_cnnfam.data.split import IndexedSplit, Source, Split
from keras_cnnfam.data.targets import places
from keras_cnnfam.data.targets.listed import Kind, Opened, unnamed_values
from keras_cnnfam.data.text_files import as_heading

_NAME_KEYS = ("class_names", "columns", "names")


def open_arrays(arrays: Mapping[str, np.ndarray], kind: Kind, origin: object) -> Opened:
    """Open arrays of images and targets.

    `arrays` have a `.npz` file's names, such as x_train and y_train.
    """
    splits: dict[str, Split] = {}
    for role, (x, y) in match_keys(list(arrays), origin).items():
        split = without_classes(arrays[x], f"{x} in {origin}")
        values = as_targets(arrays[y], kind, f"{y} in {origin}")
        if len(values) != len(split):
            raise UsageError(f"{origin} has {len(split)} images in {x} but {len(values)} in {y}.")
        splits[role] = replace(split, targets={"target": values})
    stored = next((as_text(arrays[key]).ravel() for key in _NAME_KEYS if key in arrays), None)
    return _named(splits, () if stored is None else stored.tolist(), kind, origin)


def open_given(source: Source, kind: Kind) -> Opened:
    """Take the targets from what `load` or `from_arrays` gave: its classes, or other columns."""
    names, splits = list(source.class_names), dict[str, Split]()
    if source.train.has_target and names:
        return Opened(source.class_names, source.as_found)
    for role, split in source.as_found.items():
        if not isinstance(split, IndexedSplit) or split.has_boxes:
            raise UsageError(f"To read {kind} from this data, give its path.")
        if not split.targets:
            values = np.eye(len(names), dtype=bool)[split.labels]
        elif len(split.targets) == 1:
            (values,) = split.targets.values()
            names = names or ([*split.targets] if values.ndim == 1 else [])
        else:
            names = sorted(split.targets)
            values = np.column_stack([split.targets[name] for name in names])
        if not split.targets and kind != "tags":
            raise UsageError(f"This data has classes, not {kind}. See `cf.data.from_arrays`.")
        if kind == "places" and (order := places.place_columns([*map(as_heading, names)])):
            values, names = values[:, order], list(places.NAMES)
        targets = {"target": as_targets(values, kind, f"The {role} targets")}
        splits[role] = replace(split, labels=0 * split.labels, classes=1, targets=targets)
    return _named(splits, names, kind, "The data")


def as_targets(array: np.ndarray, kind: Kind, where: str) -> np.ndarray:
    """Return a row of float32 for each image."""
    if array.dtype.kind not in "buif" or array.ndim not in (1, 2) or not np.isfinite(array).all():
        raise UsageError(f"{where} must hold a finite number, or a row of them, for each image.")
    values = array.reshape(len(array), -1)
    if kind == "tags" and not np.isin(values, (-1, 0, 1)).all():
        raise UsageError(f"{where} must have a column for each tag, with 1 for yes and 0 or -1.")
    if kind == "places":
        if values.shape[1] != len(places.NAMES):
            raise UsageError(f"{where} must have a latitude and a longitude for each image.")
        places.require_on_earth(values, where)
    return (values > 0 if kind == "tags" else values).astype(np.float32)


def _named(splits: dict[str, Split], names: Sequence[str], kind: Kind, origin: object) -> Opened:
    widths = {x.targets["target"].shape[1] for x in splits.values() if isinstance(x, IndexedSplit)}
    unnamed = [*map(str, range(max(widths)))] if kind == "tags" else unnamed_values(max(widths))
    names = places.NAMES if kind == "places" else names or unnamed
    if widths != {len(names)}:
        raise UsageError(f"{origin} has {len(names)} names for {sorted(widths)} columns of {kind}.")
    return Opened(tuple(names), splits)
