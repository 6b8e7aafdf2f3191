"""Columns of numbers in a table."""

from collections.abc import Sequence

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.listing import Listing
from keras_cnnfam.data.readers.tables.image_table import ImageTable
from keras_cnnfam.data.readers.tables.number_cells import holds_numbers, marks_shown
from keras_cnnfam.data.split import unnamed_values


def read_numbers(table: ImageTable, names: Sequence[str]) -> Listing:
    """Read a table's named columns of numbers, or without `names` all that hold numbers."""
    table.require_no_spill()
    columns = table.named(names) or [
        column for column in table.target_columns() if holds_numbers(table.cells(column))
    ]
    if not columns:
        raise UsageError(f"{table.file} has no column of numbers.")
    table.learn_from(columns, names)
    anywhere = marks_shown(cell for column in columns for cell in table.cells(column))
    values = np.zeros((len(table.rows), len(columns)))
    for at, column in enumerate(columns):
        marks = marks_shown(table.cells(column)) or anywhere
        values[:, at] = [table.number(row, column, marks) for row in table.rows]
    unnamed = unnamed_values(len(columns))
    names = [table.name(column) or unnamed[at] for at, column in enumerate(columns)]
    return Listing(table.entries(values), names)
