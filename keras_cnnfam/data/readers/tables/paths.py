"""Finding which column of a table names the images, and the files that it means."""

import functools
import itertools
import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.listing import entries, normal_name, subfolders
from keras_cnnfam.data.pillow_decoding import has_image_suffix
from keras_cnnfam.data.readers.tables.table import DELIMITERS, parse_rows

_ROWS_SAMPLED = 200
_FOLDERS_TRIED = 20


class Files:
    """The files that cells name, from `folder`. With `by_stem`, cells leave the suffix out."""

    def __init__(self, folder: Path, by_stem: bool = False) -> None:
        self.folder, self._by_stem = folder, by_stem
        self._stems_in = functools.cache(_images_by_stem)

    def path(self, cell: str) -> Path:
        """Return the file as written, or as another system would write it. It may not exist."""
        portable = os.path.expanduser(cell.replace("\\", "/"))  # noqa: PTH111 (Path's may raise)
        if self._by_stem and len(found := self._with_stem(portable)) > 1:
            raise UsageError(f"{cell!r} could be {found[0]} or {found[1]}. Give its suffix.")
        spellings = (cell, normal_name(portable), unicodedata.normalize("NFD", portable))
        paths = found if self._by_stem else (self.folder / spelling for spelling in spellings)
        return next(filter(os.path.isfile, paths), self.folder / portable)

    def has(self, cell: str) -> bool:
        if self._by_stem:
            return bool(self._with_stem(cell.replace("\\", "/")))
        return os.path.isfile(self.path(cell))  # noqa: PTH113 (Path's raises on a long cell)

    def _with_stem(self, name: str) -> list[Path]:
        inner, stem = os.path.split(name)
        return self._stems_in(self.folder / inner).get(normal_name(stem), [])


class PathColumn(NamedTuple):
    files: Files
    delimiter: str
    column: int


def find_paths(table: Path, text: str) -> PathColumn:
    """Return the reading under which most cells name files, trying the plainest ones first."""
    for by_stem, is_below in itertools.product((False, True), repeat=2):
        folders = _folders_under(table.parent) if is_below else [table.parent]
        readers = [Files(folder, by_stem) for folder in folders]
        for delimiters in (DELIMITERS, " "):
            found = _matches(table, text, readers, delimiters, is_below and not by_stem)
            if found:
                return _best(table, found, by_stem)
    raise UsageError(
        f"No column of {table} names files that exist. Expected rows of path and label, with "
        f"paths that are absolute or start from {table.absolute().parent}."
    )


def _matches(
    table: Path, text: str, readers: Sequence[Files], delimiters: str, needs_suffix: bool
) -> dict[PathColumn, set[str]]:
    found = defaultdict(set)
    for delimiter in delimiters:
        for row in itertools.islice(parse_rows(table, text, delimiter), _ROWS_SAMPLED):
            for (column, cell), files in itertools.product(enumerate(row.cells), readers):
                if (not needs_suffix or has_image_suffix(Path(cell))) and files.has(cell):
                    found[PathColumn(files, delimiter, column)].add(cell)
    return found


def _best(table: Path, found: dict[PathColumn, set[str]], by_stem: bool) -> PathColumn:
    """Return the column that names the most images.

    Distinct files are counted, since the labels 0 and 1 may be two images' stems.
    """
    best = max(found, key=lambda each: len(found[each]))
    for other in (x for x in found if x != best and len(found[x]) == len(found[best])):
        if other.files is not best.files:
            raise UsageError(
                f"The files of {table} are in both {best.files.folder} and {other.files.folder}. "
                f"Give their paths from {table.absolute().parent}."
            )
        if by_stem and other.delimiter == best.delimiter:
            raise UsageError(
                f"Columns {best.column + 1} and {other.column + 1} of {table} could both name the "
                "images. Give the images' suffixes."
            )
    return best


def _folders_under(folder: Path) -> list[Path]:
    """List the folders that a table's paths may start from.

    An archive often unpacks into a folder inside another of the same name.
    """
    found = subfolders(folder)[:_FOLDERS_TRIED]
    return found + [entry / entry.name for entry in found]


def _images_by_stem(folder: Path) -> dict[str, list[Path]]:
    found = defaultdict(list)
    for file in filter(has_image_suffix, entries(folder) if os.path.isdir(folder) else ()):  # noqa: PTH112
        found[normal_name(file.stem)].append(file)
    return dict(found)
