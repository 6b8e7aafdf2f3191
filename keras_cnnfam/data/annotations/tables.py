"""CSV files with a box on each row. The header says which column is which."""

import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.annotations import marks
from keras_cnnfam.data.annotations.marks import Box, Marked
from keras_cnnfam.data.image_table import SPLIT_HEADINGS
from keras_cnnfam.data.label_table import LABEL_HEADINGS
from keras_cnnfam.data.pillow_decoding import has_image_suffix
from keras_cnnfam.data.text_files import DELIMITERS, Row, as_heading, parse_rows, read_text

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
_NUMBER = re.compile(r"-?\d+([.,]\d*)?(e-?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[1-9]\d?[.,]\d{3}")


class _Layout(NamedTuple):
    delimiter: str
    header: Row | None
    coordinates: Sequence[int]
    to_corners: Callable[..., tuple[float, ...]]
    columns: dict[str, int]


def has_boxes(table: Path, start: str) -> bool:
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
            if layout := _from_header(row, delimiter) or _from_first_row(row, delimiter):
                return layout
            if any(has_image_suffix(Path(cell[-20:])) for cell in row.cells):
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
    kinds = "".join(
        "n"
        if _NUMBER.fullmatch(cell)
        else "i"
        if has_image_suffix(Path(cell[-20:]))
        else "t"
        if cell
        else "-"
        for cell in row.cells
    ).rstrip("-")
    if re.fullmatch("innnn[tn]", kinds):
        return _Layout(delimiter, None, (1, 2, 3, 4), _FORMS[_CORNERS[0]], {"image": 0, "class": 5})
    if re.fullmatch("[t-]i[tn]nn(--nn|nnnnnn)", kinds):
        columns = {"split": 0, "image": 1, "class": 2}
        return _Layout(delimiter, None, (3, 4, 7, 8), _FORMS[_CORNERS[0]], columns)
    return None


def _read(table: Path) -> list[Marked]:
    if (layout := _find_layout(table, text := read_text(table))) is None:
        raise UsageError(f"{table} needs a header with filename, class, xmin, ymin, xmax and ymax.")
    header = layout.header
    rows = [
        row
        for row in parse_rows(table, text, layout.delimiter)
        if header is None or (row.line > header.line and row.cells != header.cells)
    ]
    columns, images = _with_unnamed_columns(table, layout, rows), dict[str, Marked]()
    sizes = [columns[key] for key in ("width", "height") if key in columns]
    _refuse_thousands(table, rows, [*layout.coordinates, *sizes])
    for row in rows:
        where, cells = f"Line {row.line} of {table}", {k: row.cell(at) for k, at in columns.items()}
        if header and any(row.cells[len(header.cells) :]):
            raise UsageError(f"{where} has more cells than the header. Quote text with separators.")
        if not cells["image"]:
            raise UsageError(f"{where} names no image. Fill or remove it.")
        size = marks.declared_size(cells.get("width"), cells.get("height"))
        role = marks.role_named_by([split := cells.get("split", "")])
        if role is None and split.lower() not in ("", "unassigned"):
            raise UsageError(f"{where} has the split {split!r}. Use train, val or test.")
        marked = images.setdefault(
            cells["image"], Marked(table, (cells["image"],), size=size, role=role)
        )
        if any(values := [row.cell(at) for at in layout.coordinates]):
            corners = layout.to_corners(*(marks.number(value, where) for value in values))
            flags = (marks.is_set(cells.get(key)) for key in ("crowd", "difficult"))
            marked.boxes.append(
                Box(marks.class_name(cells.get("class", "object"), where), corners, *flags)
            )
    boxes = [box for marked in images.values() for box in marked.boxes]
    in_fractions = 2 * sum(max(box.corners) <= _LARGEST_FRACTION for box in boxes) > len(boxes)
    for marked in images.values():
        marked.in_fractions = in_fractions
    return list(images.values())


def _with_unnamed_columns(table: Path, layout: _Layout, rows: list[Row]) -> dict[str, int]:
    """Find the images and the classes under headings that we do not know, by what they hold."""
    columns, width = dict(layout.columns), len(layout.header.cells) if layout.header else 0
    others = [at for at in range(width) if at not in (*columns.values(), *layout.coordinates)]
    filled = {at: cells for at in others if (cells := {row.cell(at) for row in rows} - {""})}
    images = [at for at in filled if all(has_image_suffix(Path(x[-20:])) for x in filled[at])]
    if "image" not in columns:
        if not images:
            raise UsageError(f"{table} needs a column of images, under the heading 'filename'.")
        columns["image"] = images[0]
    if "class" not in columns and layout.header:
        rest = [at for at in filled if at not in images and layout.header.cell(at)]
        words = [at for at in rest if not all(map(_NUMBER.fullmatch, filled[at]))]
        if len(words) == 1:
            columns["class"] = words[0]
        elif rest:
            raise UsageError(f"{table} needs its column of classes under the heading 'class'.")
    return columns


def _refuse_thousands(table: Path, rows: list[Row], columns: Sequence[int]) -> None:
    for mark in ",.":
        marked = [(row, row.cell(at)) for row in rows for at in columns if mark in row.cell(at)]
        if marked and all(_THOUSANDS.fullmatch(cell) for _, cell in marked):
            row, cell = marked[0]
            raise UsageError(
                f"Line {row.line} of {table} has {cell!r}, whose {mark!r} could mark thousands or "
                "decimals. Save the numbers without separators."
            )
