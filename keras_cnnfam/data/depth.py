"""Pixels of more than 8 bits. Most cameras fill only 10, 12 or 14 bits of a 16-bit file."""

import numpy as np

WHITE = 255
WHITES = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))

_MOST_CLIPPED = 0.01  # of the pixels


def white_for(brightest: float) -> int:
    """Return the largest value of the fewest bits, of 8 to 16, that hold this one."""
    return next((white for white in WHITES if white >= brightest), WHITES[-1])


def scaled(pixels: np.ndarray, white: int | None) -> np.ndarray:
    """Return floats in which `white` has become 255. Without one, the pixels' own bits give it."""
    require_within(pixels, white)
    white = white or white_for(pixels.max())
    return np.minimum(pixels, white).astype(np.float32) * np.float32(WHITE / white)


def require_within(pixels: np.ndarray, white: int | None) -> None:
    if white and np.mean(pixels > white) > _MOST_CLIPPED:
        raise ValueError(
            f"its pixels reach {pixels.max():g}, and those that the model learnt end at {white}"
        )
