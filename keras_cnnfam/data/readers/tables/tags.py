"""Tags in a table: several in a cell, a row for each, or a yes-or-no column for each."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.listing import Entry, Listing, normal_name
from keras_cnnfam.data.readers.tables.image_table import ImageTable
from keras_cnnfam.data.readers.tables.table import LABEL_HEADINGS
from keras_cnnfam.data.readers.tables.tag_cells import (
    TAG_HEADINGS,
    as_answer,
    as_answers,
    holds_answers,
    is_unsure,
    split_cells,
)
from keras_cnnfam.data.readers.text_files import refuse_two_spellings

MOST_CELLS = 2**29  # images times tags


def has_a_row_a_tag(table: ImageTable, column: int) -> bool:
    """Return whether images come back with other labels, too often for that to be a slip."""
    pairs = set(zip((row.image for row in table.rows), table.cells(column), strict=True))
    return len(pairs) - len({name for name, _ in pairs}) > max(1, len(pairs) / 10)


def tag_columns(table: ImageTable) -> list[int]:
    """Return the columns that a heading marks as tags, such as tags or label_1 and label_2."""
    for headings in (TAG_HEADINGS, LABEL_HEADINGS):
        stems = {x: table.heading(x).rstrip("0123456789") for x in table.columns}
        found = [column for column, stem in stems.items() if stem in headings]
        if found:
            return found
    return [column for column in table.columns if table.heading(column).endswith("labels")]


def read_tags(table: ImageTable, names: Sequence[str]) -> Listing:
    """Read the named columns of tags; or else the yes-or-no ones, or the one column of tags."""
    candidates = table.target_columns()
    answers = [x for x in candidates if table.name(x) and holds_answers(table.cells(x))]
    headed = [column for column in tag_columns(table) if column not in answers]
    columns = table.named(names) or (answers if len(answers) > 1 else headed or answers)
    if not names and len(answers) > 1:
        _refuse_slips(table, [column for column in candidates if column not in answers])
    columns = columns or candidates
    if not columns:
        raise UsageError(f"{table.file} has no column of tags.")
    table.learn_from(columns, names)
    if all(holds_answers(table.cells(column)) for column in columns):
        table.require_no_spill()
        said = as_answers([table.cells(column) for column in columns])
        warn_of_unknown(said, table.file)
        names = [table.name(column) or str(at) for at, column in enumerate(columns)]
        return _merged(Listing(table.entries(said), names))
    if not (names or headed) and len(named := [*filter(None, map(table.name, columns))]) > 1:
        raise UsageError(f"Any of {named} could hold the tags of {table.file}. Give --columns.")
    return _merged(_from_cells(table, columns))


def warn_of_unknown(answers: np.ndarray, origin: object) -> None:
    count = int(np.isnan(answers).sum())
    if count:
        warnings.warn(
            f"{count:,} of the {answers.size:,} tags of {origin} say neither yes nor no, as -1 or "
            "a blank beside 0 does. They are left out of the loss and the score. For no, write 0.",
            stacklevel=2,
        )


def _refuse_slips(table: ImageTable, others: Sequence[int]) -> None:
    """Refuse a column that nearly always says yes or no: it is a tag with a mistake in it."""
    for column in others:
        unclear = (row for row in table.rows if as_answer(row.cell(column)) is None)
        slips = [row for row in unclear if not is_unsure(row.cell(column))]
        if slips and 10 * len(slips) <= sum(map(bool, table.cells(column))):
            cell, name = slips[0].cell(column), table.name(column)
            raise UsageError(f"{table.where(slips[0])} has {cell!r} for {name}. Use 1 or 0.")


def _from_cells(table: ImageTable, columns: Sequence[int]) -> Listing:
    if len(table.header) - 1 in columns:  # unquoted tags run on into further cells
        columns = sorted({*columns, *(x for x in table.columns if x >= len(table.header))})
    elif table.header and max(columns) < len(table.header):
        table.require_no_spill()
    at_spaces = len(columns) == 1 and not has_a_row_a_tag(table, columns[0])
    by_column = [split_cells(table.cells(column), at_spaces) for column in columns]
    each = [{normal_name(x) for tags in row for x in tags} for row in zip(*by_column, strict=True)]
    places: dict[str, str] = {}
    for row, tags in zip(table.rows, each, strict=True):
        table.require_one_line(row, "".join(map(row.cell, columns)))
        places |= dict.fromkeys(tags, f"line {row.line}")
    refuse_two_spellings(table.file, places)
    if len(places) * len(each) > MOST_CELLS:
        raise UsageError(
            f"{table.file} has {len(places):,} tags for {len(each):,} images, past the limit of "
            f"{MOST_CELLS:,} for their product. Keep the commoner tags."
        )
    column_of = {name: column for column, name in enumerate(sorted(places))}
    values = np.zeros((len(each), len(column_of)), bool)
    for row_values, tags in zip(values, each, strict=True):
        row_values[[column_of[tag] for tag in tags]] = True
    return Listing(table.entries(values), list(column_of))


def _merged(listing: Listing) -> Listing:
    """Give an image that is on several rows the tags of them all."""
    images: dict[tuple[str, Path], Entry] = {}
    for entry in listing.entries:
        key = entry.role, entry.path
        if key in images:
            entry = entry._replace(target=np.fmax(entry.target, images[key].target))
        images[key] = entry
    return Listing(list(images.values()), listing.names)
