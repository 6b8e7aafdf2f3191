"""What the numbers on YOLO's rows are: a box, with or without more, or a polygon."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.readers.annotations import marks
from keras_cnnfam.data.readers.annotations.marks import Box, Marked, Outline

Row = Sequence[float]  # without its class

_MOST_JUDGED, _MOSTLY = 2000, 0.9
_SLACK = 0.02  # of a side


def row_reader(
    rows: Sequence[Row], settings: Mapping[str, Any]
) -> Callable[[Marked, str, Row], None]:
    """Return what adds a row to an image, judging by all of a data set's rows and its yaml file."""
    long = [row for row in rows if len(row) > 5]
    if "kpt_shape" in settings or settings.get("task") in ("pose", "detect"):
        starts_with_a_box = True
    elif settings.get("task") in ("segment", "obb") or len(set(map(len, long))) != 1:
        starts_with_a_box = False
    else:
        starts_with_a_box = _start_with_a_box(np.array(long[:: 1 + len(long) // _MOST_JUDGED]))
    degrees = _degrees_in_a_unit([row[4] for row in rows if len(row) == 5])

    def add(marked: Marked, name: str, row: Row) -> None:
        if len(row) > 5 and not starts_with_a_box:
            polygon = row[: len(row) // 2 * 2]  # An odd one is a score or id.
            marked.boxes.append(Box(name, marks.around(polygon)))
            marked.outlines.append(Outline(name, [polygon]))
        else:
            turn = degrees * row[4] if degrees and len(row) == 5 else 0.0
            marked.boxes.append(Box(name, marks.from_centre(*row[:4]), degrees=turn))

    return add


def _degrees_in_a_unit(fifths: Sequence[float]) -> float:
    """Return 0 if the fifth numbers are scores or the ids of tracks, and not angles."""
    if all(0 <= x <= 1 for x in fifths) or all(x >= 0 and x.is_integer() for x in fifths):
        return 0
    return math.degrees(1) if max(map(abs, fifths)) <= 2 * math.pi else 1


def _start_with_a_box(rows: np.ndarray) -> bool:
    """Tell a box with keypoints, a score or an id from a polygon, where all rows are as long."""
    rows = np.nan_to_num(rows, posinf=0, neginf=0)
    more, count = rows[:, 4:], rows.shape[1] - 4
    has_visibilities = count % 3 == 0 and np.isin(more[:, 2::3], (0, 1, 2)).all()
    has_score_and_id = count == 2 and ((more % 1 == 0) & (more >= 1)).all(0).any()
    if has_visibilities or has_score_and_id:
        return True
    points = rows[:, : rows.shape[1] // 2 * 2].reshape(len(rows), -1, 2)
    if points.shape[1] == 4 and np.allclose(
        points[:, ::2].sum(1), points[:, 1::2].sum(1), atol=1e-3
    ):
        return False  # These are the corners of turned boxes.

    centres, halves = points[:, :1], points[:, 1:2] / 2 + _SLACK
    keypoints = (
        more.reshape(len(rows), -1, 3)[..., :2] if count % 2 and not count % 3 else points[:, 2:]
    )
    is_inside = (np.abs(keypoints - centres) <= halves).all(2) | (keypoints <= 0).all(2)
    fits = (np.abs(centres - 0.5) + halves <= 0.5 + 2 * _SLACK).all((1, 2))
    if np.mean(fits & (is_inside.mean(1) >= 0.5)) < _MOSTLY:
        return False
    # A polygon's second corner lies among the others. A box's size, taken as a place, does not.
    others = np.delete(points, 1, axis=1)
    low, high = others.min(1), others.max(1)
    reach = (high - low).max(1, keepdims=True)
    is_among = ((low - reach <= points[:, 1]) & (points[:, 1] <= high + reach)).all(1)
    if is_among.mean() >= _MOSTLY:
        raise UsageError(
            f"The {rows.shape[1]} numbers of these YOLO rows could be a polygon, or a box with "
            "keypoints. Put `task: segment` or `task: pose` in data.yaml."
        )
    return True
