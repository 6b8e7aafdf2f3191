"""Boxes drawn on photos."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from keras_cnnfam.tasks.drawing import (
    as_jpeg,
    as_picture,
    colour_of,
    font_for,
    in_a_grid,
    size_within,
)

IGNORED = (128, 128, 128)

_SHEET_COLUMNS, _SHEET_SIDE = 3, 480
_MOST_AT_FULL_SIZE = 20  # captions. More share that area, or they would hide the objects.


class Outline(NamedTuple):
    box: Sequence[float]  # in the picture's pixels
    caption: str
    colour: tuple[int, ...]


def draw(pixels: Any, outlines: Sequence[Outline], longest: int | None = None) -> Image.Image:
    """Return the picture with its outlines, the first on top. `longest` resizes it."""
    image, scale = as_picture(np.asarray(pixels)).convert("RGB"), 1.0
    if longest:
        scale = longest / max(image.size)
        image = image.resize(size_within(image, longest))
    unit, pen = max(1, round(max(image.size) / 400)), ImageDraw.Draw(image)
    font = font_for(image, (_MOST_AT_FULL_SIZE / max(_MOST_AT_FULL_SIZE, len(outlines))) ** 0.5)
    for box, _, colour in reversed(outlines):
        pen.rectangle([scale * each for each in box], outline=colour, width=max(2, unit))
    for box, caption, colour in reversed([each for each in outlines if each.caption]):
        _, _, width, height = pen.textbbox((0, 0), caption, font)
        x = max(0, min(scale * box[0], image.width - width - 2 * unit))
        y = max(0, scale * box[1] - height - unit)
        pen.rectangle((x, y, x + width + 2 * unit, y + height + unit), colour)
        pen.text((x + unit, y), caption, "white", font)
    return image


def sheet_of_examples(batch: Any, class_names: Sequence[str]) -> bytes:
    """Return a JPEG of training examples with their boxes. Those that are not learnt are grey."""
    pictures = []
    for at, pixels in enumerate(batch["image"]):
        outlines = []
        objects = (batch[key][at] for key in ("boxes", "labels", "crowd"))
        for box, label, is_crowd in zip(*objects, strict=True):
            if label >= 0 and (box[2:] > box[:2]).all():
                name = "ignored" if is_crowd else class_names[label]
                outlines.append(Outline(box, name, IGNORED if is_crowd else colour_of(name)))
        pictures.append(draw(pixels, outlines, _SHEET_SIDE))
    return as_jpeg(in_a_grid(pictures, _SHEET_COLUMNS))
