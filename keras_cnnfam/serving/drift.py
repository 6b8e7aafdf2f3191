"""How far a rougher form of a model is from the model, with no labels to ask."""

from typing import Any

import numpy as np

_SCORES = ("probabilities", "scores")


def drifts(found: dict[str, Any], expected: dict[str, Any]) -> np.ndarray:
    """Return how far each image's scores or outputs have moved, as a share of their length."""
    name, *_ = (key for key in (*_SCORES, "outputs", *expected) if key in expected)
    rough, exact = (np.reshape(x[name], (len(x[name]), -1)) for x in (found, expected))
    # An image with no tag or box has scores near 0, which may well double.
    lengths = np.maximum(np.linalg.norm(exact, axis=1), 0.5 if name in _SCORES else 1e-6)
    return np.linalg.norm(rough - exact, axis=1) / lengths
