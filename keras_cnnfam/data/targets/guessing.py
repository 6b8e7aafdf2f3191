"""Which task some data is for, where only one fits. What can be classes stays classes."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data import sources
from keras_cnnfam.data.arrays import find_keys, is_one_hot, read_arrays
from keras_cnnfam.data.folders import subfolders
from keras_cnnfam.data.image_table import ImageTable
from keras_cnnfam.data.label_table import LABEL_HEADINGS, label_columns, one_hot_classes
from keras_cnnfam.data.number_cells import holds_numbers, readings
from keras_cnnfam.data.split import IndexedSplit, Source
from keras_cnnfam.data.tag_cells import TAG_HEADINGS, holds_answers, look_like_tags
from keras_cnnfam.data.targets import places, tags
from keras_cnnfam.data.targets.opening import photos_by_role
from keras_cnnfam.data.text_files import as_heading

_CLASSES = "classification"
_CLASS_HEADINGS = [heading for heading in LABEL_HEADINGS if heading != "target"]
_REMARKS = ("note", "notes", "remark", "remarks", "comment", "comments", "description")
_LEAST_REPEATS = 5  # of each fraction, such as 1.5, for it to be a class's name
_PHOTOS_SAMPLED = 50
_FEWEST_JUDGED = 20  # rows, to tell that values do not repeat


def task_for(data: sources.DataLike, columns: Sequence[str] = ()) -> str:
    """Return the task that the data is for.

    Raises `UsageError` where the user has to say. Data with boxes counts as classes here.
    """
    if isinstance(data, Source):
        return _of_source(data)
    if sources.is_in_memory(data):
        return _of_arrays(sources.as_arrays(data), "The data")
    named = sources.as_data(data)
    if named == "quickstart" or sources.is_tfds(named) or sources.annotated_path(named):
        return _CLASSES
    if sources.is_table(path := sources.existing(named)):
        return _of_table(ImageTable(sources.local(path)), columns)
    if not isinstance(path, Path):
        return _CLASSES  # rather than download it twice
    if path.is_file():
        return _of_arrays(read_arrays(path, skips_images=True), path)
    return _of_folder(path)


def _of_source(source: Source) -> str:
    train = source.train
    if not isinstance(train, IndexedSplit) or train.has_boxes or not train.targets:
        return _CLASSES
    if places.place_columns([*map(as_heading, train.targets)]):
        return "geolocation"
    if source.class_names and "target" not in train.targets:
        return _CLASSES
    values = np.column_stack([*train.targets.values()])
    return _of_values(values) or _ask("The data", "whole numbers", "regression")


def _of_arrays(arrays: Mapping[str, np.ndarray], origin: object) -> str:
    labels = arrays.get(find_keys(list(arrays), origin).get("train", {}).get("labels", ""))
    if labels is None or labels.dtype.kind not in "buif" or labels.ndim not in (1, 2):
        return _CLASSES
    values = labels.reshape(len(labels), -1) if labels.size else labels[:, None]
    if is_one_hot(values) or (values.shape[1] == 1 and (values % 1 == 0).all()):
        return _CLASSES
    return _of_values(values) or _ask(origin, "several whole numbers an image", "regression")


def _of_values(values: np.ndarray) -> str | None:
    if np.isin(values, (-1, 0, 1)).all():
        return "multilabel"
    return "regression" if (values % 1).any() else None


def _of_folder(root: Path) -> str:
    if len(subfolders(root)) > 1:
        return _CLASSES
    photos = [path for _, path in photos_by_role(root)]
    sampled = photos[:: max(1, len(photos) // _PHOTOS_SAMPLED)]
    has_classes = len({photo.parent for photo in photos}) > 1
    is_located = np.nan_to_num(places.exif_places(sampled)).any()
    return "geolocation" if is_located and not has_classes else _CLASSES


def _of_table(table: ImageTable, names: Sequence[str]) -> str:
    chosen = table.named(names)
    if len(lone := chosen or label_columns(table)) == 1:
        return _of_column(table, lone[0])
    columns = chosen or [x for x in table.target_columns() if not _is_remarks(table, x)]
    if places.place_columns([*map(table.heading, columns)]):
        return "geolocation"
    if len(columns) == 1 and (task := _of_column(table, columns[0], warns=False)) != _CLASSES:
        return task
    if one_hot_classes(table, columns):
        return _CLASSES
    cells = {column: table.cells(column) for column in columns}
    answers = [column for column in columns if holds_answers(cells[column])]
    numeric = [x for x in columns if x not in answers and holds_numbers(cells[x])]
    headed = [x for x in tags.tag_columns(table) if x in columns and x not in numeric]
    is_ragged = not table.header and not numeric and not all(map(all, cells.values()))
    has_tags = any(table.heading(x) in TAG_HEADINGS for x in headed) or headed == columns
    if len(columns) > 1 and (answers == columns or has_tags or is_ragged):
        return "multilabel"
    if numeric == columns and any(_has_fractions(cells[column]) for column in columns):
        return "regression"
    if numeric or len(answers) > 1:
        held = f"the columns {', '.join(table.name(x) or str(x + 1) for x in columns)}"
        return _ask(table.file, held, "regression, multilabel or classification, and --columns")
    return _CLASSES


def _of_column(table: ImageTable, column: int, warns: bool = True) -> str:
    cells, heading = table.cells(column), table.heading(column)
    counts = Counter(cells)
    spills = column == len(table.header) - 1 and max(table.columns) > column
    if not holds_numbers(cells):
        if spills:
            cells = [";".join(filter(None, row.cells[column:])) for row in table.rows]
        is_tags = look_like_tags(cells, heading in TAG_HEADINGS)
        return "multilabel" if is_tags or tags.has_a_row_a_tag(table, column) else _CLASSES
    repeat = 2 * len(counts) <= len(cells)
    if _has_fractions(cells):
        is_named = heading in _CLASS_HEADINGS and repeat
        if not is_named and min(counts.values()) < _LEAST_REPEATS:
            return "regression"
    elif not repeat and len(cells) >= _FEWEST_JUDGED and heading not in _CLASS_HEADINGS:
        return _ask(table.file, "whole numbers that seldom repeat", "regression or classification")
    if warns and heading not in _CLASS_HEADINGS and len(counts) > 2:
        warnings.warn(
            f"The numbers of {table.file} are read as {len(counts)} classes. If they are amounts, "
            "give --task regression.",
            stacklevel=2,
        )
    return _CLASSES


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


def _ask(origin: object, held: str, tasks: str) -> str:
    raise UsageError(f"{origin} has {held}, which fit more than one task. Give --task {tasks}.")
