"""From what the user names as data to a `Source`."""

import os
import warnings
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import Location, PathLike, locate, matching, reaching
from keras_cnnfam.data import archives
from keras_cnnfam.data.annotations.finding import holds_boxes, list_annotated
from keras_cnnfam.data.arrays import labelled_arrays, load_arrays
from keras_cnnfam.data.folders import list_folders
from keras_cnnfam.data.label_table import list_table
from keras_cnnfam.data.listing import Listing, entries
from keras_cnnfam.data.split import IN_MEMORY, Source
from keras_cnnfam.data.text_files import TABLE_SUFFIXES

_TFDS_PREFIX = "tfds:"
_TFDS_MARK = "dataset_info.json"
_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")


DataLike: TypeAlias = PathLike | Source | Mapping[str, Any] | Sequence[Any]


class SetAside(UserWarning):
    """Some images are kept from training, to be tested on."""


def is_in_memory(data: DataLike) -> bool:
    """Return whether the data is bare arrays, rather than a path or a `Source`."""
    return not isinstance(data, str | os.PathLike | Source)


def as_data(
    data: DataLike, classes: int | None = None, identities: bool = False
) -> PathLike | Source:
    """Open arrays that are in memory. A path is left for the caller to open."""
    if isinstance(data, str | Path | Source):
        return data
    if isinstance(data, os.PathLike):
        return os.fspath(data)
    return labelled_arrays(as_arrays(data), "the data", classes, identities)


def as_arrays(data: Any) -> dict[str, np.ndarray]:
    """Return arrays that are in memory under the names of a `.npz` file."""
    if isinstance(data, tuple | list) and len(data) == 2:
        is_nested = all(isinstance(each, tuple) and len(each) == 2 for each in data)
        keys, values = (
            ("x_train", "y_train", "x_test", "y_test"),
            sum(data, ()) if is_nested else data,
        )
        data = dict(zip(keys, values, strict=False))
    if not isinstance(data, Mapping):
        raise UsageError(
            "Data is a path, a pair of images and labels, two such pairs, or a dict of arrays; got "
            f"{type(data).__name__}."
        )
    try:
        return {str(key): np.asarray(value) for key, value in data.items()}
    except ValueError as error:
        raise UsageError(f"Images in memory must all have one shape: {error}") from error


def reference(data: DataLike) -> str:
    """Return what a recipe records, by which later commands find the data from anywhere."""
    if not isinstance(data, str | os.PathLike):
        return IN_MEMORY
    text = os.path.expanduser(data)  # noqa: PTH111
    # Not `Path`, which would spoil a URL.
    return os.path.abspath(text) if text and os.path.exists(text) else text  # noqa: PTH100, PTH110


def load(
    source: DataLike,
    *,
    classes: int | None = None,
    tfds_train_split: str = "train",
    skip_unreadable: bool = False,
    boxes: bool | None = None,
    columns: Sequence[str] = (),
    identities: bool = False,
) -> Source:
    """Open a dataset, and check that all of it can be read.

    Args:
        source: A folder or zip file of class folders, a CSV file of paths and labels, a `.npz`
            file, a prepared TFDS folder, "tfds:NAME" (downloaded if need be), or "quickstart" for
            the bundled slice of Fashion-MNIST. A `.npz` file or TFDS folder may be a `gs://` URL.
            Or arrays: `(images, labels)`; two such tuples, as from `keras.datasets`; or a dict with
            the names of a `.npz` file. Or images with boxes in COCO, VOC, YOLO or CSV files: their
            folder, or the annotation file.
        classes: The number of classes, for a `.npz` file that does not name them. By default the
            largest training label plus one.
        tfds_train_split: The TFDS split to train on, such as "train+extra".
        skip_unreadable: Warn of each image file that cannot be read, rather than stop.
        boxes: Whether to read boxes or classes, from files that could be either.
        columns: For a table: the name of the column of classes, in a list.
        identities: The classes are identities, so the test set may have others than the training
            set has.

    Returns:
        A `Source`, with `train`, `test`, `validation` and `class_names`.

    Example:
        source = cf.data.load("photos")
        print(source.class_names)
    """
    source = as_data(source, classes, identities)
    if (path := annotated_path(source, boxes)) is not None:
        from keras_cnnfam.data.box_source import load_boxes

        listed = list_annotated(path)
        if "validation" in tfds_train_split and "test" in listed:  # as VOC's papers train
            listed["train"] = listed.get("train", []) + listed.pop("validation", [])
        opened: Source | Listing = load_boxes(listed, path, skip_unreadable)
    else:
        opened = open_source(source, classes, tfds_train_split, columns, identities)
    if not isinstance(opened, Source):
        # Imported only when needed: arrays must open without TensorFlow.
        from keras_cnnfam.data.file_source import load_files

        opened = load_files(opened, local(existing(source)), skip_unreadable, identities)
    return opened if identities else warn_if_divided(opened, source)


def warn_if_divided(source: Source, origin: object) -> Source:
    if source.undivided is not None:
        warnings.warn(
            f"{origin} has no test set, so {len(source.test):,} images are set aside as one.",
            SetAside,
            stacklevel=3,
        )
    return source


def annotated_path(source: PathLike | Source, boxes: bool | None = None) -> Path | None:
    """Return the local file or folder of annotations that `source` names, if it does."""
    if boxes is False or isinstance(source, Source) or source in ("", "quickstart"):
        return None
    path = _located(source)
    if not (isinstance(path, Path) and path.exists()) or _prepared_versions(path):
        return None
    return path if boxes or holds_boxes(path) else None


def _located(source: PathLike) -> Location:
    """Return where the data is.

    A zip file stands for its contents: their one table if they have no class folders.
    """
    path = locate(source)
    if not (isinstance(path, Path) and path.suffix.lower() == ".zip" and path.is_file()):
        return path
    inside = entries(folder := archives.unpacked(path))
    inside = entries(inside[0]) if len(inside) == 1 and inside[0].is_dir() else inside
    tables = [entry for entry in inside if entry.suffix.lower() in (".csv", ".tsv")]
    return tables[0] if len(tables) == 1 and sum(map(Path.is_dir, inside)) < 2 else folder


def _prepared_versions(path: Location) -> list[Location]:
    # TFDS keeps a dataset in NAME/VERSION, and users name either folder.
    return [each for each in (path, *matching(path, "*.*.*")) if matching(each, _TFDS_MARK)]


def open_source(
    source: PathLike | Source,
    classes: int | None = None,
    tfds_train_split: str = "train",
    columns: Sequence[str] = (),
    identities: bool = False,
) -> Source | Listing:
    """Open a data source of any kind. Image files are only listed: checking them takes time."""
    if isinstance(source, Source):
        return source
    if source == "quickstart":
        bundled = resources.files(__package__) / "quickstart" / "fashion_mnist_slice.npz"
        with resources.as_file(bundled) as file:
            return load_arrays(file, classes)
    if is_tfds(source):
        return open_tfds(source, tfds_train_split)
    if is_table(path := existing(source)):
        return list_table(local(path), columns)
    return load_arrays(path, classes, identities) if path.is_file() else list_folders(local(path))


def existing(source: Any) -> Location:
    """Return the path of data that is there, and of a kind that we read."""
    if (text := os.fspath(source)) == IN_MEMORY:
        raise UsageError("This run's data was in memory. Give it again, as data or --data.")
    path = _located(text)
    with reaching(path):
        exists = text and path.exists()
    if not exists:
        hint = f" For the TFDS dataset, write tfds:{text}." if text.isidentifier() else ""
        raise UsageError(f"The data {text!r} does not exist.{hint}")
    if path.is_file() and path.suffix.lower() in _WORKBOOK_SUFFIXES:
        raise UsageError(f"{path} is a workbook. Save its sheet as 'CSV UTF-8'.")
    return path


def is_table(path: Location) -> bool:
    return path.is_file() and path.suffix.lower() in TABLE_SUFFIXES


def is_tfds(source: Any) -> bool:
    if os.fspath(source).lower().startswith(_TFDS_PREFIX):
        return True
    return (path := existing(source)).is_dir() and bool(_prepared_versions(path))


def open_tfds(source: PathLike, train_split: str, has_attributes: bool = False) -> Source:
    from keras_cnnfam.data import tfds  # only when needed, since it takes seconds

    if (text := os.fspath(source)).lower().startswith(_TFDS_PREFIX):
        return tfds.load_by_name(text[len(_TFDS_PREFIX) :], train_split, has_attributes)
    if len(prepared := _prepared_versions(path := locate(text))) > 1:
        raise UsageError(f"{path} holds several versions. Name one, such as {prepared[0]}.")
    return tfds.load_prepared(prepared[0], train_split, has_attributes)


def local(path: Location) -> Path:
    if not isinstance(path, Path):
        raise UsageError(
            f"Image files must be on a local or mounted disk. {path} can hold a .npz file or a "
            "prepared TFDS dataset."
        )
    return path
