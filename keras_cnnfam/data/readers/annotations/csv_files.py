"""CSV files with a box on each row. The header says which column is which."""

import contextlib
import itertools
import math
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.pillow_decoding import has_image_suffix, upright_sides
from keras_cnnfam.data.readers.annotations import box_cells, marks
from keras_cnnfam.data.readers.annotations.box_cells import FORMS, CellBox, ToCorners, as_corners
from keras_cnnfam.data.readers.annotations.marks import Box, Marked
from keras_cnnfam.data.readers.annotations.matching import image_of
from keras_cnnfam.data.readers.image_index import ImageIndex, written_parts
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
_BOXES_JUDGED = 300
_HEADINGS = {
    "image": ("filename", "file", "path", "filepath", "image", "imagename", "imagepath", "imageid"),
    "class": (*LABEL_HEADINGS, "labelname", "categoryname", "classid", "categoryid", "labelid"),
    "width": ("imagewidth", "imgwidth", "width"),
    "height": ("imageheight", "imgheight", "height"),
    "crowd": ("isgroupof", "iscrowd", "crowd"),
    "difficult": ("difficult",),
    "split": SPLIT_HEADINGS,
    "degrees": ("rotation",),
}
# Columns that tell where an image or a box came from, or how good it is, and not what it shows.
_BESIDE_THE_POINT = re.compile(
    r".*(id|index|source|domain|fold|frame|sequence|video|camera|site|date|time|score|confidence)"
    r"|area|annotator|unnamed\d+|is.*|occluded|truncated"
)
_BLANKS = ("", "nan", "na", "n/a", "null", "none")
_THOUSANDS = re.compile(r"[1-9]\d?[.,]\d{3}")


class _Layout(NamedTuple):
    delimiter: str
    header: Row | None
    coordinates: Sequence[int]
    to_corners: ToCorners | None  # None where one cell holds the whole box
    columns: dict[str, int]


def lists_boxes(table: Path, start: str) -> bool:
    """Return whether a table has columns of boxes. `start` is the file's first lines."""
    try:
        return _find_layout(table, start) is not None
    except UsageError:
        return False


def read_tables(files: Sequence[Path], index: ImageIndex) -> list[Marked]:
    return [each for file in files for each in _read(file, index)]


def _find_layout(table: Path, text: str) -> _Layout | None:
    for delimiter in DELIMITERS:
        rows = list(itertools.islice(parse_rows(table, text, delimiter), _ROWS_SEARCHED))
        for at, row in enumerate(rows):
            layout = _from_header(row, rows[at + 1 :], delimiter) or _from_first_row(row, delimiter)
            if layout:
                return layout
            if any(map(_names_an_image, row.cells)):
                break
    return None


def _from_header(row: Row, below: Sequence[Row], delimiter: str) -> _Layout | None:
    found = {re.sub("^b?box(?=.)", "", as_heading(cell)): at for at, cell in enumerate(row.cells)}
    form = next((x for x in FORMS if found.keys() >= set(x.split())), None)
    if form:
        coordinates = [found.pop(heading) for heading in form.split()]
    else:
        headed = (
            at for at, x in enumerate(row.cells) if box_cells.HEADING.fullmatch(as_heading(x))
        )
        coordinates = [at for at in headed if _holds_boxes([x.cell(at) for x in below])][:1]
    if not coordinates:
        return None
    columns = {
        key: found[heading]
        for key, headings in _HEADINGS.items()
        for heading in reversed(headings)
        if heading in found
    }
    return _Layout(delimiter, row, coordinates, FORMS[form] if form else None, columns)


def _holds_boxes(cells: Sequence[str]) -> bool:
    return any(box_cells.boxes_in(cell) or cell in ("[]", "no_box") for cell in cells)


def _from_first_row(row: Row, delimiter: str) -> _Layout | None:
    """Guess the layout of a table with no header, as keras-retinanet and AutoML write them."""
    kinds = "".join(map(_kind_of_cell, row.cells)).rstrip("-")
    if re.fullmatch("innnn[tn]", kinds):
        return _Layout(delimiter, None, (1, 2, 3, 4), as_corners, {"image": 0, "class": 5})
    if re.fullmatch("[t-]i[tn]nn(--nn|nnnnnn)", kinds):
        columns = {"split": 0, "image": 1, "class": 2}
        return _Layout(delimiter, None, (3, 4, 7, 8), as_corners, columns)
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


def _read(file: Path, index: ImageIndex) -> list[Marked]:
    text = read_text(file)
    layout = _find_layout(file, text)
    if layout is None:
        raise UsageError(f"{file} needs a header with filename, class, xmin, ymin, xmax and ymax.")
    header = layout.header or Row(0, [])
    rows = [row for row in parse_rows(file, text, layout.delimiter) if row.line > header.line]
    table = Table(file, layout.delimiter, header.cells, rows)
    table.require_no_spill()
    table.require_rows()
    columns = _with_class_column(table, layout, _with_image_column(table, layout, index))
    sizes = [columns[key] for key in ("width", "height") if key in columns]
    _refuse_thousands(table, [*(layout.coordinates if layout.to_corners else ()), *sizes])
    by_id = not any(index.ending_in(written_parts(x)[-1:]) for x in _some(table, columns["image"]))

    images, found = dict[str, Marked](), list[tuple[Marked, Box, ToCorners | None]]()
    for row, boxes in zip(table.rows, _boxes_by_row(table, layout), strict=True):
        cells = {key: row.cell(column) for key, column in columns.items()}
        if not cells["image"]:
            raise UsageError(f"{table.where(row)} names no image. Fill or remove it.")
        if cells["image"] not in images:
            size = marks.declared_size(cells.get("width"), cells.get("height"))
            has_role = cells.get("split", "").lower() not in ("", "unassigned")
            role = table.role_in(row, columns["split"]) if has_role else None
            numbered = index.with_id(cells["image"]) if by_id else []
            image = numbered[0] if len(numbered) == 1 else None
            is_one_name = len({each.name for each in numbered}) == 1
            names = (numbered[0].name if is_one_name else cells["image"],)
            images[cells["image"]] = Marked(file, names, size=size, role=role, image=image)
        for each in boxes:
            name = marks.class_name(each.name or cells.get("class", "object"), table.where(row))
            is_crowd, is_difficult = (marks.is_set(cells.get(x)) for x in ("crowd", "difficult"))
            degrees = marks.number(cells.get("degrees") or 0, file)
            box = Box(name, each.numbers, is_crowd, is_difficult, degrees=degrees)
            found.append((images[cells["image"]], box, each.to_corners))

    unsaid = [(marked, box) for marked, box, to_corners in found if to_corners is None]
    likely = _likely_form(table, layout.coordinates[0], unsaid, index) if unsaid else as_corners
    for marked, box, to_corners in found:
        marked.boxes.append(box._replace(corners=(to_corners or likely)(*box.corners)))
    fractions = sum(max(box.corners) <= box_cells.LARGEST_FRACTION for _, box, _ in found)
    for marked in images.values():
        marked.in_fractions = 2 * fractions > len(found)
    return list(images.values())


def _boxes_by_row(table: Table, layout: _Layout) -> Iterator[list[CellBox]]:
    decimal_marks = marks_shown(cell for at in layout.coordinates for cell in table.cells(at))
    for row in table.rows:
        if layout.to_corners is None:
            cell = row.cell(layout.coordinates[0])
            boxes = box_cells.boxes_in(cell)
            if boxes is None:
                raise UsageError(f"{table.where(row)} has {cell!r:.60} in place of four numbers.")
            yield boxes
            continue
        filled = [at for at in layout.coordinates if row.cell(at).lower() not in _BLANKS]
        numbers = (
            table.number(row, x, decimal_marks) if x in filled else math.nan
            for x in layout.coordinates
        )
        yield [CellBox(tuple(numbers), layout.to_corners)] if filled else []


def _likely_form(
    table: Table, column: int, boxes: Sequence[tuple[Marked, Box]], index: ImageIndex
) -> ToCorners:
    """Tell what four numbers in a cell are, by which reading keeps the boxes in their images."""
    judged = []
    for marked, box in boxes[:: 1 + len(boxes) // _BOXES_JUDGED]:
        image = marked.image or image_of(marked, index)
        with contextlib.suppress(OSError, ValueError):  # The check of the files will name it.
            size = marked.size or (image and upright_sides(image)[::-1])
            if size and math.isfinite(sum(box.corners)):
                judged.append((box.corners, size))
    best, *others = box_cells.likely_forms(table.heading(column), judged)
    if others and best is marks.from_corner:
        warnings.warn(
            f"The {table.name(column)} of {table.file} is read as x, y, width and height. If it "
            "holds two corners or a centre, head it xyxy or cxcywh.",
            stacklevel=2,
        )
    return best


def _some(table: Table, column: int) -> list[str]:
    return [row.cell(column) for row in table.rows[:: 1 + len(table.rows) // _BOXES_JUDGED]]


def _with_image_column(table: Table, layout: _Layout, index: ImageIndex) -> dict[str, int]:
    """Find the images under any heading, by the column that names the most of them."""
    known = {at for key, at in layout.columns.items() if key != "image"} | {*layout.coordinates}
    columns = [at for at in range(len(table.header)) if at not in known and table.name(at)]
    headed = layout.columns.get("image")

    def by_name(cell: str) -> list[Path]:
        return index.ending_in(written_parts(cell)[-1:])

    def count(column: int, find: Callable[[str], list[Path]]) -> int:
        cells = set(_some(table, column))
        named = len({found[0] for found in map(find, cells) if found})
        return named if 2 * named > len(cells) else 0

    if headed is not None and (
        not columns or count(headed, by_name) or count(headed, index.with_id)
    ):
        return layout.columns
    for find in (by_name, index.with_id):
        counts = {at: count(at, find) for at in columns}
        if any(counts.values()):
            return layout.columns | {"image": max(counts, key=counts.__getitem__)}
    if headed is None:
        raise UsageError(
            f"No column of {table.file} names images in {index.root}. Head the one that should "
            "'filename', to see which are missing."
        )
    return layout.columns


def _with_class_column(table: Table, layout: _Layout, columns: dict[str, int]) -> dict[str, int]:
    """Find the classes under a heading that we do not know. Without any, all boxes are alike."""
    if "class" in columns:
        return columns
    known = {*columns.values(), *layout.coordinates}
    named = (at for at in range(len(table.header)) if at not in known and table.name(at))
    cells = {
        x: set(table.cells(x)) - {""}
        for x in named
        if not _BESIDE_THE_POINT.fullmatch(table.heading(x))
    }
    rest = [at for at in cells if cells[at] and not all(map(_names_an_image, cells[at]))]
    words = [at for at in rest if not all(map(readings, cells[at]))]
    if len(words) == 1:
        return columns | {"class": words[0]}
    if rest:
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
