"""Masks drawn on photos."""

import colorsys
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from keras_cnnfam.formats.legend import BACKGROUND, VOID
from keras_cnnfam.tasks.drawing import as_picture, font_for

_GOLDEN = 0.381966  # of a turn, which keeps any number of hues apart
_COLOURS = np.array(
    [colorsys.hsv_to_rgb(n * _GOLDEN % 1, 1 - n % 2 / 3, 255 - n % 3 * 40) for n in range(VOID + 1)]
).astype(np.uint8)
_COLOURS[VOID] = 0
_LEAST_SIDE, _LUMINANCE = 480, (0.3, 0.6, 0.1)


def overlay(photo: np.ndarray, labels: np.ndarray, names: Sequence[str]) -> Image.Image:
    """Return the photo tinted by class. Background stays clear, and unlabelled pixels are dark."""
    picture = as_picture(photo).convert("RGB")
    labels = np.asarray(Image.fromarray(labels).resize(picture.size, Image.Resampling.NEAREST))
    opacity = np.where((labels == 0) & (names[0] == BACKGROUND), 0, 130).astype(np.uint8)
    picture.paste(Image.fromarray(_COLOURS[labels]), mask=Image.fromarray(opacity))
    return picture


def with_key(picture: Image.Image, labels: Sequence[int], names: Sequence[str]) -> Image.Image:
    """Return the picture above the names of these classes, each in its colour."""
    zoom = max(1, round(_LEAST_SIDE / max(picture.size)))
    picture = picture.resize((zoom * picture.width, zoom * picture.height))
    font = font_for(picture, 1.2)
    line, x, y, places = round(1.6 * font.size), 0.0, 0, []
    for label in labels:
        name = " ".join(names[label].split())
        width = font.getlength(name) + line
        if x and x + width > picture.width:
            x, y = 0, y + line
        places.append((x, picture.height + y, width, name, label))
        x += width
    sheet = Image.new("RGB", (picture.width, picture.height + y + line), "white")
    sheet.paste(picture)
    pen = ImageDraw.Draw(sheet)
    for x, y, width, name, label in places:
        is_clear = (label, name) == (0, BACKGROUND)
        colour = (255, 255, 255) if is_clear else tuple(_COLOURS[label].tolist())
        pen.rectangle((x, y, x + width, y + line), colour)
        ink = "black" if np.dot(colour, _LUMINANCE) > 120 else "white"
        pen.text((x + width / 2, y + line / 2), name, ink, font, "mm")
    return sheet
