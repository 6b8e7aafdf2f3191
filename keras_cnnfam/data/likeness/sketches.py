"""A sketch is a tiny grey copy of an image. Its pattern is what is left without the lighting."""

import functools
import itertools
from typing import Any

import numpy as np
from PIL import Image

SIDE = 32
PATTERN_SIDE = 16
PATTERN_LENGTH = PATTERN_SIDE**2

# In pixels of a sketch: detail between the first two sizes is kept, and is given the same contrast
# over regions of the third.
_FINE, _COARSE, _REGION = 0.6, 2.0, 4.0
_FAINTEST = 0.1  # grey levels of detail, below which it is rounding
# A pattern covers this much of each side, which leaves room to move it.
_SPAN = 0.8
_SHIFTS = (0, -0.03, 0.03, -0.06, 0.06, -0.09, 0.09, -0.13, 0.13)
# Each is a shift down and across, as shares of a side, a zoom, and a tilt in degrees.
MOVES = list(itertools.product(_SHIFTS, _SHIFTS, (1, 0.88, 1.14), (0, -10, 10)))
_AT_ONCE = 2**24  # pixels


def sketch_of(pixels: np.ndarray) -> np.ndarray:
    """Return the sketch of one image of RGB bytes."""
    small = Image.fromarray(pixels).resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    return np.asarray(small).mean(-1).round().astype(np.uint8)


def sketches_of(images: np.ndarray, white: int) -> np.ndarray:
    """Return the sketches of an array of images, whose brightest possible value is `white`."""
    down, across = (_resizer(side) for side in images.shape[1:3])
    channels = np.full(images.shape[-1], 255 / white / images.shape[-1], np.float32)
    step = max(1, _AT_ONCE // images[0].size)
    parts = (images[start : start + step] @ channels for start in range(0, len(images), step))
    return np.concatenate([(down @ grey @ across.T).round().astype(np.uint8) for grey in parts])


def details(sketches: np.ndarray) -> np.ndarray:
    """Return the sketches' detail as rows, with even contrast, so that exposure does not matter."""
    grey = sketches.astype(np.float32)
    detail = _blurred(grey, _FINE) - _blurred(grey, _COARSE)
    contrast = np.sqrt(_blurred(detail**2, _REGION))
    floor = 0.3 * contrast.mean((1, 2), keepdims=True) + _FAINTEST
    is_blank = np.ptp(sketches, axis=(1, 2), keepdims=True) == 0
    return np.where(is_blank, 0, detail / (contrast + floor)).reshape(len(sketches), -1)


def patterns(detail: np.ndarray) -> np.ndarray:
    """Return the middle of each row of `details`, at unit length."""
    return moved_patterns(detail, is_thorough=False)[:, 0]


def moved_patterns(detail: np.ndarray, is_thorough: bool = True) -> np.ndarray:
    """Return images x moves x pattern: each image as it is, then shifted, zoomed and tilted."""
    sampled = np.ascontiguousarray((_sampler(is_thorough) @ np.ascontiguousarray(detail.T)).T)
    return unit(sampled.reshape(len(detail), -1, PATTERN_LENGTH))


def turned(vectors: np.ndarray) -> np.ndarray:
    """Return 8 x images x pattern: the patterns as they are, then mirrored and turned."""
    side = round(vectors.shape[-1] ** 0.5)
    squares = vectors.reshape(-1, side, side)
    each = [np.rot90(x, turns, (1, 2)) for x in (squares, squares[..., ::-1]) for turns in range(4)]
    return np.stack(each).reshape(8, *vectors.shape)


def outlines(vectors: np.ndarray) -> np.ndarray:
    """Return patterns at half their size, which a small move changes less."""
    shrink = _resizer(PATTERN_SIDE, PATTERN_SIDE // 2)
    squares = shrink @ vectors.reshape(-1, PATTERN_SIDE, PATTERN_SIDE) @ shrink.T
    return unit(squares.reshape(*vectors.shape[:-1], -1))


def unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return vectors / np.maximum(lengths, 1e-6)[..., None]


def _resizer(side: int, to: int = SIDE) -> np.ndarray:
    """Return the matrix by which Pillow resizes one axis."""
    identity = Image.fromarray(np.eye(side, dtype=np.float32))
    return np.asarray(identity.resize((side, to), Image.Resampling.BILINEAR))


def _blurred(images: np.ndarray, sigma: float) -> np.ndarray:
    places = np.arange(SIDE, dtype=np.float32)
    weights = np.exp(-0.5 * ((places[:, None] - places) / sigma) ** 2)
    weights[weights < 1e-6] = 0  # Tiny products are slow.
    weights /= weights.sum(1, keepdims=True)
    return weights @ images @ weights.T


@functools.cache
def _sampler(is_thorough: bool) -> Any:
    """Return the sparse matrix that reads every moved pattern out of a sketch, bilinearly."""
    from scipy.sparse import csr_array

    down, across, zoom, degrees = np.array(MOVES if is_thorough else MOVES[:1]).T[..., None]
    angle = np.radians(degrees)
    steps = _SPAN * ((np.arange(PATTERN_SIDE) + 0.5) / PATTERN_SIDE - 0.5)
    y, x = (each.ravel() for each in np.meshgrid(steps, steps, indexing="ij"))
    cos, sin = zoom * np.cos(angle), zoom * np.sin(angle)
    places = np.stack([cos * y - sin * x + down, sin * y + cos * x + across]).reshape(2, -1)
    places = np.clip((places + 0.5) * SIDE - 0.5, 0, SIDE - 1.001)
    (top, left), (low, right) = places.astype(int), places % 1
    corners = (top * SIDE + left)[:, None] + np.array([0, 1, SIDE, SIDE + 1])
    weights = np.stack([a * b for a in (1 - low, low) for b in (1 - right, right)], 1)
    starts = np.arange(0, corners.size + 1, 4)
    entries = weights.ravel().astype(np.float32), corners.ravel(), starts
    return csr_array(entries, shape=(len(corners), SIDE**2))
