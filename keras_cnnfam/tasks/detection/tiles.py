"""Finding objects in a photo so large that, shrunk to the model's input, they are too small.

The photo is looked at ever more closely, in overlapping tiles, down to the scale of the training
photos. That stops when a closer look finds little that is new, as in a photo that is only sharper.
An object that lies across a seam, so that every tile cuts it, gets a tile of its own.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from keras_cnnfam.tasks.detection.scenes import overlaps
from keras_cnnfam.tasks.presenter import Row

# From windows, each as xmin, ymin, xmax, ymax, to a row for each, in that window's own pixels.
Look = Callable[[np.ndarray], list[Row]]

LEAST_ZOOM = 1.5  # of a photo's side over a training photo's, for it to be tiled
_MOST_ZOOM, _MOST_ZOOM_A_LEVEL = 16, 2.3
_OVERLAP = 0.25  # of a tile's side
_BORDER = 0.015  # of a tile's side. A box this near an edge is cut by it.
_LEAST_GAIN = 1.5  # in the number of objects, for a closer look to count
_SAME_IOU, _MOSTLY_WITHIN = 0.5, 0.8
_CLEARLY_SURER = 0.2  # in score, for boxes within a larger one to be objects and not its parts


def look_closer(
    whole: Row, sides: tuple[int, int], zoom: float, aspect: float, threshold: float, look: Look
) -> Row:
    """Return the row of a photo, given that of its whole view.

    `sides` are its height and width, and `aspect` is a tile's width over its height.
    """
    found, sure = whole, _count(whole, threshold)
    for windows in _levels(sides, min(zoom, _MOST_ZOOM), aspect):
        rows, cut = _look_through(windows, sides, look)
        if sure and found is whole:
            # A sharper photo gains little from the first level, but for pieces of its objects.
            others = _merged([whole, *(_without_parts(row, whole) for row in rows)])
            if _count(others, threshold) < _LEAST_GAIN * sure:
                return whole
        before = 0 if found is whole else sure
        if _count(_merged(rows), threshold) >= _LEAST_GAIN * sure:
            # The wider view saw objects smaller than in training, and may take them for others.
            found = _cut_by_all(found, windows, sides)
        found = _merged([found, *rows])
        on_seams = _windows_around(_unexplained(cut, found), windows[0], sides)[: len(windows)]
        if len(on_seams):
            more, _ = _look_through(on_seams, sides, look)
            found = _merged([found, *more])
        sure = _count(found, threshold)
        if sure < _LEAST_GAIN * before:
            break
    return found


def _count(row: Row, threshold: float) -> int:
    return sum(score >= threshold for score in row["scores"])


def _levels(sides: tuple[int, int], zoom: float, aspect: float) -> Iterator[np.ndarray]:
    """Yield each level's windows, from the largest."""
    height, width = sides
    count = math.ceil(math.log(zoom, _MOST_ZOOM_A_LEVEL))
    for level in range(1, count + 1):
        side = math.sqrt(height * width) / zoom ** (level / count)
        across, down = _spans(width, side * aspect**0.5), _spans(height, side / aspect**0.5)
        yield np.array([(x[0], y[0], x[1], y[1]) for y in down for x in across])


def _spans(length: int, tile: float) -> list[tuple[int, int]]:
    tile = min(length, max(1, round(tile)))
    count = 1 + math.ceil((length - tile) / ((1 - _OVERLAP) * tile))
    return [(x, x + tile) for x in np.linspace(0, length - tile, count).astype(int).tolist()]


def _look_through(windows: np.ndarray, sides: tuple[int, int], look: Look) -> tuple[list[Row], Row]:
    """Return each tile's whole boxes, and all that an inner edge cuts, in the photo's pixels."""
    rows, cut = [], []
    for row, window in zip(look(windows), windows, strict=True):
        boxes = np.reshape(row["boxes"], (-1, 4)) + np.tile(window[:2], 2)
        is_cut = _is_cut(boxes, window, sides)
        placed = row | {"boxes": boxes.round(2).tolist()}
        rows.append(_only(placed, np.flatnonzero(~is_cut)))
        cut.append(_only(placed, np.flatnonzero(is_cut)))
    return rows, _joined(cut)


def _is_cut(boxes: np.ndarray, window: np.ndarray, sides: tuple[int, int]) -> np.ndarray:
    """Return which boxes reach or pass an edge of the window that is not the photo's own."""
    is_inner = window != (0, 0, sides[1], sides[0])
    clearances = (boxes - window) * (1, 1, -1, -1)
    is_near = clearances < _BORDER * np.tile(window[2:] - window[:2], 2)
    return (is_near & is_inner).any(1)


def _cut_by_all(row: Row, windows: np.ndarray, sides: tuple[int, int]) -> Row:
    """Return the row, less the boxes that some window shows whole."""
    boxes = np.reshape(row["boxes"], (-1, 4))
    is_cut = np.all([_is_cut(boxes, window, sides) for window in windows], axis=0)
    return _only(row, np.flatnonzero(is_cut))


def _unexplained(cut: Row, found: Row) -> np.ndarray:
    """Return the cut boxes that are no piece of an object found whole."""
    boxes, whole_boxes = (np.reshape(x["boxes"], (-1, 4)) for x in (cut, found))
    is_explained = np.zeros(len(boxes), bool)
    labels = np.array(cut["labels"], object)
    for box, label in zip(whole_boxes, found["labels"], strict=True):
        shared, _, own = overlaps(box[None], boxes)
        is_explained |= (shared > _MOSTLY_WITHIN * own)[0] & (labels == label)
    return boxes[~is_explained]


def _windows_around(pieces: np.ndarray, like: np.ndarray, sides: tuple[int, int]) -> np.ndarray:
    """Return windows of one's size, each centred on the largest of some pieces that overlap."""
    areas = np.prod(pieces[:, 2:] - pieces[:, :2], axis=1)
    chosen: list[int] = []
    for at in np.argsort(-areas, kind="stable").tolist():
        shared, _, _ = overlaps(pieces[at : at + 1], pieces[chosen])
        if not shared.any():
            chosen.append(at)
    tile = like[2:] - like[:2]
    centres = (pieces[chosen, :2] + pieces[chosen, 2:]) / 2
    corners = np.clip(centres - tile / 2, 0, sides[::-1] - tile).astype(int)
    return np.hstack([corners, corners + tile])


def _without_parts(tile: Row, found: Row) -> Row:
    """Return a tile's row, less the pieces of objects that a wider view has seen whole."""
    boxes, wider_boxes = (np.reshape(x["boxes"], (-1, 4)) for x in (tile, found))
    shared, own, wider = overlaps(boxes, wider_boxes)
    ious = shared / np.maximum(own + wider - shared, 1e-9)
    is_the_object = ious >= ious.max(0, initial=_SAME_IOU)
    is_part = (shared > _MOSTLY_WITHIN * own) & ~is_the_object
    is_part &= np.array(tile["labels"], object)[:, None] == np.array(found["labels"], object)
    is_part &= np.subtract.outer(tile["scores"], found["scores"]) < _CLEARLY_SURER
    return _only(tile, np.flatnonzero(~is_part.any(1)))


def _merged(rows: list[Row]) -> Row:
    """Return the rows as one, best first. Of two views' boxes on one object, the better stays."""
    joined = _joined(rows)
    views = np.repeat(np.arange(len(rows)), [len(row["boxes"]) for row in rows])
    boxes, labels = np.reshape(joined["boxes"], (-1, 4)), np.array(joined["labels"])
    kept, is_dropped = [], np.zeros(len(boxes), bool)
    for at in np.argsort(np.negative(joined["scores"]), kind="stable").tolist():
        if is_dropped[at]:
            continue
        kept.append(at)
        shared, own, others = overlaps(boxes[at : at + 1], boxes)
        is_same = shared > _SAME_IOU * (own + others - shared)
        is_same |= shared > _MOSTLY_WITHIN * np.minimum(own, others)
        is_dropped |= is_same[0] & (labels == labels[at]) & (views != views[at])
    return _only(joined, np.array(kept, int))


def _joined(rows: list[Row]) -> Row:
    return {key: [x for row in rows for x in row[key]] for key in ("labels", "scores", "boxes")}


def _only(row: Row, positions: np.ndarray) -> Row:
    return {key: [values[at] for at in positions] for key, values in row.items()}
