"""Which kind of targets some data has, where only one fits. What can be classes stays classes.

Each function raises `UsageError` where the user has to say.
"""

import re
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NoReturn

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.readers.arrays import find_keys, is_one_hot
from keras_cnnfam.data.readers.tables import places, tags
from keras_cnnfam.data.readers.tables.classes import label_columns, one_hot_classes
from keras_cnnfam.data.readers.tables.image_table import ImageTable
from keras_cnnfam.data.readers.tables.number_cells import holds_numbers, readings
from keras_cnnfam.data.readers.tables.table import LABEL_HEADINGS
from keras_cnnfam.data.readers.tables.tag_cells import (
    TAG_HEADINGS,
    hold_numbered_tags,
    holds_answers,
    look_like_tags,
)
from keras_cnnfam.data.readers.text_files import as_heading
from keras_cnnfam.data.split import IndexedSplit, Kind, Split
from keras_cnnfam.task_names import TASK_FOR

_CLASS_HEADINGS = [heading for heading in LABEL_HEADINGS if heading != "target"]
_REMARKS = ("note", "notes", "remark", "remarks", "comment", "comments", "description")
_FACTS = re.compile(r"(patient)?age|.*(width|height|fold)")  # that lie beside columns of tags
_LEAST_REPEATS = 5  # of each fraction, such as 1.5, for it to be a class's name
_FEWEST_JUDGED = 20  # rows, to tell that values do not repeat


def kind_of_split(split: Split) -> Kind:
    """Guess at what `load` or `from_arrays` gave."""
    if split.kind != "other":
        return split.kind
    if not isinstance(split, IndexedSplit) or not split.targets:
        return "classes"
    if any(rows.ndim > 2 for rows in split.targets.values()):
        raise UsageError("None of our tasks learns such targets. Give a task of your own.")
    if places.place_columns([as_heading(name) for name in split.targets]):
        return "places"
    values = np.column_stack(list(split.targets.values()))
    return _kind_of_values(values) or ask("The data", "whole numbers", "numbers")


def kind_of_arrays(arrays: Mapping[str, np.ndarray], origin: object) -> Kind:
    labels = arrays.get(find_keys(list(arrays), origin).get("train", {}).get("labels", ""))
    if labels is None or labels.dtype.kind not in "buif" or labels.ndim not in (1, 2):
        return "classes"
    values = labels.reshape(len(labels), -1) if labels.size else labels[:, None]
    if is_one_hot(values) or (values.shape[1] == 1 and (values % 1 == 0).all()):
        return "classes"
    return _kind_of_values(values) or ask(origin, "several whole numbers an image", "numbers")


def kind_of_table(table: ImageTable, names: Sequence[str]) -> Kind:
    chosen = table.named(names)
    lone = chosen or label_columns(table)
    if len(lone) == 1:
        return _kind_of_column(table, lone[0])
    columns = chosen or [x for x in table.target_columns() if not _is_remarks(table, x)]
    if places.place_columns([*map(table.heading, columns)]):
        return "places"
    if len(columns) == 1:
        kind = _kind_of_column(table, columns[0], warns=False)
        if kind != "classes":
            return kind
    if one_hot_classes(table, columns):
        return "classes"
    cells = {column: table.cells(column) for column in columns}
    answers = [column for column in columns if holds_answers(cells[column])]
    numeric = [x for x in columns if x not in answers and holds_numbers(cells[x])]
    numeric = [x for x in numeric if not hold_numbered_tags(cells[x], table.heading(x))]
    headed = [x for x in tags.tag_columns(table) if x in columns and x not in numeric]
    is_ragged = not table.header and not numeric and not all(map(all, cells.values()))
    has_tags = any(table.heading(x) in TAG_HEADINGS for x in headed) or headed == columns
    is_of_findings = len(answers) > 2 and all(_FACTS.fullmatch(table.heading(x)) for x in numeric)
    if len(columns) > 1 and (answers == columns or is_of_findings or has_tags or is_ragged):
        return "tags"
    if numeric == columns and any(_has_fractions(cells[column]) for column in columns):
        return "numbers"
    if numeric or len(answers) > 1:
        held = f"the columns {', '.join(table.name(x) or str(x + 1) for x in columns)}"
        ask(table.file, held, "numbers", "tags", "classes", also=", and --columns")
    return "classes"


def _kind_of_column(table: ImageTable, column: int, warns: bool = True) -> Kind:
    cells, heading = table.cells(column), table.heading(column)
    counts = Counter(cells)
    spills = column == len(table.header) - 1 and max(table.columns) > column
    if hold_numbered_tags(cells, heading):
        return "tags"
    if not holds_numbers(cells):
        if spills:
            cells = [";".join(filter(None, row.cells[column:])) for row in table.rows]
        is_tags = look_like_tags(cells, heading in TAG_HEADINGS)
        return "tags" if is_tags or tags.has_a_row_a_tag(table, column) else "classes"
    repeat = 2 * len(counts) <= len(cells)
    if _has_fractions(cells):
        is_named = heading in _CLASS_HEADINGS and repeat
        if not is_named and min(counts.values()) < _LEAST_REPEATS:
            return "numbers"
    elif not repeat and len(cells) >= _FEWEST_JUDGED and heading not in _CLASS_HEADINGS:
        ask(table.file, "whole numbers that seldom repeat", "numbers", "classes")
    if warns and heading not in _CLASS_HEADINGS and len(counts) > 2:
        warnings.warn(
            f"The numbers of {table.file} are read as {len(counts)} classes. If they are amounts, "
            f"give --task {TASK_FOR['numbers']}.",
            stacklevel=2,
        )
    return "classes"


def _is_remarks(table: ImageTable, column: int) -> bool:
    """Return whether a column is free text: it is missing from rows, or differs in most."""
    cells = table.cells(column)
    if not table.name(column) or column in tags.tag_columns(table):
        return False
    is_varied = 2 * len(set(cells)) > len(cells) >= _FEWEST_JUDGED
    is_text = not (holds_numbers(cells) or holds_answers(cells) or look_like_tags(cells, False))
    return table.heading(column) in _REMARKS or (is_text and (is_varied or "" in cells))


def _has_fractions(cells: Sequence[str]) -> bool:
    return any(value % 1 for cell in set(cells) for value in readings(cell).values())


def _kind_of_values(values: np.ndarray) -> Kind | None:
    if np.isin(np.nan_to_num(values), (-1, 0, 1)).all():
        return "tags"
    return "numbers" if (values % 1).any() else None


def ask(origin: object, held: str, *kinds: Kind, also: str = "") -> NoReturn:
    tasks = " or ".join(TASK_FOR[kind] for kind in kinds)
    raise UsageError(
        f"{origin} has {held}, which fit more than one task. Give --task {tasks}{also}."
    )
