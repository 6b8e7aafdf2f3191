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


def from_arrays(
    train: Columns, test: Columns | None = None, validation: Columns | None = None
) -> Source:
    """Make a dataset for a task of your own. For images with classes, use `load`.

    Args:
        train: Under "image", an array of pixels in 0..255 or a list of image files. Under any other
            names, arrays of numbers with a row for each image. Batches have the same names.
        test: The test set, in the same form. Without it or `validation`, a tenth of `train` is set
            aside.
        validation: The validation set, in the same form. Without it, a recipe's `data.holdout` sets
            one aside.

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
        targets = {name: np.asarray(rows) for name, rows in columns.items() if name != "image"}
        for name, rows in targets.items():
            fits = rows.dtype.kind in "buif" and rows.shape[:1] == (len(split),)
            if not (fits and np.isfinite(rows).all()):
                raise UsageError(f"{name!r} in {role} must be {len(split)} rows of finite numbers.")
            targets[name] = rows.astype(np.float32) if rows.dtype.kind == "f" else rows
        splits[role] = replace(split, targets=targets)
    return as_source(Opened("other", (), splits).with_one_white())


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
