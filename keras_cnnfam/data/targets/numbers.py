"""Columns of numbers, with a decimal point or a decimal comma."""

import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.image_table import ImageTable
from keras_cnnfam.data.targets.listed import Listed, target_columns, unnamed_values

_LARGEST = 1e18  # whose square float32 still holds
_SYMBOLS = re.compile(r"^([-+]?)[$€£¥₹]\s*|\s*[$€£¥₹%]$")
_GROUPING_SPACE = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(\D|$))")
# By the decimal mark. The other one may group thousands.
_FORMS = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)([1-9]\d{{0,2}}([{other}]\d{{3}})+|\d*)([{mark}]\d*)?([eE][-+]?\d+)?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}


def readings(cell: str) -> dict[str, float]:
    """Return what a cell means under each decimal mark that it fits. "1,234" fits both."""
    text = _GROUPING_SPACE.sub("", _SYMBOLS.sub(r"\1", cell.replace("\u2212", "-")))
    return {
        mark: float(text.replace(",."[mark == ","], "").replace(mark, "."))
        for mark, form in _FORMS.items()
        if form.fullmatch(text)
    }


def marks_shown(cells: Iterable[str]) -> set[str]:
    """Return the decimal marks of the cells that can be read in only one way."""
    return {mark for cell in set(cells) if len(each := readings(cell)) == 1 for mark in each}


def as_number(cell: str, marks: Collection[str], delimiter: str = ",") -> float:
    """`marks` are those of the cell's neighbours. Raises `ValueError`, with what is wrong."""
    each = readings(cell)
    if not each or not all(abs(value) < _LARGEST for value in each.values()):
        raise ValueError(f"is not a number{f' under {_LARGEST:g}' * bool(each)}")
    if len(set(each.values())) == 1:
        return each.popitem()[1]
    if len(marks) == 1:
        return each[next(iter(marks))]
    if "." in cell or (not marks and delimiter == ";"):
        return min(each.values(), key=abs)
    raise ValueError(f"could be {each['.']:g} or {each[',']:g}. Write it with a point, or none")


def holds_numbers(cells: Sequence[str]) -> bool:
    """Most will do, so that a slip in one cell is reported and does not hide the column."""
    filled = [cell for cell in cells if cell]
    return 2 * sum(bool(readings(cell)) for cell in filled) > len(filled)


def read_numbers(table: ImageTable, names: Sequence[str]) -> Listed:
    """Without `names`, read every column of numbers."""
    table.require_no_spill()
    columns = table.named(names) or [
        column for column in target_columns(table) if holds_numbers(table.cells(column))
    ]
    if not columns:
        raise UsageError(f"{table.file} has no column of numbers.")
    anywhere = marks_shown(cell for column in columns for cell in table.cells(column))
    values = np.zeros((len(table.rows), len(columns)))
    names = [table.name(x) or y for x, y in zip(columns, unnamed_values(len(columns)), strict=True)]
    for at, (column, name) in enumerate(zip(columns, names, strict=True)):
        marks = marks_shown(table.cells(column)) or anywhere
        for number, row in enumerate(table.rows):
            if not (cell := row.cell(column)):
                raise UsageError(f"{table.where(row)} has no {name}. Fill or remove it.")
            try:
                values[number, at] = as_number(cell, marks, table.delimiter)
            except ValueError as error:
                raise UsageError(f"{table.where(row)}: the {name} {cell!r} {error}.") from None
    return Listed.of(table, names, values)
