"""Digests by which an image is known again, though it is re-saved, resized or slightly moved.

A digest has the signs of a pattern along fixed random axes, so like patterns share most bits.
"""

import functools

import numpy as np

from keras_cnnfam.data.likeness import neighbours, sketches

# The bits of a digest, by the most images that get so many. A card must stay small.
_BITS = {2500: 256, 5000: 128}
_FEWEST_BITS = 64
_GAP_STEP = 1 / 400  # in which a byte counts
_LEAST_GAP = 0.01  # Of images nearer than this, a digest cannot tell one from another.
_MOST_FLIPPED = 0.1  # of the bits, by re-saving
_MOST_BRIGHTER = 6  # grey levels
_LEAST_GAP_FOR_MOVES = 0.2
_MOST_OF_THE_GAP = 0.55
_OWN_CORRELATION = (2 / np.pi) ** 0.5  # of a pattern with its own signs
_AT_ONCE = 2**24  # pairs


def digests_of(images: np.ndarray, gaps: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
    """Return the bits of a digest, a row for each sketch, and which rows can tell their image."""
    bits = next((bits for most, bits in _BITS.items() if len(images) <= most), _FEWEST_BITS)
    patterns = neighbours.patterns_of(images)
    signs = np.packbits(patterns @ _axes()[:, :bits] > 0, axis=1)
    rows = np.column_stack([signs, images.mean((1, 2)).round(), gaps // _GAP_STEP])
    return bits, rows.astype(np.uint8), patterns.any(1) & (gaps >= _LEAST_GAP)


def recognised(images: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return which sketches are of an image in `rows`.

    A match must be much nearer to that image than any other that it was learnt beside.
    """
    signs = np.unpackbits(rows[:, :-2], axis=1) * np.float32(2) - 1
    brightness, gaps = rows[:, -2], rows[:, -1] * _GAP_STEP
    is_known = _as_resaved(images, signs, brightness, gaps)
    is_distinct = gaps >= _LEAST_GAP_FOR_MOVES
    others = np.flatnonzero(~is_known)
    is_affordable = len(others) * len(rows) <= neighbours.MOST_SEARCHED_THOROUGHLY**2
    is_whole = signs.shape[1] == sketches.PATTERN_LENGTH
    if is_whole and is_affordable and is_distinct.any() and len(others):
        is_known[others] = _as_moved(images[others], signs[is_distinct], gaps[is_distinct])
    return is_known


def _as_resaved(
    images: np.ndarray, signs: np.ndarray, brightness: np.ndarray, gaps: np.ndarray
) -> np.ndarray:
    bits, found = signs.shape[1], []
    flipped = np.minimum(np.arccos(1 - gaps / 4) / np.pi, _MOST_FLIPPED)
    least_agreement = (bits * (1 - 2 * flipped)).astype(np.float32)
    for part in np.array_split(images, min(len(images), 1 + len(images) * len(signs) // _AT_ONCE)):
        own = np.sign(neighbours.patterns_of(part) @ _axes()[:, :bits])
        image, row = np.nonzero(own @ signs.T >= least_agreement)
        is_as_bright = np.abs(part.mean((1, 2))[image] - brightness[row]) <= _MOST_BRIGHTER
        is_match = is_as_bright | (gaps[row] >= _LEAST_GAP_FOR_MOVES)
        found.append(np.isin(np.arange(len(part)), image[is_match]))
    return np.concatenate(found)


def _as_moved(images: np.ndarray, signs: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    matches = neighbours.among(images, sketches.unit(signs @ _axes().T))
    distances = 1 - (1 - matches.distances) / _OWN_CORRELATION
    return np.isin(
        np.arange(len(images)), matches.own[distances < _MOST_OF_THE_GAP * gaps[matches.other]]
    )


@functools.cache
def _axes() -> np.ndarray:
    """Return orthonormal axes as columns. Stored digests need them never to change."""
    hadamard = functools.reduce(np.kron, [np.array([[1, 1], [1, -1]])] * 8) / 16
    first, second = np.random.RandomState(0).choice((-1, 1), (2, sketches.PATTERN_LENGTH, 1))
    return (first * hadamard @ (second * hadamard)).astype(np.float32)
