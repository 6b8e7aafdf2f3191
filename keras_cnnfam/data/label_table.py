"""A CSV file of image paths and labels, as a spreadsheet saves it."""

import itertools
import os
import unicodedata
from collections import Counter
from pathlib import Path

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.listing import Labelled, Listing, normal_name
from keras_cnnfam.data.pillow_decoding import has_image_suffix
from keras_cnnfam.data.split import SPLIT_NAMES
from keras_cnnfam.data.text_files import (
    DELIMITERS,
    Row,
    as_heading,
    parse_rows,
    read_text,
    refuse_two_spellings,
)

SPLIT_HEADINGS = ("split", "set", "subset")
LABEL_HEADINGS = ("label", "labels", "class", "classname", "category", "target")

_ROWS_SAMPLED = 200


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
    places = {normal_name(row.cell(label_column)): f"line {row.line}" for row in rows}
    refuse_two_spellings(table, places)
    return listing


def _read_rows(table: Path) -> tuple[list[Row], int]:
    """The rows, and the column of paths: under the separator that makes most cells name files."""
    text = read_text(table)
    found = Counter(
        (delimiter, column)
        for delimiter in DELIMITERS
        for row in itertools.islice(parse_rows(table, text, delimiter), _ROWS_SAMPLED)
        for column, cell in enumerate(row.cells)
        if os.path.isfile(_locate(table, cell))  # noqa: PTH113 (Path's raises on a long cell)
    )
    if not found:
        raise UsageError(
            f"No column of {table} names files that exist. Expected rows of path and label, with "
            f"paths that are absolute or start from {table.absolute().parent}."
        )
    delimiter, column = found.most_common(1)[0][0]
    return list(parse_rows(table, text, delimiter)), column


def _locate(table: Path, name: str) -> Path:
    """The file as written, or as another system would write it."""
    portable = os.path.expanduser(name.replace("\\", "/"))  # noqa: PTH111 (likewise)
    spellings = (name, normal_name(portable), unicodedata.normalize("NFD", portable))
    paths = (table.parent / spelling for spelling in spellings)
    return next(filter(os.path.isfile, paths), table.parent / portable)


def _is_image(table: Path, name: str) -> bool:
    return has_image_suffix(Path(name)) or os.path.isfile(_locate(table, name))  # noqa: PTH113


def _choose_columns(
    table: Path, header: Row | None, rows: list[Row], path_column: int
) -> tuple[int, int | None]:
    """The columns of the label and the split."""
    filled = {column for row in rows for column, cell in enumerate(row.cells) if cell}
    headings = {
        column: as_heading(header.cell(column)) if header else ""
        for column in sorted(filled - {path_column})
    }

    def is_split(column: int) -> bool:
        has_split_names = all(row.cell(column).lower() in SPLIT_NAMES for row in rows)
        return headings[column] in SPLIT_HEADINGS or has_split_names

    split_column = next(filter(is_split, headings), None)
    others = [column for column in headings if column != split_column]
    for candidates in (
        [column for column in others if headings[column] == "label"],
        [column for column in others if headings[column] in LABEL_HEADINGS],
        [column for column in others if headings[column]],  # pandas's row numbers have no heading
        others,
    ):
        if len(candidates) == 1:
            return candidates[0], split_column
    problem = "several columns that could be the label" if others else "no column of labels"
    raise UsageError(f"{table} has {problem}. Give it one, under the heading 'label'.")
