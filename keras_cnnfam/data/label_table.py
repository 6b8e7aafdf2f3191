"""A CSV file of image paths and labels, as a spreadsheet saves it."""

import contextlib
import csv
import io
import itertools
import os
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.listing import Labelled, Listing, normal_name
from keras_cnnfam.data.pillow_decoding import has_image_suffix
from keras_cnnfam.data.split import SPLIT_NAMES

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_DELIMITERS = ",;\t|"
_LABEL_HEADINGS = ("label", "labels", "class", "classname", "category", "target")
_SPLIT_HEADINGS = ("split", "set", "subset")
_ROWS_SAMPLED = 200


class _Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def list_table(table: Path) -> Listing:
    rows, path_column = _read_rows(table)
    first = next(i for i, row in enumerate(rows) if _is_image(table, row.cell(path_column)))
    above = rows[first - 1] if first else None
    # A title has one cell.
    header = above if above and sum(map(bool, above.cells)) > 1 else None
    rows = [row for row in rows[first:] if header is None or row.cells != header.cells]
    label_column, split_column = _choose_columns(table, header, rows, path_column)

    listing: Listing = {}
    for row in rows:
        where = f"Line {row.line} of {table}"
        name, label = row.cell(path_column), normal_name(row.cell(label_column))
        if not name or not label:
            raise UsageError(f"{where} has no {'label' if name else 'path'}. Fill or remove it.")
        if len(f"{name}{label}".splitlines()) > 1:
            raise UsageError(f"{where} has a line break in a cell. Is a closing quote missing?")
        if header and any(row.cells[len(header.cells) :]):
            raise UsageError(f"{where} has more cells than the header. Quote text with separators.")
        split = "train" if split_column is None else row.cell(split_column)
        if split.lower() not in SPLIT_NAMES:
            raise UsageError(f"{where} has the split {split!r}. Use train, val or test.")
        role = SPLIT_NAMES[split.lower()]
        listing.setdefault(role, []).append(Labelled(_locate(table, name), label))
    _refuse_two_spellings(table, {normal_name(row.cell(label_column)): row.line for row in rows})
    return listing


def _read_rows(table: Path) -> tuple[list[_Row], int]:
    """The rows, and the column of paths: under the separator that makes most cells name files."""
    text = charset_normalizer.from_path(table, cp_isolation=_ENCODINGS).best()
    if text is None:
        raise UsageError(f"{table} is not text that we can read. Save it as 'CSV UTF-8'.")
    if not text.encoding.startswith(("utf", "ascii")):
        warnings.warn(
            f"{table} is read as Western European text. If class names look wrong, save it as "
            "'CSV UTF-8'.",
            stacklevel=2,
        )
    found = Counter(
        (delimiter, column)
        for delimiter in _DELIMITERS
        for row in itertools.islice(_parse(table, str(text), delimiter), _ROWS_SAMPLED)
        for column, cell in enumerate(row.cells)
        if os.path.isfile(_locate(table, cell))  # noqa: PTH113 (Path's raises on a long cell)
    )
    if not found:
        raise UsageError(
            f"No column of {table} names files that exist. Expected rows of path and label, with "
            f"paths that are absolute or start from {table.absolute().parent}."
        )
    delimiter, column = found.most_common(1)[0][0]
    return list(_parse(table, str(text), delimiter)), column


def _parse(table: Path, text: str, delimiter: str) -> Iterator[_Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            cells = [cell.strip().strip("\ufeff\u200b\x1a") for cell in cells]
            if any(cells):
                yield _Row(reader.line_num, cells)
    except csv.Error as error:
        raise UsageError(f"Line {reader.line_num} of {table} is not CSV: {error}.") from error


def _locate(table: Path, name: str) -> Path:
    """The file as written, or as another system would write it."""
    portable = os.path.expanduser(name.replace("\\", "/"))  # noqa: PTH111 (likewise)
    spellings = (name, normal_name(portable), unicodedata.normalize("NFD", portable))
    paths = (table.parent / spelling for spelling in spellings)
    return next(filter(os.path.isfile, paths), table.parent / portable)


def _is_image(table: Path, name: str) -> bool:
    return has_image_suffix(Path(name)) or os.path.isfile(_locate(table, name))  # noqa: PTH113


def _choose_columns(
    table: Path, header: _Row | None, rows: list[_Row], path_column: int
) -> tuple[int, int | None]:
    """The columns of the label and the split."""
    filled = {column for row in rows for column, cell in enumerate(row.cells) if cell}
    headings = {
        column: "".join(filter(str.isalnum, header.cell(column).lower())) if header else ""
        for column in sorted(filled - {path_column})
    }

    def is_split(column: int) -> bool:
        has_split_names = all(row.cell(column).lower() in SPLIT_NAMES for row in rows)
        return headings[column] in _SPLIT_HEADINGS or has_split_names

    split_column = next(filter(is_split, headings), None)
    others = [column for column in headings if column != split_column]
    for candidates in (
        [column for column in others if headings[column] == "label"],
        [column for column in others if headings[column] in _LABEL_HEADINGS],
        [column for column in others if headings[column]],  # pandas's row numbers have no heading
        others,
    ):
        if len(candidates) == 1:
            return candidates[0], split_column
    problem = "several columns that could be the label" if others else "no column of labels"
    raise UsageError(f"{table} has {problem}. Give it one, under the heading 'label'.")


def _refuse_two_spellings(table: Path, lines: dict[str, int]) -> None:
    first_spellings: dict[str, str] = {}
    for label, line in lines.items():
        key = " ".join(label.casefold().split())
        with contextlib.suppress(ValueError):
            # Only whole numbers: "1.1" and "1.10" are different sections.
            key = str(int(key.removesuffix(".00").removesuffix(".0").removesuffix(",0")))
        if (other := first_spellings.setdefault(key, label)) != label:
            raise UsageError(
                f"{table} has the labels {other!r} (line {lines[other]}) and {label!r} (line "
                f"{line}). Spell them alike, or give them clearly different names."
            )
