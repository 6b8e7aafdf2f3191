"""A dataset from arrays in memory, with targets of any kind."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.listing import Entry
from keras_cnnfam.data.readers.arrays import array_split
from keras_cnnfam.data.split import IndexedSplit, Opened, Source, Split
from keras_cnnfam.data.splits.training import as_source

Columns = Mapping[str, Any]

_KINDS_BY_NAME = {
    **dict.fromkeys(("mask", "masks"), "mask"),
    **dict.fromkeys(("box", "boxes", "bbox", "bboxes"), "boxes"),
    **dict.fromkeys(("point", "points", "keypoint", "keypoints"), "points"),
    **dict.fromkeys(("landmark", "landmarks"), "points"),
}


def from_arrays(
    train: Columns,
    test: Columns | None = None,
    validation: Columns | None = None,
    *,
    spatial: Mapping[str, str] | None = None,
) -> Source:
    """Make a dataset for a task of your own. For images with classes, use `load`.

    Args:
        train: Under "image", an array of pixels in 0..255 or a list of image files. Under any other
            names, arrays of numbers with a row for each image. Batches have the same names.
        test: The test set, in the same form. Without it or `validation`, a tenth of `train` is set
            aside.
        validation: The validation set, in the same form. Without it, a recipe's `data.holdout` sets
            one aside.
        spatial: The targets that move with the pixels, such as `{"road": "mask"}`; `{}` for none.
            A kind is "mask", "boxes" (xmin, ymin, xmax, ymax) or "points" (x, y). By default, those
            of the images' height and width, or named mask, box, bbox, point, keypoint or landmark
            (or the plural) with a shape that fits. See docs/reference/augmentations.md.

    Returns:
        A `Source`, for `train` or a task's `load_data`.

    Example:
        images, ages = np.random.randint(0, 256, (40, 16, 16, 3)), np.random.uniform(0, 90, 40)
        source = cf.data.from_arrays({"image": images, "age": ages})
    """
    given, splits = {"train": train, "test": test, "validation": validation}, dict[str, Split]()
    for role, columns in given.items():
        if columns is None:
            continue
        if "image" not in columns or set(columns) != set(train):
            raise UsageError(f"Each set needs 'image' and the same names; {role} has {[*columns]}.")
        split = without_classes(columns["image"], f"The {role} images")
        targets = {name: rows for name, rows in columns.items() if name != "image"}
        if spatial is None:
            kinds = {name: _plain_kind(name, rows, split) for name, rows in targets.items()}
            spatial = {name: kind for name, kind in kinds.items() if kind}
        for name, kind in spatial.items():
            if not _fits(kind, targets.get(name)):
                raise UsageError(
                    f"{name!r} in {role} is not {kind!r}. For each image, a 'mask' is (height, "
                    "width[, channels]), 'boxes' are ([count,] 4) and 'points' are ([count,] 2)."
                )
        for name, column in targets.items():
            rows = _stacked(column, spatial.get(name), f"{name!r} in {role}")
            fits = rows.dtype.kind in "buif" and rows.shape[:1] == (len(split),)
            if not (fits and np.isfinite(rows).all()):
                raise UsageError(f"{name!r} in {role} must be {len(split)} rows of finite numbers.")
            if spatial.get(name) == "boxes" and (rows[..., 2:4] < rows[..., :2]).any():
                raise UsageError(f"{name!r} in {role} must be xmin, ymin, xmax, ymax, in order.")
            targets[name] = rows.astype(np.float32) if rows.dtype.kind == "f" else rows
        splits[role] = replace(split, targets=targets, spatial=dict(spatial))
    return as_source(Opened("other", (), splits).with_one_white())


def _shapes(rows: Any) -> set[tuple[int, ...]]:
    """Return the shapes that a target has for one image."""
    return set(map(np.shape, rows)) if isinstance(rows, list | tuple) else {np.shape(rows)[1:]}


def _plain_kind(name: str, rows: Any, split: Split) -> str | None:
    """Return the kind of a target that is spatial by its name, or by having the images' sides."""
    kind = _KINDS_BY_NAME.get(name.lower())
    if kind and _fits(kind, rows):
        return kind
    if _fits("mask", rows) and {x[:2] for x in _shapes(rows)} == {*split.some_sides(len(split))}:
        return "mask"
    return None


def _fits(kind: str, rows: Any) -> bool:
    shape = min(_shapes(rows), key=len, default=())
    if kind == "mask":
        return len(shape) in (2, 3)
    if kind not in ("boxes", "points") or not shape:
        return False
    further = shape[-1] - (4 if kind == "boxes" else 2)
    # One long row is more likely several points end to end than one with many further columns.
    return further in (0, 1) if len(shape) == 1 else further >= 0


def _stacked(rows: Any, kind: str | None, where: str) -> np.ndarray:
    """Return one array. Masks of several sizes are enlarged to the largest height and width."""
    shapes = _shapes(rows)
    if len(shapes) < 2:
        return np.asarray(rows)
    if kind != "mask" or len({shape[2:] for shape in shapes}) > 1:
        raise UsageError(f"{where} needs one shape for all images. Pad boxes and points with -1.")
    y, x = ((np.arange(side) + 0.5) / side for side in np.max([*shapes], 0)[:2])
    masks = map(np.asarray, rows)
    return np.stack([m[np.int64(y[:, None] * len(m)), np.int64(x * m.shape[1])] for m in masks])


def without_classes(images: Any, origin: object, skip_unreadable: bool = False) -> IndexedSplit:
    """Return a split of an array of pixels, or of a list of files."""
    if len(images) and isinstance(images[0], str | os.PathLike):
        # Imported only when needed: arrays must open without TensorFlow.
        from keras_cnnfam.data.file_split import FileSplit
        from keras_cnnfam.data.readers.files import check_files

        listed = [Entry(Path(file).expanduser()) for file in images]
        checked = check_files(listed, Path(str(origin)), skip_unreadable)
        return FileSplit.of([file for _, file in checked], kind="other")
    return array_split(np.asarray(images), str(origin))
