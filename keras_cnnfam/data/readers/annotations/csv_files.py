"""CSV files with a box on each row. The header says which column is which."""

import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.pillow_decoding import has_image_suffix
from keras_cnnfam.data.readers.annotations import marks
from keras_cnnfam.data.readers.annotations.marks import Box, Marked
from keras_cnnfam.data.readers.tables.number_cells import marks_shown, readings
from keras_cnnfam.data.readers.tables.table import (
    DELIMITERS,
    LABEL_HEADINGS,
    SPLIT_HEADINGS,
    Row,
    Table,
    parse_rows,
)
from keras_cnnfam.data.readers.text_files import as_heading, read_text

_ROWS_SEARCHED = 20
_LARGEST_FRACTION = 1.5
_CORNERS = ("xmin ymin xmax ymax", "x1 y1 x2 y2", "x0 y0 x1 y1", "left top right bottom")
_SIZES = ("w h", "width height")
_FORMS: dict[str, Callable[..., tuple[float, ...]]] = {
    **dict.fromkeys((*_CORNERS, "xtl ytl xbr ybr"), lambda *corners: corners),
    **{
        f"{x} {y}": marks.from_centre
        for x in ("cx cy", "xcenter ycenter", "centerx centery")
        for y in _SIZES
    },
    **{f"{x} {y}": marks.from_corner for x in ("x y", "xmin ymin", "left top") for y in _SIZES},
}
_HEADINGS = {
    "image": ("filename", "file", "path", "filepath", "image", "imagename", "imagepath", "imageid"),
    "class": (*LABEL_HEADINGS, "labelname", "categoryname"),
    "width": ("imagewidth", "width"),
    "height": ("imageheight", "height"),
    "crowd": ("isgroupof", "iscrowd", "crowd"),
    "difficult": ("difficult",),
    "split": SPLIT_HEADINGS,
}
_THOUSANDS = re.compile(r"[1-9]\d?[.,]\d{3}")


class _Layout(NamedTuple):
    delimiter: str
    header: Row | None
    coordinates: Sequence[int]
    to_corners: Callable[..., tuple[float, ...]]
    columns: dict[str, int]


def lists_boxes(table: Path, start: str) -> bool:
    """Return whether a table has columns of boxes. `start` is the file's first lines."""
    try:
        return _find_layout(table, start) is not None
    except UsageError:
        return False


def read_tables(files: Sequence[Path]) -> list[Marked]:
    return [each for file in files for each in _read(file)]


def _find_layout(table: Path, text: str) -> _Layout | None:
    for delimiter in DELIMITERS:
        for row in itertools.islice(parse_rows(table, text, delimiter), _ROWS_SEARCHED):
            layout = _from_header(row, delimiter) or _from_first_row(row, delimiter)
            if layout:
                return layout
            if any(map(_names_an_image, row.cells)):
                break
    return None


def _from_header(row: Row, delimiter: str) -> _Layout | None:
    found = {re.sub("^b?box", "", as_heading(cell)): at for at, cell in enumerate(row.cells)}
    for form, to_corners in _FORMS.items():
        if all(heading in found for heading in form.split()):
            coordinates = [found.pop(heading) for heading in form.split()]
            columns = {
                key: found[heading]
                for key, headings in _HEADINGS.items()
                for heading in reversed(headings)
                if heading in found
            }
            return _Layout(delimiter, row, coordinates, to_corners, columns)
    return None


def _from_first_row(row: Row, delimiter: str) -> _Layout | None:
    """Guess the layout of a table with no header, as keras-retinanet and AutoML write them."""
    kinds = "".join(map(_kind_of_cell, row.cells)).rstrip("-")
    if re.fullmatch("innnn[tn]", kinds):
        return _Layout(delimiter, None, (1, 2, 3, 4), _FORMS[_CORNERS[0]], {"image": 0, "class": 5})
    if re.fullmatch("[t-]i[tn]nn(--nn|nnnnnn)", kinds):
        columns = {"split": 0, "image": 1, "class": 2}
        return _Layout(delimiter, None, (3, 4, 7, 8), _FORMS[_CORNERS[0]], columns)
    return None


def _names_an_image(cell: str) -> bool:
    return has_image_suffix(Path(cell[-20:]))


def _kind_of_cell(cell: str) -> str:
    """Return "n" for a number, "i" for an image, "t" for other text and "-" for a blank."""
    if readings(cell):
        return "n"
    if _names_an_image(cell):
        return "i"
    return "t" if cell else "-"


def _read(file: Path) -> list[Marked]:
    text = read_text(file)
    layout = _find_layout(file, text)
    if layout is None:
        raise UsageError(f"{file} needs a header with filename, class, xmin, ymin, xmax and ymax.")
    header = layout.header or Row(0, [])
    rows = [row for row in parse_rows(file, text, layout.delimiter) if row.line > header.line]
    table = Table(file, layout.delimiter, header.cells, rows)
    table.require_no_spill()
    columns = _with_unnamed_columns(table, layout)
    sizes = [columns[key] for key in ("width", "height") if key in columns]
    _refuse_thousands(table, [*layout.coordinates, *sizes])
    decimal_marks = marks_shown(cell for at in layout.coordinates for cell in table.cells(at))

    images: dict[str, Marked] = {}
    for row in table.rows:
        cells = {key: row.cell(column) for key, column in columns.items()}
        if not cells["image"]:
            raise UsageError(f"{table.where(row)} names no image. Fill or remove it.")
        size = marks.declared_size(cells.get("width"), cells.get("height"))
        has_role = cells.get("split", "").lower() not in ("", "unassigned")
        role = table.role_in(row, columns["split"]) if has_role else None
        marked = Marked(file, (cells["image"],), size=size, role=role)
        marked = images.setdefault(cells["image"], marked)
        if any(row.cell(at) for at in layout.coordinates):
            numbers = [table.number(row, at, decimal_marks) for at in layout.coordinates]
            name = marks.class_name(cells.get("class", "object"), table.where(row))
            flags = (marks.is_set(cells.get(key)) for key in ("crowd", "difficult"))
            marked.boxes.append(Box(name, layout.to_corners(*numbers), *flags))
    boxes = [box for marked in images.values() for box in marked.boxes]
    in_fractions = 2 * sum(max(box.corners) <= _LARGEST_FRACTION for box in boxes) > len(boxes)
    for marked in images.values():
        marked.in_fractions = in_fractions
    return list(images.values())


def _with_unnamed_columns(table: Table, layout: _Layout) -> dict[str, int]:
    """Find the images and the classes under headings that we do not know, by what they hold."""
    columns = dict(layout.columns)
    known = {*columns.values(), *layout.coordinates}
    others = {at: set(table.cells(at)) - {""} for at in range(len(table.header)) if at not in known}
    filled = {at: cells for at, cells in others.items() if cells}
    images = [at for at, cells in filled.items() if all(map(_names_an_image, cells))]
    if "image" not in columns:
        if not images:
            raise UsageError(
                f"{table.file} needs a column of images, under the heading 'filename'."
            )
        columns["image"] = images[0]
    if "class" not in columns:
        rest = [at for at in filled if at not in images and table.name(at)]
        words = [at for at in rest if not all(map(readings, filled[at]))]
        if len(words) == 1:
            columns["class"] = words[0]
        elif rest:
            raise UsageError(f"{table.file} needs its column of classes under the heading 'class'.")
    return columns


def _refuse_thousands(table: Table, columns: Sequence[int]) -> None:
    """Refuse numbers such as 1.024 among whole ones, since pixels run to thousands."""
    cells = [(row, row.cell(at)) for row in table.rows for at in columns]
    for mark in ",.":
        marked = [(row, cell) for row, cell in cells if mark in cell]
        if marked and all(_THOUSANDS.fullmatch(cell) for _, cell in marked):
            row, cell = marked[0]
            raise UsageError(
                f"{table.where(row)} has {cell!r}, whose {mark!r} could mark thousands or "
                "decimals. Save the numbers without separators."
            )
