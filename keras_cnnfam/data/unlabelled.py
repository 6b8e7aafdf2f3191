"""Images for a task that does not need their labels."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import Location, PathLike, locate
from keras_cnnfam.data import sources
from keras_cnnfam.data.arrays import find_keys, read_arrays
from keras_cnnfam.data.columns import without_classes
from keras_cnnfam.data.listing import entries, files_under
from keras_cnnfam.data.pillow_decoding import has_image_suffix
from keras_cnnfam.data.split import Source, Split, assemble_source


@dataclass(frozen=True)
class Images:
    """`test_attributes` has a row of zeros and ones for each image in the test set's store."""

    source: Source
    has_classes: bool = False
    test_attributes: np.ndarray | None = None


def load_images(data: PathLike | Source, skip_unreadable: bool) -> Images:
    """Open what `load` takes, a folder of images, or a `.npz` file of attributes or no labels."""
    if isinstance(data, Source):
        return Images(data, has_classes=bool(data.class_names))
    path = locate(data)
    if path.suffix.lower() == ".npz" and path.is_file() and (images := _from_arrays(path)):
        return images
    if isinstance(path, Path) and path.is_dir() and _is_unsorted(path):
        if not (files := files_under(path)):
            raise UsageError(f"{path} has no images.")
        split = without_classes(files, path, skip_unreadable)
        return Images(assemble_source([], {"train": split}, path))
    return Images(sources.load(data, skip_unreadable=skip_unreadable), has_classes=True)


def _is_unsorted(folder: Path) -> bool:
    """Return whether a folder lacks classes: it has under two folders, or more loose images."""
    if any(folder.glob("dataset_info.json")) or any(folder.glob("*/dataset_info.json")):
        return False
    inside = entries(folder)
    folders = [entry for entry in inside if entry.is_dir()]
    if len(folders) == 1 and folders[0].name.lower() in ("train", "training"):
        return _is_unsorted(folders[0])
    return len(folders) < max(2, sum(map(has_image_suffix, inside)))


def _from_arrays(path: Location) -> Images | None:
    """Open a `.npz` file's images, or return None if it has a class for every one."""
    arrays = read_arrays(path)
    keys = find_keys(list(arrays), path)
    if set(arrays) == {"arr_0"}:  # from np.savez(path, images)
        keys = {"train": {"images": "arr_0"}}
    if "images" not in keys.get("train", {}):
        return None
    labels = {role: arrays.get(pair.get("labels", "")) for role, pair in keys.items()}
    if all(each is not None and not _are_attributes(each) for each in labels.values()):
        return None
    splits: dict[str, Split] = {}
    for role, pair in keys.items():
        if "images" in pair:
            splits[role] = without_classes(arrays[pair["images"]], f"{pair['images']} in {path}")
    tested = next(role for role in ("test", "validation", "train") if role in splits)
    truth = labels[tested]
    if truth is None or not _are_attributes(truth):
        return Images(assemble_source([], splits, path))
    if len(truth) != len(splits[tested]):
        raise UsageError(
            f"{path} has {len(splits[tested])} {tested} images but {len(truth)} labels."
        )
    return Images(assemble_source([], splits, path), test_attributes=truth > 0)


def _are_attributes(labels: np.ndarray) -> bool:
    """Return whether labels are rows of yes and no (1 and 0, or 1 and -1), but not one-hot."""
    is_table = labels.ndim == 2 and labels.shape[1] > 1 and labels.dtype.kind in "buif"
    return is_table and bool(np.isin(labels, (-1, 0, 1)).all() and ((labels > 0).sum(1) != 1).any())
