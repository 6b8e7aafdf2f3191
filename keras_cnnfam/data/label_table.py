"""A table of image paths and their classes."""

from collections.abc import Sequence
from pathlib import Path

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.image_table import ImageTable
from keras_cnnfam.data.listing import Labelled, Listing, normal_name
from keras_cnnfam.data.text_files import refuse_two_spellings

LABEL_HEADINGS = ("label", "labels", "class", "classname", "category", "target")


def list_table(file: Path, columns: Sequence[str] = ()) -> Listing:
    table, listing, places = ImageTable(file), Listing(), dict[str, str]()
    if len(chosen := table.named(columns) or label_columns(table)) != 1:
        problem = "several columns that could be the label" if chosen else "no column of labels"
        advice = " Or name one by --columns, or another job by --task." * bool(chosen)
        raise UsageError(f"{file} has {problem}. Give it one, under the heading 'label'.{advice}")
    for row in table.rows:
        image, label = table.image(row), normal_name(row.cell(chosen[0]))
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
