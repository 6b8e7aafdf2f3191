"""Columns of numbers in a table."""

from collections.abc import Sequence

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.image_table import ImageTable
from keras_cnnfam.data.number_cells import as_number, holds_numbers, marks_shown
from keras_cnnfam.data.targets.listed import Listed, unnamed_values


def read_numbers(table: ImageTable, names: Sequence[str]) -> Listed:
    """Read a table's named columns of numbers, or without `names` all that hold numbers."""
    table.require_no_spill()
    columns = table.named(names) or [
        column for column in table.target_columns() if holds_numbers(table.cells(column))
    ]
    if not columns:
        raise UsageError(f"{table.file} has no column of numbers.")
    table.warn_of_unused(columns, names)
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
