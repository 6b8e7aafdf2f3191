"""A table of image paths and their classes."""

import warnings
from collections.abc import Sequence

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.listing import Listing, normal_name
from keras_cnnfam.data.readers.tables.image_table import ImageTable
from keras_cnnfam.data.readers.tables.table import LABEL_HEADINGS, may_head_labels
from keras_cnnfam.data.readers.tables.tag_cells import (
    TAG_HEADINGS,
    as_answers,
    holds_answers,
    look_like_tags,
)
from keras_cnnfam.data.readers.text_files import refuse_two_spellings
from keras_cnnfam.task_names import TASK_FOR


def read_classes(table: ImageTable, names: Sequence[str]) -> Listing:
    """Read the named column of classes; or else the likeliest one, or a one-hot column each."""
    columns = table.named(names) or label_columns(table)
    if not names and len(columns) != 1:
        columns = table.target_columns()
    labels = table.cells(columns[0]) if len(columns) == 1 else one_hot_classes(table, columns)
    if not labels:
        advice = "Give it one, under the heading 'label'."
        if not columns:
            raise UsageError(f"{table.file} has no column of labels. {advice}")
        raise UsageError(
            f"{table.file} has several columns that could be the label. {advice} Or name one by "
            "--columns, or another job by --task."
        )
    table.learn_from(columns, names, are_classes=True)
    if len(columns) == 1 and look_like_tags(labels, table.heading(columns[0]) in TAG_HEADINGS):
        warnings.warn(
            f"The labels of {table.file} look like tags, and each combination is read as one "
            f"class. To learn them as tags, give --task {TASK_FOR['tags']}.",
            stacklevel=2,
        )
    listed = table.entries(map(normal_name, labels))
    places = {}
    for row, entry in zip(table.rows, listed, strict=True):
        if not entry.target:
            raise UsageError(f"{table.where(row)} has no label. Fill or remove it.")
        table.require_one_line(row, entry.target)
        places[entry.target] = f"line {row.line}"
    table.require_no_spill()
    refuse_two_spellings(table.file, places)
    return Listing(listed)


def label_columns(table: ImageTable) -> list[int]:
    """Return the one column that holds classes, or else all that could."""
    for candidates in (
        [column for column in table.columns if table.heading(column) == "label"],
        [column for column in table.columns if table.heading(column) in LABEL_HEADINGS],
        [x for x in table.columns if may_head_labels(table.heading(x))],
        [column for column in table.columns if table.heading(column)],  # not pandas's row numbers
    ):
        if len(candidates) == 1:
            return candidates
    return table.columns


def one_hot_classes(table: ImageTable, columns: Sequence[int]) -> list[str]:
    """Return each row's class, if every row says yes under exactly one of these headings."""
    names, cells = [*map(table.name, columns)], [*map(table.cells, columns)]
    if not (names and all(names) and all(map(holds_answers, cells))):
        return []
    answers = as_answers(cells)
    # A blank beside a row's one yes is a no, but -1 beside 0 may be another yes.
    has_doubts = (np.isnan(answers) & (np.array(cells).T != "")).any()
    if has_doubts or (np.nansum(answers, axis=1) != 1).any():
        return []
    return [names[at] for at in np.nanargmax(answers, axis=1)]
