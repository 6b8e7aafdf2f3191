"""A table of image paths and their classes."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.image_table import ImageTable
from keras_cnnfam.data.listing import Labelled, Listing, normal_name
from keras_cnnfam.data.tag_cells import TAG_HEADINGS, as_answer, look_like_tags
from keras_cnnfam.data.text_files import refuse_two_spellings

LABEL_HEADINGS = ("label", "labels", "class", "classname", "category", "target")


def list_table(file: Path, columns: Sequence[str] = ()) -> Listing:
    table, listing, places = ImageTable(file), Listing(), dict[str, str]()
    chosen = table.named(columns) or label_columns(table)
    chosen = chosen if columns or len(chosen) == 1 else table.target_columns()
    if not (
        labels := table.cells(chosen[0]) if len(chosen) == 1 else one_hot_classes(table, chosen)
    ):
        problem = "several columns that could be the label" if chosen else "no column of labels"
        advice = " Or name one by --columns, or another job by --task." * bool(chosen)
        raise UsageError(f"{file} has {problem}. Give it one, under the heading 'label'.{advice}")
    table.warn_of_unused(chosen, columns)
    if len(chosen) == 1 and look_like_tags(labels, table.heading(chosen[0]) in TAG_HEADINGS):
        warnings.warn(
            f"The labels of {file} look like tags, and each combination is read as one class. To "
            "learn them as tags, give --task multilabel.",
            stacklevel=2,
        )
    for row, label in zip(table.rows, map(normal_name, labels), strict=True):
        image = table.image(row)
        if not label:
            raise UsageError(f"{table.where(row)} has no label. Fill or remove it.")
        table.require_one_line(row, label)
        listing.setdefault(table.role(row), []).append(Labelled(image, label))
        places[label] = f"line {row.line}"
    table.require_no_spill()
    refuse_two_spellings(file, places)
    return listing


def label_columns(table: ImageTable) -> list[int]:
    """Return the one column that holds classes, or else all that could."""
    for candidates in (
        [column for column in table.columns if table.heading(column) == "label"],
        [column for column in table.columns if table.heading(column) in LABEL_HEADINGS],
        [column for column in table.columns if table.heading(column)],  # not pandas's row numbers
    ):
        if len(candidates) == 1:
            return candidates
    return table.columns


def one_hot_classes(table: ImageTable, columns: Sequence[int]) -> list[str]:
    """Return each row's class, if every row says yes under exactly one of these headings."""
    names, found = [*map(table.name, columns)], []
    for row in table.rows:
        answers = [as_answer(row.cell(column)) for column in columns]
        if None in answers or answers.count(True) != 1 or not all(names):
            return []
        found.append(names[answers.index(True)])
    return found
