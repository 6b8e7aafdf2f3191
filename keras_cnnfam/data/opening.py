"""The one way in: from what the user names as data to its images, their targets and its sets."""

import contextlib
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import Location
from keras_cnnfam.data.account import current_account, keeping_account, leave_out, on_trial
from keras_cnnfam.data.exclusion import Globs, as_globs, excluding, is_excluded
from keras_cnnfam.data.listing import Listing
from keras_cnnfam.data.readers import folders, groups, guessing, locating, unlabelled
from keras_cnnfam.data.readers.annotations.finding import (
    by_whole_image,
    is_annotated,
    list_annotated,
)
from keras_cnnfam.data.readers.annotations.formats import format_of
from keras_cnnfam.data.readers.annotations.set_lists import with_listed_sets
from keras_cnnfam.data.readers.arrays import as_arrays, open_arrays, read_arrays
from keras_cnnfam.data.readers.converting import as_kind, with_columns
from keras_cnnfam.data.readers.locating import DataLike
from keras_cnnfam.data.readers.roles import are_numbered, tested_role
from keras_cnnfam.data.readers.tables import classes, numbers, places, tags
from keras_cnnfam.data.readers.tables.image_rows import ImageRows, tables_in
from keras_cnnfam.data.readers.tables.image_table import ImageTable
from keras_cnnfam.data.readers.tables.table import may_head_labels
from keras_cnnfam.data.readers.text_files import as_heading
from keras_cnnfam.data.readers.trainable import require_trainable
from keras_cnnfam.data.split import VECTOR_KINDS, Kind, Opened, Source
from keras_cnnfam.data.splits.training import as_source
from keras_cnnfam.task_names import TASK_FOR

# The kinds that data itself can show. Identities look like classes.
ANY_KIND: tuple[Kind, ...] = ("classes", "boxes", *VECTOR_KINDS)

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


@dataclass(frozen=True)
class Reading:
    """How to read some data.

    Attributes:
        kinds: The kinds of target that the caller can use. The data chooses among several, and
            where it has none of them, it is read as the first. With "other", it may have no labels.
        columns: The table's columns, or the other data's names, to read.
        likely_columns: Columns to read if the data is a table that has them.
        group: The table's column of groups, a pattern that finds them in paths, or "none".
        likely_group: The one to use if it fits the data.
        exclude: Globs of files and folders to pass over.
        classes: How many there are, for arrays that do not name them.
        trains: Whether a new model will learn from it, for which it must be fit.
        only_tested: Leave out, unchecked, the files that a test would not use.
    """

    kinds: Sequence[Kind] = ANY_KIND
    columns: Sequence[str] = ()
    likely_columns: Sequence[str] = ()
    group: str | None = None
    likely_group: str | None = None
    exclude: Sequence[str] = ()
    classes: int | None = None
    tfds_train_split: str = "train"
    skip_unreadable: bool = False
    trains: bool = True
    only_tested: bool = False

    @property
    def guesses(self) -> bool:
        return len(self.kinds) > 1 and bool(set(self.kinds) & set(VECTOR_KINDS))

    def usable(self, kind: Kind) -> Kind:
        """Return the kind to read data as that has this one."""
        return kind if kind in self.kinds else self.kinds[0]


def load(
    source: DataLike,
    *,
    classes: int | None = None,
    tfds_train_split: str = "train",
    skip_unreadable: bool = False,
    boxes: bool | None = None,
    columns: Sequence[str] = (),
    identities: bool = False,
    group: str | None = None,
    exclude: Globs = (),
) -> Source:
    """Open a dataset, and check that all of it can be read.

    Args:
        source: A folder, zip or tar file of class folders, a CSV file of paths and labels, a `.npz`
            file, a prepared TFDS folder, "tfds:NAME" (downloaded if need be), or "quickstart" for
            the bundled slice of Fashion-MNIST. A `.npz` file or TFDS folder may be a `gs://` URL.
            Or arrays: `(images, labels)`; two such tuples, as from `keras.datasets`; or a dict with
            the names of a `.npz` file. Or images with a labelling tool's annotations: their folder,
            or the annotation file.
        classes: The number of classes, for a `.npz` file that does not name them. By default the
            largest training label plus one.
        tfds_train_split: The TFDS split to train on, such as "train+extra".
        skip_unreadable: Warn of each image file that cannot be read, rather than stop.
        boxes: Whether to read boxes or classes, from files that could be either.
        columns: For a table: the name of the column of classes, in a list.
        identities: The classes are identities, so the test set may have others than the training
            set has.
        group: A table's column, or a pattern for paths, that gives each image's group. No group is
            divided between sets. By default a column of ids is looked for, unless this is "none".
        exclude: Globs of files and folders to pass over, such as "*_mask.png".

    Returns:
        A `Source`, with `train`, `test`, `validation` and `class_names`.

    Example:
        source = cf.data.load("photos")
        print(source.class_names)
    """
    if isinstance(source, Source):
        return source
    plain: Kind = "identities" if identities else "classes"
    kinds: list[Kind] = ["boxes"] if boxes else [plain]
    if boxes is None:
        kinds.append("boxes")
    reading = Reading(
        kinds,
        columns,
        group=group,
        exclude=as_globs(exclude),
        classes=classes,
        tfds_train_split=tfds_train_split,
        skip_unreadable=skip_unreadable,
    )
    return as_source(open_data(source, reading))


def open_data(data: DataLike, reading: Reading) -> Opened:
    """Open data of any layout. Each folder is listed once, and each file is checked once."""
    if isinstance(data, Source):
        kind = guessing.kind_of_split(data.train) if reading.guesses else data.train.kind
        return _finished(Opened.of(data), reading.usable(kind), reading.columns)
    with keeping_account() as account, excluding(reading.exclude):
        if isinstance(data, str | os.PathLike):
            opened = _open_named(os.fspath(data), reading)
        else:
            opened = _open_arrays(as_arrays(data), "the data", reading)
    if reading.group not in (None, groups.NO_GROUPS) and not opened.group:
        raise UsageError(f"--group is for image files, and {opened.origin} has none.")
    if reading.trains:
        require_trainable(opened)
    read = sorted(map(str, account.read - account.explained))
    return replace(opened, left_out=account.left_out, label_files=read)


def _open_named(name: str, reading: Reading) -> Opened:
    if name.lower().startswith(locating.TFDS_PREFIX):
        return _open_tfds(name, None, reading)
    path = locating.existing(name)
    prepared = locating.prepared_tfds(path)
    if prepared:
        return _open_tfds(name, prepared, reading)
    if isinstance(path, Path) and _is_annotated(path, reading):
        return _open_annotated(name, path, reading)
    if locating.is_table(path):
        return _open_table(name, ImageRows(locating.local(path)), locating.local(path), reading)
    if path.is_file():
        return _open_arrays(read_arrays(path), name, reading)
    return _open_folders(name, locating.local(path), reading)


def _open_arrays(arrays: Mapping[str, np.ndarray], origin: str, reading: Reading) -> Opened:
    opened = unlabelled.open_without_classes(arrays, origin) if "other" in reading.kinds else None
    if opened:
        return opened
    kind = reading.usable(guessing.kind_of_arrays(arrays, origin) if reading.guesses else "classes")
    opened = open_arrays(arrays, kind, origin, reading.classes)
    return _finished(replace(opened, origin=origin), kind, reading.columns)


def _open_tfds(name: str, folder: "Location | None", reading: Reading) -> Opened:
    from keras_cnnfam.data.readers import tfds  # It takes seconds to import.

    wanted = reading.kinds[0]
    if wanted in ("numbers", "places"):
        raise UsageError(f"TFDS data can give classes, boxes or attributes, but not {wanted}.")
    options = reading.tfds_train_split, wanted == "tags"
    if folder is None:
        opened = tfds.load_by_name(name[len(locating.TFDS_PREFIX) :], *options)
    else:
        opened = tfds.load_prepared(folder, *options)
    return _finished(replace(opened, origin=name), reading.usable(opened.kind), reading.columns)


def _is_annotated(path: Path, reading: Reading) -> bool:
    if tuple(reading.kinds) == ("boxes",):
        return True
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


def _open_annotated(name: str, path: Path, reading: Reading) -> Opened:
    listed = list_annotated(path)
    tagged = None if tuple(reading.kinds) == ("boxes",) else by_whole_image(listed, path)
    if tagged:
        return _open_tagged(name, tagged, path, reading)
    if "validation" in reading.tfds_train_split and any(entry.role == "test" for entry in listed):
        # VOC's papers train on the validation set too.
        learnt = [entry for entry in listed if entry.role == "train"]
        learnt += [entry._replace(role="train") for entry in listed if entry.role == "validation"]
        listed = learnt + [entry for entry in listed if entry.role == "test"]
    kind = reading.usable("boxes")
    if kind != "boxes":
        # Every set has a say in which tags or counts there are.
        reading = replace(reading, only_tested=False)
    opened = _open_files(Listing(listed), "boxes", name, path, reading)
    return _finished(opened, kind, reading.columns)


def _open_tagged(name: str, listing: Listing, path: Path, reading: Reading) -> Opened:
    """Open a labelling tool's labels of whole images: as classes, if none has several."""
    has_several = any(entry.target.sum() > 1 for entry in listing.entries)
    if reading.usable("tags" if has_several else "classes") == "tags":
        return _finished(_open_files(listing, "tags", name, path, reading), "tags", reading.columns)
    if has_several:
        raise UsageError(f"Images of {name} have several labels. Give --task {TASK_FOR['tags']}.")
    leave_out("No label", [x.path for x in listing.entries if not x.target.any()], "image(s)")
    labelled = (entry for entry in listing.entries if entry.target.any())
    listed = [entry._replace(target=listing.names[entry.target.argmax()]) for entry in labelled]
    opened = _open_files(Listing(listed), "classes", name, path, reading)
    return _finished(opened, reading.usable("classes"))


def _open_table(name: str, rows: ImageRows, path: Path, reading: Reading) -> Opened:
    table = ImageTable(rows, reading.group)
    if reading.likely_group and not reading.group and table.has([reading.likely_group]):
        table = ImageTable(rows, reading.likely_group)
    columns = reading.columns
    if not columns and table.has(reading.likely_columns):
        columns = reading.likely_columns
    kind = reading.usable(guessing.kind_of_table(table, columns) if reading.guesses else "classes")
    listing = _FROM_TABLE.get(kind, classes.read_classes)(table, columns)
    listing = listing._replace(group=table.group)
    return _finished(_open_files(listing, kind, name, path, reading), kind)


def _open_folders(name: str, root: Path, reading: Reading) -> Opened:
    listing = unlabelled.list_unsorted(root) if "other" in reading.kinds else None
    if listing:
        return _open_files(listing, "other", name, root, reading)
    kind = reading.usable("classes")
    rows = _labelling_table(root, kind in ("classes", "identities") and not reading.columns)
    if rows:
        return _open_table(name, rows, root, reading)
    if kind in _FROM_FOLDERS:
        listing = _FROM_FOLDERS[kind](root)
    else:
        listing = folders.list_classes(root, is_sure=not reading.guesses)
    return _finished(_open_files(listing, kind, name, root, reading), kind, reading.columns)


def _labelling_table(root: Path, may_be_by_folders: bool) -> ImageRows | None:
    """Return a folder's table of labels, unless its class folders are the likelier labels."""
    class_folders = folders.class_folders(root) if may_be_by_folders else []
    if class_folders and not are_numbered(class_folders):
        return None
    with on_trial():
        rows = tables_in(root, format_of)
    if not rows or (class_folders and not any(may_head_labels(as_heading(x)) for x in rows.header)):
        return None
    return tables_in(root, format_of)


def _open_files(listing: Listing, kind: Kind, name: str, path: Path, reading: Reading) -> Opened:
    from keras_cnnfam.data.readers.files import open_files  # Arrays must open without TensorFlow.

    root = path if path.is_dir() else path.parent
    listing = _with_groups(_without_excluded(listing, root), reading, root)
    if path.is_dir() and kind != "boxes":
        listing = with_listed_sets(listing, root)
    if reading.only_tested:
        role = tested_role({entry.role for entry in listing.entries})
        listing = listing._replace(entries=[each for each in listing.entries if each.role == role])
    if kind == "places":
        listing = places.only_located(listing, name)
    opened = open_files(listing, kind, path, reading.skip_unreadable, reading.only_tested)
    return replace(opened, origin=name)


def _without_excluded(listing: Listing, root: Path) -> Listing:
    """Drop the excluded files that a table or an annotation names. No folder shows any."""
    dropped = {entry.path: None for entry in listing.entries if is_excluded(entry.path, root)}
    known = current_account().excluded
    known |= {path: None for path in dropped if not known.keys() & set(path.parents)}
    return listing._replace(entries=[x for x in listing.entries if x.path not in dropped])


def _with_groups(listing: Listing, reading: Reading, root: Path) -> Listing:
    """Give groups by a pattern to files that have none from a column."""
    if listing.group or reading.group == groups.NO_GROUPS:
        return listing
    if reading.group:
        return groups.by_pattern(listing, reading.group, root)
    if reading.likely_group and "(" in reading.likely_group:
        with contextlib.suppress(UsageError), warnings.catch_warnings(action="ignore"):
            return groups.by_pattern(listing, reading.likely_group, root)
    return listing


def _finished(opened: Opened, kind: Kind, columns: Sequence[str] = ()) -> Opened:
    """Give the data the kind that is asked for, and every set the same range of pixels."""
    opened = as_kind(opened.with_one_white(), kind)
    if kind not in VECTOR_KINDS:
        return opened
    if not opened.names or len(set(opened.names)) < len(opened.names):
        raise UsageError(f"{opened.origin} needs {kind} with a name each; got {[*opened.names]}.")
    return with_columns(opened, columns) if columns and kind != "places" else opened
