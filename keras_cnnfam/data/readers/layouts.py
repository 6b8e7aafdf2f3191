"""Which layout some image files are in: annotations, tables or folders."""

import contextlib
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.account import leave_out, on_trial
from keras_cnnfam.data.listing import Listing
from keras_cnnfam.data.readers import folders, guessing, locating, unlabelled
from keras_cnnfam.data.readers.annotations.finding import (
    by_whole_image,
    is_annotated,
    list_annotated,
)
from keras_cnnfam.data.readers.annotations.formats import format_of
from keras_cnnfam.data.readers.masks import finding as masks
from keras_cnnfam.data.readers.roles import are_numbered
from keras_cnnfam.data.readers.tables import classes, numbers, places, tags
from keras_cnnfam.data.readers.tables.image_rows import ImageRows, tables_in
from keras_cnnfam.data.readers.tables.image_table import ImageTable
from keras_cnnfam.data.readers.tables.table import may_head_labels
from keras_cnnfam.data.reading import Reading
from keras_cnnfam.data.split import REGION_KINDS, Kind
from keras_cnnfam.task_names import TASK_FOR

_FROM_TABLE = {
    "tags": tags.read_tags,
    "numbers": numbers.read_numbers,
    "places": places.read_places,
}
_FROM_FOLDERS = {
    "tags": folders.list_tags,
    "numbers": folders.list_numbers,
    "places": lambda root: places.placed_by_exif(folders.list_photos(root).entries),
}


_OF_AN_ID = re.compile(r".*id|patient|subject|case|study|video|folder")


class Listed(NamedTuple):
    """`has_columns` says that the columns which were asked for have been picked."""

    listing: Listing
    kind: Kind
    has_columns: bool = False


def list_files(path: Path, reading: Reading) -> Listed | None:
    """List the images of a folder, table or annotation file, or return None for any other file."""
    if _is_annotated(path, reading):
        return _list_annotated(path, reading)
    if (entries := masks.find(path, reading)) is not None:
        return Listed(Listing(entries), masks.KIND)
    if locating.is_table(path):
        return _list_table(ImageRows(path), reading)
    return _list_folder(path, reading) if path.is_dir() else None


def _is_annotated(path: Path, reading: Reading) -> bool:
    if len(reading.kinds) == 1 and reading.kinds[0] in REGION_KINDS:
        return reading.kinds[0] == "boxes"
    if reading.kinds[0] == "places" or not is_annotated(path):
        return False
    if path.is_dir() and _has_a_fuller_table(path):
        return False
    if "boxes" in reading.kinds or reading.kinds[0] in ("tags", "numbers"):
        return True
    # Only labels of whole images will do. A table of boxes may have a class for each too.
    with on_trial(), contextlib.suppress(UsageError):
        return by_whole_image(list_annotated(path), path) is not None
    return False


def _has_a_fuller_table(root: Path) -> bool:
    """Return whether a table labels far more of a folder's images than have annotations."""
    with on_trial(), contextlib.suppress(UsageError):
        rows = tables_in(root, format_of)
        return rows is not None and rows.count_images() > 2 * len(list_annotated(root))
    return False


def _list_annotated(path: Path, reading: Reading) -> Listed:
    listed = list_annotated(path)
    tagged = None if tuple(reading.kinds) == ("boxes",) else by_whole_image(listed, path)
    if tagged:
        return _as_tags_or_classes(tagged, path, reading)
    if "validation" in reading.tfds_train_split and any(entry.role == "test" for entry in listed):
        # VOC's papers train on the validation set too.
        learnt = [entry for entry in listed if entry.role == "train"]
        learnt += [entry._replace(role="train") for entry in listed if entry.role == "validation"]
        listed = learnt + [entry for entry in listed if entry.role == "test"]
    return Listed(Listing(listed), "boxes")


def _as_tags_or_classes(listing: Listing, path: Path, reading: Reading) -> Listed:
    """Read a labelling tool's labels of whole images: as classes, if none has several."""
    has_several = any(entry.target.sum() > 1 for entry in listing.entries)
    if reading.usable("tags" if has_several else "classes") == "tags":
        return Listed(listing, "tags")
    if has_several:
        raise UsageError(f"Images of {path} have several labels. Give --task {TASK_FOR['tags']}.")
    leave_out("No label", [x.path for x in listing.entries if not x.target.any()], "image(s)")
    labelled = (entry for entry in listing.entries if entry.target.any())
    listed = [entry._replace(target=listing.names[entry.target.argmax()]) for entry in labelled]
    return Listed(Listing(listed), "classes")


def _list_table(rows: ImageRows, reading: Reading) -> Listed:
    table = ImageTable(rows, reading.group)
    if reading.likely_group and not reading.group and table.has([reading.likely_group]):
        table = ImageTable(rows, reading.likely_group)
    columns = reading.columns
    if not columns and table.has(reading.likely_columns):
        columns = reading.likely_columns
    kind = reading.usable(guessing.kind_of_table(table, columns) if reading.guesses else "classes")
    listing = _FROM_TABLE.get(kind, classes.read_classes)(table, columns)
    return Listed(listing._replace(group=table.group), kind, has_columns=True)


def _list_folder(root: Path, reading: Reading) -> Listed:
    unsorted = unlabelled.list_unsorted(root) if "other" in reading.kinds else None
    if unsorted:
        return Listed(unsorted, "other")
    kind = reading.usable("classes")
    may_be_by_folders = kind in ("classes", "identities") and not reading.columns
    class_folders = folders.class_folders(root) if may_be_by_folders else []
    is_by_folders = bool(class_folders) and not _a_table_outranks(class_folders, root)
    rows = None if is_by_folders else tables_in(root, format_of)
    if rows:
        return _list_table(rows, reading)
    if kind in _FROM_FOLDERS:
        return Listed(_FROM_FOLDERS[kind](root), kind)
    return Listed(folders.list_classes(root, is_sure=not reading.guesses), kind)


def _a_table_outranks(class_folders: Sequence[Path], root: Path) -> bool:
    """Return whether a table has the labels, and the folders are patients' or the like."""
    rows = None
    with on_trial(), contextlib.suppress(UsageError):
        rows = tables_in(root, format_of)
    if rows is None or not any(may_head_labels(rows.heading(at)) for at in rows.filled()):
        return False
    names = {folder.name for folder in class_folders}
    ids = (at for at in rows.filled() if _OF_AN_ID.fullmatch(rows.heading(at)))
    if are_numbered(class_folders) or any(names <= set(rows.cells(at)) for at in ids):
        return True
    warnings.warn(
        f"The folders of {root} are its classes. To use the labels of {rows.file.name}, name that.",
        stacklevel=2,
    )
    return False
