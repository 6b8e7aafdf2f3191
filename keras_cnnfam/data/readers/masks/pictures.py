"""One mask's pixels, packed, with what is needed to tell what its values mean."""

import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.pillow_decoding import open_image, upright
from keras_cnnfam.data.read_ahead import Unreadable
from keras_cnnfam.formats.legend import value_of

_MOST_VALUES, _MOST_NUMBER = 256, 2**16 - 1
STRAY_ADVICE = "Was it smoothed, resized or once a JPEG? Save it with one value for each class."


class Mask(NamedTuple):
    """`png` holds each pixel's place in `values`. The other fields have an item for each value.

    Attributes:
        solid: How many of its pixels are like those to the right and below.
        colours: What a palette shows it as, if the mask has one.
    """

    origin: Path
    png: bytes
    values: list[str]
    areas: np.ndarray
    solid: np.ndarray
    colours: list[str]


def read_mask(file: Path, turn: Image.Transpose | None = None) -> Mask:
    """`turn` is for a mask that lies as its photo is stored. Raises `Unreadable`."""
    try:
        with open_image(file) as stored:
            if stored.format in ("JPEG", "MPO"):
                raise ValueError("it is a JPEG, which blurs a mask's values")
            picture = upright(stored)
    except Exception as error:  # Pillow's decoders raise many kinds
        raise Unreadable.from_error(error) from error
    picture = picture if turn is None else picture.transpose(turn)
    pixels, is_coloured = _one_number_a_pixel(picture)
    # Only where a run of one value begins can a new value be.
    begins = np.pad(pixels[:, 1:] != pixels[:, :-1], ((0, 0), (1, 0)), constant_values=True)
    numbers = np.unique(pixels[begins])
    if len(numbers) > _MOST_VALUES:
        raise UsageError(f"The mask {file} has {len(numbers):,} values. {STRAY_ADVICE}")
    if is_coloured:
        values = [value_of(*number.to_bytes(3, "little")) for number in numbers.tolist()]
    elif (numbers % 1).any() or numbers[0] < 0 or numbers[-1] > _MOST_NUMBER:
        raise UsageError(f"The mask {file} must have whole numbers from 0 to {_MOST_NUMBER:,}.")
    else:
        values = [str(int(number)) for number in numbers]
    mask = packed(file, np.searchsorted(numbers, pixels).astype(np.uint8), values)
    if picture.mode != "P":
        return mask
    palette = np.reshape([*(picture.getpalette() or ()), *[0] * 768][:768], (-1, 3))
    return mask._replace(colours=[value_of(*colour) for colour in palette[numbers].tolist()])


def packed(origin: Path, places: np.ndarray, values: list[str]) -> Mask:
    contents, inner = io.BytesIO(), places[:-1, :-1]
    Image.fromarray(places).save(contents, "PNG", compress_level=1)
    is_solid = (inner == places[1:, :-1]) & (inner == places[:-1, 1:])
    areas, solid = (
        np.bincount(x.ravel(), minlength=len(values)) for x in (places, inner[is_solid])
    )
    return Mask(origin, contents.getvalue(), values, areas, solid, [])


def flatness_of(file: Path) -> float:
    """Return the share of an image's pixels that are just like the next, or 0 if it is damaged."""
    try:
        with open_image(file) as image:
            pixels = np.asarray(image if len(image.getbands()) == 1 else image.convert("L"))
    except Exception:  # Pillow raises many kinds. Reading the file will name the cause.
        return 0
    return float(np.mean(pixels[:, 1:] == pixels[:, :-1]))


def _one_number_a_pixel(picture: Image.Image) -> tuple[np.ndarray, bool]:
    """Also return whether the numbers are colours."""
    if len(picture.getbands()) == 1:
        return np.asarray(picture.convert("L") if picture.mode == "1" else picture), False
    pixels = np.asarray(picture.convert("RGBA"))
    colours, alpha = pixels.view("<u4")[..., 0] & 0xFFFFFF, pixels[..., 3]
    if alpha.min() < alpha.max() and np.ptp(colours[alpha > 0]) == 0:
        return alpha, False  # one colour, painted on a clear layer
    return np.where(alpha > 0, colours, 0), True
