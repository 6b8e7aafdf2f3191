"""From listed files and their targets to splits that share one store."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.annotations.finding import list_annotated
from keras_cnnfam.data.box_source import open_splits
from keras_cnnfam.data.box_split import CLASS
from keras_cnnfam.data.file_source import check_files, without_leaks
from keras_cnnfam.data.file_split import FileSplit
from keras_cnnfam.data.groups import with_groups
from keras_cnnfam.data.listing import Labelled, Listing
from keras_cnnfam.data.split import Split
from keras_cnnfam.data.targets.listed import Kind, Listed, Opened


def open_files(listed: Listed, origin: Path, skip_unreadable: bool) -> Opened:
    listing: Listing = {}
    # The row stands in for a class, so that it comes through the checks with its file.
    for row, (role, path) in enumerate(zip(listed.roles, listed.paths, strict=True)):
        listing.setdefault(role, []).append(Labelled(path, str(row)))
    checked = check_files(listing, origin, skip_unreadable)

    def describe(row: str) -> str:
        pairs = zip(listed.names, listed.values[int(row)], strict=True)
        return ", ".join(name if x is np.True_ else f"{name} {x:g}" for name, x in pairs if x)

    members = [
        (role, file, int(row))
        for role, files in without_leaks(checked, describe).items()
        for file, row in files
    ]
    values = listed.values[[row for *_, row in members]].astype(np.float32)
    whole = FileSplit.of([(file, "") for _, file, _ in members], [""])
    roles = np.array([role for role, *_ in members])
    splits = {
        role: replace(whole, targets={"target": values}, rows=np.flatnonzero(roles == role))
        for role in listing
        if role in roles
    }
    if "train" in listing and "train" not in splits:
        raise UsageError(f"Every training image of {origin} is also in its other sets.")
    return Opened(tuple(listed.names), {**with_groups(splits, origin)})


def open_boxes(path: Path, kind: Kind, skip_unreadable: bool) -> Opened:
    """Open images with boxes, for tags or numbers.

    An image's tags are the classes of its boxes, and its numbers are their counts.
    """
    names, with_boxes = open_splits(list_annotated(path), path, skip_unreadable)
    splits: dict[str, Split] = {}
    for role, split in with_boxes.items():
        plain: dict[str, Any] = {x.name: getattr(split, x.name) for x in fields(FileSplit)}
        counts = np.zeros((len(plain["labels"]), len(names)), np.float32)
        for row, (_, objects) in zip(plain["rows"], split.sizes_and_objects(), strict=True):
            counts[row] = np.bincount(objects[:, CLASS].astype(int), minlength=len(names))
        targets = {"target": np.minimum(counts, 1) if kind == "tags" else counts}
        splits[role] = replace(FileSplit(**plain), classes=1, has_boxes=False, targets=targets)
    return Opened(tuple(names), splits)
