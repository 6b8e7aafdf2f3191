"""The one way in: from what the user names as data to its images, their targets and its sets."""

import contextlib
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from keras_cnnfam._support.buffers import reusing_buffers
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import Location
from keras_cnnfam.data.account import current_account, keeping_account
from keras_cnnfam.data.exclusion import Globs, as_globs, excluding, is_excluded
from keras_cnnfam.data.listing import Listing
from keras_cnnfam.data.readers import groups, guessing, locating, unlabelled
from keras_cnnfam.data.readers.annotations.set_lists import with_listed_sets
from keras_cnnfam.data.readers.arrays import as_arrays, open_arrays, read_arrays
from keras_cnnfam.data.readers.converting import as_kind, with_columns
from keras_cnnfam.data.readers.layouts import list_files
from keras_cnnfam.data.readers.locating import DataLike
from keras_cnnfam.data.readers.roles import tested_role
from keras_cnnfam.data.readers.tables import places
from keras_cnnfam.data.readers.trainable import require_trainable
from keras_cnnfam.data.reading import Reading, as_texts
from keras_cnnfam.data.split import REGION_KINDS, VECTOR_KINDS, Kind, Opened, Source
from keras_cnnfam.data.splits.training import as_source


@reusing_buffers()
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
    masks: bool = False,
    ignore: int | str | Sequence[int | str] = (),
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
        masks: Read each photo's mask, or draw one from its polygons.
        ignore: The values in those masks that mean unlabelled. Such pixels get the label 255.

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
    if masks:
        kinds = ["masks"]
    elif boxes is None:
        kinds.append("boxes")
    reading = Reading(
        kinds,
        columns,
        group=group,
        exclude=as_globs(exclude),
        ignore=as_texts(ignore),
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
    if reading.ignore and reading.trains and opened.kind != "masks":
        raise UsageError(f"--ignore is for masks, and {opened.origin} is read as {opened.kind}.")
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
    is_arrays = path.is_file() and not locating.is_table(path)
    is_remote_arrays = is_arrays and not isinstance(path, Path)
    listed = None if is_remote_arrays else list_files(locating.local(path), reading)
    if listed is None:
        return _open_arrays(read_arrays(path), name, reading)
    kind = reading.usable(listed.kind)
    if listed.kind == "boxes" != kind:
        # Every set has a say in which tags or counts there are.
        reading = replace(reading, only_tested=False)
    opened = _open_files(listed.listing, listed.kind, name, locating.local(path), reading)
    return _finished(opened, kind, () if listed.has_columns else reading.columns)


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


def _open_files(listing: Listing, kind: Kind, name: str, path: Path, reading: Reading) -> Opened:
    from keras_cnnfam.data.readers.files import open_files  # Arrays must open without TensorFlow.

    root = path if path.is_dir() else path.parent
    listing = _with_groups(_without_excluded(listing, root), reading, root)
    if path.is_dir() and kind not in REGION_KINDS:
        listing = with_listed_sets(listing, root)
    if reading.only_tested:
        role = tested_role({entry.role for entry in listing.entries})
        listing = listing._replace(entries=[each for each in listing.entries if each.role == role])
    if kind == "places":
        listing = places.only_located(listing, name)
    opened = open_files(listing, kind, path, reading)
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
