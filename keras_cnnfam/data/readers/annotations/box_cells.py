"""Cells that hold a whole box, or all of an image's boxes."""

import ast
import json
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from keras_cnnfam.data.readers.annotations import marks
from keras_cnnfam.data.readers.tables.table import LABEL_HEADINGS
from keras_cnnfam.data.readers.text_files import as_heading

ToCorners = Callable[..., tuple[float, ...]]

HEADING = re.compile(r".*(box|boxes|boxesstring|xywh|xyxy|cxcywh|rect|rects)|annotations?")
LARGEST_FRACTION = 1.5

_CORNERS = ("xmin ymin xmax ymax", "x1 y1 x2 y2", "x0 y0 x1 y1", "left top right bottom")
_SIZES = ("w h", "width height")
_CENTRES = ("cx cy", "xcenter ycenter", "centerx centery", "xcentre ycentre", "xc yc")
_STARTS = ("x y", "xmin ymin", "left top", "x1 y1")
_NO_BOXES = ("", "nobox", "nan", "none", "null", "na")
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|none|null", re.IGNORECASE)
_BETWEEN_BOXES = re.compile(r"[\])]\s*,?\s*[\[(]|[|]")


def as_corners(*corners: float) -> tuple[float, ...]:
    return corners


# By the headings or keys of the four numbers.
FORMS: dict[str, ToCorners] = dict.fromkeys((*_CORNERS, "xtl ytl xbr ybr"), as_corners)
FORMS |= {f"{x} {y}": marks.from_centre for x in _CENTRES for y in _SIZES}
FORMS |= {f"{x} {y}": marks.from_corner for x in _STARTS for y in _SIZES}
_BY_HEADING: dict[str, ToCorners] = {
    "xyxy": as_corners,
    "cxcywh": marks.from_centre,
    "xywh": marks.from_corner,
}


class CellBox(NamedTuple):
    """`to_corners` is None where the cell does not say what its numbers are."""

    numbers: tuple[float, ...]
    to_corners: ToCorners | None = None
    name: str | None = None


def boxes_in(cell: str) -> list[CellBox] | None:
    """Return a cell's boxes, or None if it holds something else."""
    if as_heading(cell) in _NO_BOXES:
        return []
    if "{" in cell:
        return _from_records(cell)
    text = re.sub(r"\b(np\.\w+|array|tensor)\(", "", cell)
    if re.sub(r"[\s\[\](),;|]", "", _NUMBER.sub("", text)):
        return None
    numbers = [float("nan" if x[0] in "nN" else x) for x in _NUMBER.findall(text)]
    if len(numbers) % 4 or any(len(_NUMBER.findall(x)) % 4 for x in _BETWEEN_BOXES.split(text)):
        return None
    return [CellBox(tuple(numbers[at : at + 4])) for at in range(0, len(numbers), 4)]


def _from_records(cell: str) -> list[CellBox] | None:
    try:
        content = json.loads(cell) if '"' in cell else ast.literal_eval(cell)
        return [_from_record(x) for x in (content if isinstance(content, list) else [content])]
    except (ValueError, SyntaxError, TypeError, AttributeError, RecursionError, MemoryError):
        return None


def _from_record(record: Any) -> CellBox:
    values = {as_heading(key): value for key, value in record.items()}
    name = next((str(values[key]) for key in (*LABEL_HEADINGS, "name") if key in values), None)
    for form, to_corners in FORMS.items():
        if values.keys() >= set(form.split()):
            return CellBox(
                tuple(marks.number(values[x], "") for x in form.split()), to_corners, name
            )
    raise ValueError("it has no box")


def likely_forms(
    heading: str, boxes: Sequence[tuple[Sequence[float], Sequence[float]]]
) -> list[ToCorners]:
    """Return the readings of four numbers that fit best, given each with its image's size."""
    named = next((form for end, form in _BY_HEADING.items() if heading.endswith(end)), None)
    if named:
        return [named]
    in_fractions = 2 * sum(max(numbers) <= LARGEST_FRACTION for numbers, _ in boxes) > len(boxes)

    def misfits(to_corners: ToCorners) -> int:
        count = 0
        for numbers, size in boxes:
            (width, height), (x1, y1, x2, y2) = (
                (1, 1) if in_fractions else size,
                to_corners(*numbers),
            )
            is_inside = min(x1 / width, y1 / height) > -0.01 and max(x2 / width, y2 / height) < 1.01
            # Boxes do cross the border, but seldom run backwards.
            count += 3 if x1 >= x2 or y1 >= y2 else not is_inside
        return count

    forms: list[ToCorners] = [marks.from_corner, as_corners]
    if in_fractions:
        forms.append(marks.from_centre)
    counts = [misfits(form) for form in forms]
    return [form for form, count in zip(forms, counts, strict=True) if count == min(counts)]
