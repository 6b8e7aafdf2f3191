"""Where the data that a user names is, and what sort of thing it is."""

import os
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, TypeAlias

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import Location, PathLike, locate, matching, reaching
from keras_cnnfam.data.listing import subfolders
from keras_cnnfam.data.readers import archives
from keras_cnnfam.data.split import IN_MEMORY, Source

DataLike: TypeAlias = PathLike | Source | Mapping[str, Any] | Sequence[Any]

TFDS_PREFIX = "tfds:"
_TFDS_MARK = "dataset_info.json"
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_OTHER_ARCHIVES = (".7z", ".rar")
_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")


def reference(data: DataLike) -> str:
    """Return what a recipe records, by which later commands find the data from anywhere."""
    if not isinstance(data, str | os.PathLike):
        return IN_MEMORY
    text = os.path.expanduser(data)  # noqa: PTH111
    # Not `Path`, which would spoil a URL.
    return os.path.abspath(text) if text and os.path.exists(text) else text  # noqa: PTH100, PTH110


def existing(name: str) -> Location:
    """Return the path of data that is there. An archive stands for its contents."""
    if name == IN_MEMORY:
        raise UsageError("This run's data was in memory. Give it again, as data or --data.")
    if name == "quickstart":
        return Path(
            str(resources.files("keras_cnnfam.data") / "quickstart/fashion_mnist_slice.npz")
        )
    path = locate(name)
    with reaching(path):
        exists = name and path.exists()
    if not exists:
        hint = f" For the TFDS dataset, write tfds:{name}." if name.isidentifier() else ""
        raise UsageError(f"The data {name!r} does not exist.{hint}")
    suffix = path.suffix.lower() if path.is_file() else ""
    if suffix in _WORKBOOK_SUFFIXES:
        raise UsageError(f"{path} is a workbook. Save its sheet as 'CSV UTF-8'.")
    if suffix in _OTHER_ARCHIVES:
        raise UsageError(f"We do not unpack {suffix} files. Unpack {path}, and name the folder.")
    return archives.unpacked(path) if isinstance(path, Path) and archives.is_archive(path) else path


def is_table(path: Location) -> bool:
    return path.is_file() and path.suffix.lower() in TABLE_SUFFIXES


def prepared_tfds(path: Location) -> "Location | None":
    """Return the folder of a prepared TFDS dataset. Users name either NAME or NAME/VERSION."""
    if not path.is_dir():
        return None
    inside = subfolders(path) if isinstance(path, Path) else matching(path, "*")
    versions = [folder for folder in inside if folder.name.count(".") >= 2]
    prepared = [folder for folder in (path, *versions) if (folder / _TFDS_MARK).exists()]
    if len(prepared) > 1:
        raise UsageError(f"{path} holds several versions. Name one, such as {prepared[0]}.")
    return prepared[0] if prepared else None


def local(path: Location) -> Path:
    if not isinstance(path, Path):
        raise UsageError(
            f"Image files must be on a local or mounted disk. {path} can hold a .npz file or a "
            "prepared TFDS dataset."
        )
    return path
