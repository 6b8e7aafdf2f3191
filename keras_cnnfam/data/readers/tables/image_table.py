"""A CSV file with a row for each image, as a spreadsheet saves it."""

import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam.data.listing import Entry, normal_name
from keras_cnnfam.data.readers import groups
from keras_cnnfam.data.readers.roles import ROLE_OF
from keras_cnnfam.data.readers.tables.image_rows import ImageRows
from keras_cnnfam.data.readers.tables.number_cells import holds_numbers
from keras_cnnfam.data.readers.tables.table import SPLIT_HEADINGS, Row, Table, role_of_cell
from keras_cnnfam.data.readers.tables.tag_cells import as_answer, holds_answers
from keras_cnnfam.data.readers.text_files import as_heading

_GROUP_HEADING = re.compile(r"(group|patient|video|subject|participant|session)(id)?")
_IDENTIFIER = re.compile(r"(?i:id|idx|index|no\.?|row|unnamed\W*\d+|.*[\W_]id)|.*[a-z]I[dD]|#")
_BLANKS = ("", "nan", "n/a", "na", "null", "none", "unknown", "-", "?")


class ImageTable(Table):
    """`rows` are of images, and `columns` the filled ones besides path, split and group.

    `group` names the column of groups, if there is such a column. Without it, one is looked for.
    """

    def __init__(self, source: Path | ImageRows, group: str | None = None) -> None:
        read = ImageRows(source) if isinstance(source, Path) else source
        super().__init__(read.file, read.delimiter, read.header, read.rows)
        self.path_column, others = read.path_column, read.filled()
        self._names_folders = read.names_folders
        self._split_column = next(filter(self._is_split, others), None)
        self._asked = (
            None if self._split_column is None else self._role_asked_by(self._split_column)
        )
        self.columns = [column for column in others if column != self._split_column]
        self._may_guess_groups, self._group_column = group is None, None
        grouping = list(filter(self._is_group, self.columns))
        if group is not None and self.has([group]):
            (self._group_column,) = self.named([group])
        elif grouping and any(x not in grouping for x in self.target_columns()):
            self._group_column = grouping[0] if group is None else None
        self.columns = [column for column in self.columns if column != self._group_column]

    def has(self, names: Sequence[str]) -> bool:
        return -1 not in map(self._column_named, names)

    def named(self, names: Sequence[str]) -> list[int]:
        """Return the columns of these names, however they are capitalised or spaced."""
        found = [*map(self._column_named, names)]
        if -1 in found:
            unknown = describe_unknown("column", names[found.index(-1)], filter(None, self.header))
            raise UsageError(f"{self.file}: {unknown}")
        return found

    def entries(self, targets: Iterable[Any]) -> list[Entry]:
        """Return each row's image, set and group, with its target."""
        return [
            Entry(self._image(row), target, self._role(row), self._group(row))
            for row, target in zip(self.rows, targets, strict=True)
        ]

    def target_columns(self) -> list[int]:
        """Return the columns that do not only tell rows apart."""

        def is_identifier(column: int) -> bool:
            name = self.name(column)
            return bool(_IDENTIFIER.fullmatch(name)) if name else column < len(self.header)

        return [column for column in self.columns if not is_identifier(column)]

    def learn_from(
        self, used: Sequence[int], asked_for: Sequence[str], are_classes: bool = False
    ) -> None:
        """Settle the columns of targets. One of the others may give the groups."""
        if self._may_guess_groups:
            self._group_column = self._guess_groups(used, are_classes)
            if self._group_column is None and self._names_folders:
                self._group_column = self.path_column
        elif self._group_column in used:
            raise UsageError(f"{self.group} cannot be both learnt and the groups.")
        others = (x for x in self.columns if x not in (*used, self._group_column))
        unused = list(filter(None, map(self.name, others)))
        if unused and not asked_for:
            warnings.warn(
                f"Columns of {self.file} that are not used: {', '.join(unused)}.", stacklevel=3
            )

    @property
    def group(self) -> str | None:
        """The heading of the column of groups, if there is one."""
        column = self._group_column
        return None if column is None else self.name(column) or f"column {column + 1}"

    def _guess_groups(self, used: Sequence[int], are_classes: bool) -> int | None:
        """Return the column that is headed as groups, or else the likeliest whose values repeat."""
        targets = [tuple(map(row.cell, used)) for row in self.rows]
        files, headed = [str(row.image) for row in self.rows], self._group_column
        if headed is not None and headed not in used:
            cells = self.cells(headed)
            pairs = len(set(zip(cells, targets, strict=True)))
            if not (are_classes and 1 < pairs == len(set(cells)) == len(set(targets))):
                return headed

        ranks = {}
        for column in set(self.columns) - set(used):
            cells, is_named = self.cells(column), bool(_IDENTIFIER.fullmatch(self.name(column)))
            # Such a column is the classes by another name, or their families.
            holds_classes = are_classes and groups.mostly_decides(targets, cells)
            if holds_classes or not groups.repeat_as_ids(cells, files):
                continue
            decides = groups.mostly_decides(cells, targets)
            # Numbers, such as ages or widths, also repeat. Those that decide the target are ids.
            if is_named or decides or not holds_numbers(cells):
                ranks[column] = (is_named, decides, -len(set(cells)))
        return max(ranks, key=ranks.__getitem__, default=None)

    def require_one_line(self, row: Row, cell: str) -> None:
        if len(cell.splitlines()) > 1:
            raise UsageError(
                f"{self.where(row)} has a line break in a cell. Is a closing quote missing?"
            )

    def _image(self, row: Row) -> Path:
        name = row.cell(self.path_column)
        if not name:
            raise UsageError(f"{self.where(row)} has no path. Fill or remove it.")
        self.require_one_line(row, name)
        assert row.image is not None
        return row.image

    def _role(self, row: Row) -> str:
        column = self._split_column
        if row.role or column is None:
            return row.role or "train"
        if not self._asked:
            return self.role_in(row, column)
        is_so = as_answer(row.cell(column)) if row.cell(column) else None
        if is_so is None:
            raise UsageError(f"{self.where(row)} must say yes or no under {self.name(column)}.")
        otherwise = "test" if self._asked == "train" else "train"
        return self._asked if is_so else otherwise

    def _group(self, row: Row) -> str | None:
        cell = "" if self._group_column is None else row.cell(self._group_column)
        # A spreadsheet may turn 007 into 7, and pandas 7 into 7.0.
        return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", cell) if cell.casefold() not in _BLANKS else None

    def _column_named(self, name: str) -> int:
        for wanted, read in ((normal_name(name), self.name), (as_heading(name), self.heading)):
            if wanted and wanted in (known := [*map(read, range(len(self.header)))]):
                return known.index(wanted)
        return -1

    def _is_group(self, column: int) -> bool:
        """Return whether a column names groups, such as patients.

        A column of yes and no under such a heading is a tag.
        """
        is_headed = _GROUP_HEADING.fullmatch(self.heading(column))
        return bool(is_headed) and not holds_answers(self.cells(column))

    def _is_split(self, column: int) -> bool:
        """Return whether a column says which set each row is in.

        A slip in one cell must not turn test rows into training rows.
        """
        if self.heading(column) in SPLIT_HEADINGS or self._role_asked_by(column):
            return True
        roles = [role_of_cell(cell) for cell in self.cells(column) if cell]
        has_several = len(set(roles) - {None}) > 1
        return None not in roles or (has_several and 10 * roles.count(None) <= len(roles))

    def _role_asked_by(self, column: int) -> str | None:
        """Return the set that a heading such as is_valid asks about.

        Among is_car and is_bus, is_train is a vehicle.
        """
        questions = [x for x in map(self.heading, range(len(self.header))) if x.startswith("is")]
        heading = self.heading(column)
        is_a_tag = heading == "istrain" and len(questions) > 1
        return ROLE_OF.get(heading[2:]) if heading in questions and not is_a_tag else None
