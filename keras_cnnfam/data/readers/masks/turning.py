"""Keeping a mask with its photo, where EXIF turns that.

Most tools show the photo upright, and the mask is drawn so. Others draw on the pixels as stored.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from keras_cnnfam.data.pillow_decoding import decode, open_image, turn_of, upright_sides

_SIDE, _MOST_TRIED, _CLEARLY = 96, 20, 1.1


def turns_for(pairs: Sequence[tuple[Path, Path]]) -> list[Image.Transpose | None]:
    """Return what makes each photo's mask upright.

    Its shape tells, unless the turn keeps that. Then all such masks go the way in which their
    edges lie better on their photos'.
    """
    turns, unsure = list[Image.Transpose | None](), []
    for photo, mask in pairs:
        turn = turn_of(photo)
        if turn is not None and turn_of(mask) is None:
            sides = upright_sides(photo)
            with open_image(photo) as stored:
                if stored.size == sides[::-1]:
                    unsure.append(len(turns))
                elif upright_sides(mask) == sides:
                    turn = None
            turns.append(turn)
        else:
            turns.append(None)
    fits = [_edge_fits(*pairs[at], turns[at]) for at in unsure[:_MOST_TRIED]]
    as_it_is, turned = np.reshape(fits, (-1, 2)).sum(0)
    if turned <= _CLEARLY * as_it_is:
        for at in unsure:
            turns[at] = None
    return turns


def _edge_fits(photo: Path, mask: Path, turn: Any) -> list[float]:
    """Return how much the photo changes across the mask's edges: as that is, and turned."""
    pixels = np.asarray(decode(photo, _SIDE).resize((_SIDE, _SIDE)), np.float32)
    changes = np.hypot(*np.gradient(pixels, axis=(0, 1))).sum(-1)
    with open_image(mask) as stored:
        small = stored.resize((_SIDE, _SIDE), Image.Resampling.NEAREST)
    fits = []
    for picture in (small, small.transpose(turn)):
        values = np.atleast_3d(np.asarray(picture, np.float32))
        is_edge = np.hypot(*np.gradient(values, axis=(0, 1))).any(-1)
        fits.append(changes[is_edge].sum() / max(1, is_edge.sum()))
    return fits
