"""What every CSV file shares, whether a row is of an image or of a box."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.listing import normal_name
from keras_cnnfam.data.readers.layout_names import words_of
from keras_cnnfam.data.readers.roles import ROLE_OF
from keras_cnnfam.data.readers.tables.number_cells import as_number
from keras_cnnfam.data.readers.text_files import as_heading

DELIMITERS = ",;\t|"
LABEL_HEADINGS = ("label", "labels", "class", "classname", "category", "target")
SPLIT_HEADINGS = ("split", "set", "subset")
_ROLE_OF_CELL = ROLE_OF | {"publictest": "validation", "privatetest": "test"}


class Row(NamedTuple):
    """A row of data. One of a table of images also knows its image, and what its file implies."""

    line: int
    cells: list[str]
    file: Path | None = None
    image: Path | None = None
    role: str | None = None

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class Table:
    """The rows of data in a CSV file. `header` is empty if it has none."""

    def __init__(self, file: Path, delimiter: str, header: list[str], rows: Sequence[Row]) -> None:
        self.file, self.delimiter, self.header = file, delimiter, header
        # Files that were joined repeat their header.
        self.rows = [row for row in rows if row.cells != header]

    def name(self, column: int) -> str:
        return normal_name(self.header[column]) if column < len(self.header) else ""

    def heading(self, column: int) -> str:
        """Return the name in lower case, without spaces or punctuation."""
        return as_heading(self.name(column))

    def cells(self, column: int) -> list[str]:
        return [row.cell(column) for row in self.rows]

    def where(self, row: Row) -> str:
        return f"Line {row.line} of {row.file or self.file}"

    def require_rows(self) -> None:
        if not self.rows:
            raise UsageError(f"{self.file} has a header, but no rows under it.")

    def number(self, row: Row, column: int, marks: set[str]) -> float:
        """Read a cell as a number. `marks` are the decimal marks that other cells show."""
        cell, name = row.cell(column), self.name(column) or f"number in column {column + 1}"
        if not cell:
            raise UsageError(f"{self.where(row)} has no {name}. Fill or remove it.")
        try:
            return as_number(cell, marks, self.delimiter)
        except ValueError as error:
            raise UsageError(f"{self.where(row)}: the {name} {cell!r} {error}.") from None

    def role_in(self, row: Row, column: int) -> str:
        """Read a cell as the name of a set."""
        cell = row.cell(column)
        role = role_of_cell(cell)
        if role is None:
            raise UsageError(f"{self.where(row)} has the split {cell!r}. Use train, val or test.")
        return role

    def require_no_spill(self) -> None:
        for row in self.rows if self.header else ():
            if any(row.cells[len(self.header) :]):
                raise UsageError(
                    f"{self.where(row)} has more cells than the header. Quote text with "
                    "separators, and numbers with commas."
                )


def may_head_labels(heading: str) -> bool:
    """Return whether a heading speaks of labels, as Finding Labels, ClassId and dx do."""
    usual = (*LABEL_HEADINGS, "classid", "categoryid", "dx", "diagnosis", "species", "breed")
    return heading in usual or heading.endswith(("label", "labels", "class"))


def role_of_cell(cell: str) -> str | None:
    has_digits = any(map(str.isdigit, cell))
    return None if has_digits else _ROLE_OF_CELL.get("".join(words_of(cell)))


def parse_rows(table: Path, text: str, delimiter: str) -> Iterator[Row]:
    """Yield the rows that are not blank."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            cells = [cell.strip().strip("\ufeff\u200b\x1a\0") for cell in cells]
            if any(cells):
                yield Row(reader.line_num, cells)
    except csv.Error as error:
        raise UsageError(f"Line {reader.line_num} of {table} is not CSV: {error}.") from error
