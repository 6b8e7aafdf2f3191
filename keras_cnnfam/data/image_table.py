"""A CSV file with a row for each image, as a spreadsheet saves it."""

import itertools
import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam.data.listing import entries, normal_name
from keras_cnnfam.data.pillow_decoding import has_image_suffix
from keras_cnnfam.data.split import SPLIT_NAMES
from keras_cnnfam.data.text_files import DELIMITERS, Row, as_heading, parse_rows, read_text

SPLIT_HEADINGS = ("split", "set", "subset")

_ROWS_SAMPLED = 200
_FOLDERS_TRIED = 20


class ImageTable:
    """`rows` are those of images, and `columns` the filled ones besides the path and the split."""

    def __init__(self, file: Path) -> None:
        self.file, text = file, read_text(file)
        self._folder, self.delimiter, self.path_column = _find_paths(file, text)
        rows = list(parse_rows(file, text, self.delimiter))
        first = next(i for i, row in enumerate(rows) if self._is_image(row))
        above = rows[first - 1].cells if first else []
        self.header = above if any(above[1:]) else []  # a title has only a first cell
        self.rows = [row for row in rows[first:] if row.cells != self.header]
        headings, cells = ([*filter(None, x)] for x in (self.header, self.rows[0].cells))
        if self.delimiter == " " and len(headings) + 1 == len(cells):
            self.header = ["", *headings]  # CelebA's paths have no heading
        filled = {column for row in self.rows for column, cell in enumerate(row.cells) if cell}
        others = sorted(filled - {self.path_column})
        self._split_column = next(filter(self._is_split, others), None)
        self.columns = [column for column in others if column != self._split_column]

    def name(self, column: int) -> str:
        return normal_name(self.header[column]) if column < len(self.header) else ""

    def heading(self, column: int) -> str:
        """Return the name in lower case, without spaces or punctuation."""
        return as_heading(self.name(column))

    def cells(self, column: int) -> list[str]:
        return [row.cell(column) for row in self.rows]

    def has(self, names: Sequence[str]) -> bool:
        return -1 not in map(self._column_named, names)

    def named(self, names: Sequence[str]) -> list[int]:
        """Return the columns of these names, however they are capitalised or spaced."""
        if -1 in (found := [*map(self._column_named, names)]):
            unknown = describe_unknown("column", names[found.index(-1)], filter(None, self.header))
            raise UsageError(f"{self.file}: {unknown}")
        return found

    def where(self, row: Row) -> str:
        return f"Line {row.line} of {self.file}"

    def image(self, row: Row) -> Path:
        if not (name := row.cell(self.path_column)):
            raise UsageError(f"{self.where(row)} has no path. Fill or remove it.")
        self.require_one_line(row, name)
        return _locate(self._folder, name)

    def role(self, row: Row) -> str:
        split = "train" if self._split_column is None else row.cell(self._split_column)
        if split.lower() not in SPLIT_NAMES:
            raise UsageError(f"{self.where(row)} has the split {split!r}. Use train, val or test.")
        return SPLIT_NAMES[split.lower()]

    def require_one_line(self, row: Row, cell: str) -> None:
        if len(cell.splitlines()) > 1:
            raise UsageError(
                f"{self.where(row)} has a line break in a cell. Is a closing quote missing?"
            )

    def require_no_spill(self) -> None:
        for row in self.rows if self.header else ():
            if any(row.cells[len(self.header) :]):
                raise UsageError(
                    f"{self.where(row)} has more cells than the header. Quote text with "
                    "separators, and numbers with commas."
                )

    def _column_named(self, name: str) -> int:
        for wanted, read in ((normal_name(name), self.name), (as_heading(name), self.heading)):
            if wanted and wanted in (known := [*map(read, range(len(self.header)))]):
                return known.index(wanted)
        return -1

    def _is_image(self, row: Row) -> bool:
        name = row.cell(self.path_column)
        return has_image_suffix(Path(name)) or _is_file(self._folder, name)

    def _is_split(self, column: int) -> bool:
        has_split_names = all(cell.lower() in SPLIT_NAMES for cell in self.cells(column))
        return self.heading(column) in SPLIT_HEADINGS or has_split_names


def _find_paths(table: Path, text: str) -> tuple[Path, str, int]:
    """Return the folder, the separator and the column under which most cells name files."""

    def count(folders: Sequence[Path], delimiters: str) -> Counter[tuple[Path, str, int]]:
        return Counter(
            (folder, delimiter, column)
            for delimiter in delimiters
            for row in itertools.islice(parse_rows(table, text, delimiter), _ROWS_SAMPLED)
            for column, cell in enumerate(row.cells)
            for folder in folders
            if (folder == table.parent or has_image_suffix(Path(cell))) and _is_file(folder, cell)
        )

    found = count([table.parent], DELIMITERS) or count([table.parent], " ")
    if not found:
        below = _folders_under(table.parent)
        found = count(below, DELIMITERS) or count(below, " ")
    if len(folders := sorted({str(folder) for folder, *_ in found})) > 1:
        raise UsageError(
            f"The files of {table} are in both {folders[0]} and {folders[1]}. Give their paths "
            f"from {table.absolute().parent}."
        )
    if not found:
        raise UsageError(
            f"No column of {table} names files that exist. Expected rows of path and label, with "
            f"paths that are absolute or start from {table.absolute().parent}."
        )
    return found.most_common(1)[0][0]


def _folders_under(folder: Path) -> list[Path]:
    """An archive often unpacks into a folder inside another of the same name."""
    found = [entry for entry in entries(folder) if entry.is_dir()][:_FOLDERS_TRIED]
    return found + [entry / entry.name for entry in found]


def _is_file(folder: Path, name: str) -> bool:
    return os.path.isfile(_locate(folder, name))  # noqa: PTH113 (Path's raises on a long cell)


def _locate(folder: Path, name: str) -> Path:
    """The file as written, or as another system would write it."""
    portable = os.path.expanduser(name.replace("\\", "/"))  # noqa: PTH111 (likewise)
    spellings = (name, normal_name(portable), unicodedata.normalize("NFD", portable))
    paths = (folder / spelling for spelling in spellings)
    return next(filter(os.path.isfile, paths), folder / portable)
