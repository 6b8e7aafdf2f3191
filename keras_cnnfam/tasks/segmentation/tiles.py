"""From a model's probabilities to a label for each of a photo's own pixels."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from PIL import Image

from keras_cnnfam.formats.card import View

Sides = tuple[int, int]
# From windows, each as xmin, ymin, xmax, ymax, to the probabilities of each.
Look = Callable[[np.ndarray], Iterable[np.ndarray]]

WHOLE = (2**20, 2**20)  # a tile that holds any photo


def tile_of(view: View, side: int) -> Sides:
    """Return the height and width of a tile whose area has this root."""
    aspect = math.sqrt((view.width or view.size) / view.size)
    return round(side / aspect), round(side * aspect)


def spans(length: Any, tile: Any, ops: Any = np) -> tuple[Any, Any, Any]:
    """Cover a length with tiles that overlap by a quarter or more. `ops` may be `keras.ops`.

    Returns their starts, their length, and for each pixel the tile whose middle is nearest.
    """
    tile = ops.where(5 * length <= 6 * tile, length, tile)  # One is enough for a little more.
    step = ops.maximum(3 * tile // 4, 1)
    gaps = (length - tile + step - 1) // step
    starts = ops.arange(gaps + 1) * (length - tile) // ops.maximum(gaps, 1)
    middles = (starts[1:] + starts[:-1] + tile) // 2
    return starts, tile, ops.sum(ops.where(ops.arange(length)[:, None] >= middles, 1, 0), 1)


def windows_of(sides: Sides, tile: Sides) -> np.ndarray:
    """Return the tiles by row and column, each as xmin, ymin, xmax, ymax."""
    (tops, height, _), (lefts, width, _) = map(spans, sides, tile)
    return np.array([[(x, y, x + width, y + height) for x in lefts] for y in tops])


def stitched(sides: Sides, tile: Sides, look: Look) -> np.ndarray:
    """Return a photo's labels. Each pixel gets that of the tile which sees most around it."""
    (*_, owner_down), (*_, owner_across) = map(spans, sides, tile)
    labels = np.empty(sides, np.uint8)
    for row, windows in enumerate(windows_of(sides, tile)):
        top, bottom = np.searchsorted(owner_down, (row, row + 1))
        for column, probabilities in enumerate(look(windows)):
            x0, y0, x1, y1 = windows[column]
            left, right = np.searchsorted(owner_across, (column, column + 1))
            own = labels_at(probabilities, (y1 - y0, x1 - x0))
            labels[top:bottom, left:right] = own[top - y0 : bottom - y0, left - x0 : right - x0]
    return labels


def labels_at(probabilities: np.ndarray, sides: Sides) -> np.ndarray:
    """Resize probabilities bilinearly, and return each pixel's likeliest class."""
    labels = probabilities.argmax(-1).astype(np.uint8)
    if labels.shape == sides:
        return labels
    # A class at a time, and only those that come near the top, or a large photo takes gigabytes.
    contenders = np.flatnonzero(
        (4 * probabilities >= probabilities.max(-1, keepdims=True)).any((0, 1))
    )
    labels, best = np.zeros(sides, np.uint8), np.full(sides, -1, np.float32)
    for label in contenders:
        plane = Image.fromarray(np.ascontiguousarray(probabilities[..., label]))
        values = np.asarray(plane.resize((int(sides[1]), int(sides[0])), Image.Resampling.BILINEAR))
        labels[values > best] = label
        np.maximum(best, values, out=best)
    return labels
