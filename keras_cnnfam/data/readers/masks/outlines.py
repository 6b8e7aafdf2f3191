"""Masks from the polygons and run lengths of annotation files."""

import math
from pathlib import Path

import numpy as np
from PIL import Image

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.pillow_decoding import turn_of
from keras_cnnfam.data.readers.annotations.marks import Marked, Outline
from keras_cnnfam.data.readers.masks.pictures import Mask, packed
from keras_cnnfam.formats.legend import BACKGROUND, VOID

UNLABELLED = "__ignore__"
_OTHER_NAMES = {"_background_": BACKGROUND, "__background__": BACKGROUND}


def draw_mask(marked: Marked, photo: Path, size: tuple[int, int]) -> Mask:
    """Return the mask of a photo of this upright width and height. Its values are class names."""
    if len(marked.outlines) < len(marked.boxes):
        raise UsageError(
            f"{marked.origin} gives an object of {photo.name} a box, and no outline that we read. "
            "Export polygons or run lengths as COCO, YOLO or LabelMe, or masks as PNG."
        )
    drawn_on, turn = marked.size or size, None
    if drawn_on == size[::-1] != size:
        turn = turn_of(photo)
    width, height = size if turn is None else size[::-1]
    if not math.isclose(drawn_on[0] / drawn_on[1], width / height, rel_tol=0.02):
        sizes = "{:g}x{:g}, and its photo is {}x{}".format(*drawn_on, *size)
        raise UsageError(f"{marked.origin} was drawn on {photo.name} at {sizes}.")
    scale = np.divide((width, height), 1 if marked.in_fractions else drawn_on)
    names, places = [BACKGROUND], np.zeros((height, width), np.uint8)
    regions = []
    for outline in marked.outlines:
        name = _OTHER_NAMES.get(outline.name, outline.name)
        names += [name] * (name not in names)
        inside = _inside(outline, scale, (height, width), marked.origin)
        regions.append((np.count_nonzero(inside), names.index(name), np.packbits(inside)))
    if len(names) > VOID:
        raise UsageError(f"{marked.origin} is past the limit of {VOID} classes.")
    # The largest first, or it would hide those that lie on it.
    for _, place, bits in sorted(regions, key=lambda region: -region[0]):
        places[np.unpackbits(bits, count=places.size).reshape(places.shape) > 0] = place
    if turn is not None:
        places = np.asarray(Image.fromarray(places).transpose(turn))
    return packed(marked.origin, places, names)


def _inside(outline: Outline, scale: np.ndarray, sides: tuple[int, int], file: Path) -> np.ndarray:
    inside = np.zeros(sides, bool)
    if outline.runs:
        counts, (height, width) = np.array(outline.run_lengths()), outline.sides
        if (
            counts.min(initial=0) < 0
            or counts.sum() != height * width
            or height * width > 4 * inside.size
        ):
            raise UsageError(f"{file} has run lengths that do not fill their image.")
        columns = np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(width, height)
        inside |= np.asarray(Image.fromarray(columns.T).resize(sides[::-1]))
    for polygon in outline.polygons:
        corners = np.reshape(polygon[: len(polygon) // 2 * 2], (-1, 2)) * scale
        if not np.isfinite(corners).all():
            raise UsageError(f"{file} has a polygon with a corner that is no number.")
        _fill(inside, corners)
    return inside


def _fill(inside: np.ndarray, corners: np.ndarray) -> None:
    """Set the pixels whose centres lie in a polygon. Pillow would set all that it touches."""
    height, width = inside.shape
    (x0, y0), (x1, y1) = corners.T, np.roll(corners, 1, axis=0).T
    centres = np.arange(height)[:, None] + 0.5
    rows, edges = np.nonzero((y0 <= centres) != (y1 <= centres))
    if len(rows):
        along = (rows + 0.5 - y0[edges]) / (y1 - y0)[edges]
        columns = np.ceil(x0[edges] + along * (x1 - x0)[edges] - 0.5).clip(0, width).astype(int)
        crossings = np.zeros((rows[-1] + 1 - rows[0], width + 1), bool)
        np.logical_xor.at(crossings, (rows - rows[0], columns), True)
        inside[rows[0] : rows[-1] + 1] |= np.logical_xor.accumulate(crossings, 1)[:, :-1]
