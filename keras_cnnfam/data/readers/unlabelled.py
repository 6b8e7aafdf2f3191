"""Images for a task that does not need their labels."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.listing import Entry, Listing, entries, files_under, subfolders
from keras_cnnfam.data.pillow_decoding import has_image_suffix
from keras_cnnfam.data.readers.arrays import array_split, find_keys
from keras_cnnfam.data.readers.roles import ROLE_OF, tested_role
from keras_cnnfam.data.split import Opened


def list_unsorted(folder: Path) -> Listing | None:
    """List a folder's files, or return None if they are sorted into classes."""
    if not _is_unsorted(folder):
        return None
    files = files_under(folder)
    if not files:
        raise UsageError(f"{folder} has no images.")
    return Listing([Entry(file) for file in files], is_by_folder=True)


def open_without_classes(arrays: Mapping[str, np.ndarray], origin: str) -> Opened | None:
    """Open arrays' images, or return None if there is a class for every one.

    Labels of the tested set that are rows of yes and no become its "attributes".
    """
    keys = find_keys(list(arrays), origin)
    if set(arrays) == {"arr_0"}:  # This is what np.savez(path, images) writes.
        keys = {"train": {"images": "arr_0"}}
    if "images" not in keys.get("train", {}):
        return None
    labels = {role: arrays.get(pair.get("labels", "")) for role, pair in keys.items()}
    if all(each is not None and not _are_attributes(each) for each in labels.values()):
        return None

    images = {role: pair["images"] for role, pair in keys.items() if "images" in pair}
    sets = {role: array_split(arrays[key], f"{key} in {origin}") for role, key in images.items()}
    role = tested_role(sets)
    truth, count = labels[role], len(sets[role])
    if truth is not None and _are_attributes(truth):
        if len(truth) != count:
            raise UsageError(f"{origin} has {count} {role} images but {len(truth)} labels.")
        sets[role] = replace(sets[role], targets={"attributes": truth > 0})
    return Opened("other", (), sets, origin).with_one_white()


def _is_unsorted(folder: Path) -> bool:
    """Return whether a folder lacks classes: it has under two folders, or more loose images."""
    folders = subfolders(folder)
    if len(folders) == 1 and ROLE_OF.get(folders[0].name.lower()) == "train":
        return _is_unsorted(folders[0])
    return len(folders) < max(2, sum(map(has_image_suffix, entries(folder))))


def _are_attributes(labels: np.ndarray) -> bool:
    """Return whether labels are rows of yes and no (1 and 0, or 1 and -1), but not one-hot."""
    is_table = labels.ndim == 2 and labels.shape[1] > 1 and labels.dtype.kind in "buif"
    return is_table and bool(np.isin(labels, (-1, 0, 1)).all() and ((labels > 0).sum(1) != 1).any())
