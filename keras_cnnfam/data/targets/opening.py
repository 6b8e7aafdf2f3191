"""From what the user names as data to splits with tags, numbers or places."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.data import sources
from keras_cnnfam.data.arrays import read_arrays
from keras_cnnfam.data.folders import list_folders, roles_of, subfolders, unwrapped
from keras_cnnfam.data.image_table import ImageTable
from keras_cnnfam.data.listing import files_under
from keras_cnnfam.data.number_cells import as_number, marks_shown
from keras_cnnfam.data.pillow_decoding import has_image_suffix
from keras_cnnfam.data.split import IndexedSplit, Source, Split, assemble_source, tested_role
from keras_cnnfam.data.targets import numbers, places, tags
from keras_cnnfam.data.targets.from_arrays import open_arrays, open_given
from keras_cnnfam.data.targets.listed import Kind, Listed, Opened, Targets, unnamed_values

_READERS = {"tags": tags.read_tags, "numbers": numbers.read_numbers, "places": places.read_places}


def as_data(data: sources.DataLike, kind: Targets) -> PathLike | Source:
    """Open arrays that are in memory, as this kind of targets or else as classes."""
    if kind is None or kind == "identities" or not sources.is_in_memory(data):
        return sources.as_data(data, identities=kind == "identities")
    return as_source(open_arrays(sources.as_arrays(data), kind, "the data"), "The data")


def as_source(opened: Opened, origin: object) -> Source:
    if "train" not in opened.splits:
        raise UsageError(f"{origin} has no training images.")
    return replace(assemble_source([], opened.splits, origin), class_names=opened.names)


def open_targets(
    data: PathLike | Source,
    kind: Kind,
    columns: Sequence[str] = (),
    skip_unreadable: bool = False,
    tfds_train_split: str = "train",
    only_tested: bool = False,
) -> Opened:
    """Open data whose targets are tags, numbers or places.

    `columns` picks among a table's columns, or among the names that other data has. With
    `only_tested`, files that a test would not use may be left unchecked and out.
    """
    if isinstance(data, Source):
        opened = open_given(data, kind)
    elif sources.is_tfds(data):
        if kind != "tags":
            raise UsageError(f"TFDS data can give classes, boxes or attributes, but not {kind}.")
        opened = open_given(sources.open_tfds(data, tfds_train_split, has_attributes=True), kind)
    elif kind != "places" and (annotated := sources.annotated_path(data)):
        from keras_cnnfam.data.targets.from_files import open_boxes  # which needs TensorFlow

        opened = open_boxes(annotated, kind, skip_unreadable)
    elif (path := sources.existing(data)).is_file() and not sources.is_table(path):
        opened = open_arrays(read_arrays(path), kind, path)
    else:
        from keras_cnnfam.data.targets.from_files import open_files

        if (folder_or_table := sources.local(path)).is_file():
            listed, columns = _READERS[kind](ImageTable(folder_or_table), columns), ()
        else:
            listed = _from_folders(folder_or_table, kind)
        if only_tested:
            listed = listed.only(np.equal(listed.roles, tested_role(listed.roles)))
        listed = places.only_located(listed, data) if kind == "places" else listed
        opened = open_files(listed, folder_or_table, skip_unreadable)
    if not opened.names or len(set(opened.names)) < len(opened.names):
        raise UsageError(f"{data} needs {kind} with a name each; got {[*opened.names]}.")
    return only(opened, columns, data) if columns else opened


def only(opened: Opened, names: Sequence[str], origin: object, fills: bool = False) -> Opened:
    """Return these targets, in this order. With `fills`, one that the data lacks is zero."""
    if tuple(names) == opened.names:
        return opened
    column_of = {name: column for column, name in enumerate(opened.names)}
    if not fills and (unknown := [name for name in names if name not in column_of]):
        raise UsageError(f"{origin}: {describe_unknown('target', unknown[0], opened.names)}")

    def pick(split: Split) -> Split:
        if not isinstance(split, IndexedSplit):
            raise UsageError(f"All of the attributes of {origin} must be used, in its order.")
        padded = np.pad(split.targets["target"], ((0, 0), (0, 1)))
        return replace(split, targets={"target": padded[:, [column_of.get(x, -1) for x in names]]})

    return Opened(tuple(names), {role: pick(split) for role, split in opened.splits.items()})


def photos_by_role(root: Path) -> list[tuple[str, Path]]:
    """List a folder to any depth. It may be made of train, val and test folders."""
    inside = subfolders(root := unwrapped(root))
    roles = roles_of(inside)
    is_split = len(inside) == len(roles) > 1 and "train" in roles.values()
    folders = roles if is_split else {root: "train"}
    return [
        (folders[x], file) for x in folders for file in files_under(x) if has_image_suffix(file)
    ]


def _from_folders(root: Path, kind: Kind) -> Listed:
    """List the photos in folders whose names are their tags, or their numbers."""
    if kind == "places":
        found = photos_by_role(root)
        photos = [path for _, path in found]
        return Listed(places.NAMES, [x for x, _ in found], photos, places.exif_places(photos))
    listed = [(role, *each) for role, members in list_folders(root).items() for each in members]
    roles, paths, labels = zip(*listed, strict=True)
    names = sorted(set(labels))
    if kind == "tags":
        return Listed(names, roles, paths, np.equal.outer(labels, names))
    try:
        marks = marks_shown(names)
        values = [[as_number(label, marks)] for label in labels]
    except ValueError:
        raise UsageError(
            f"{root} has no numbers. Give a table of paths and numbers, or name each folder by one."
        ) from None
    return Listed(unnamed_values(1), roles, paths, np.array(values))
