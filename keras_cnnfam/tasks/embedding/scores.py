"""How well unit vectors find their own identity. Pairs are compared a block at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from keras_cnnfam.tasks.scoring import Figures

RANKS = (1, 2, 4, 8)

_PAIRS_AT_ONCE = 2**24


class Neighbours(NamedTuple):
    """For each image. `rank` counts the images of others that come before its own identity's."""

    rank: np.ndarray  # -1 for an image that is alone of its identity
    nearest: np.ndarray
    cosine: np.ndarray


def unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float32)
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.maximum(lengths, 1e-12)


def blocks(labels: np.ndarray, vectors: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield some images' cosines with all, and which share an identity. Itself is at -inf."""
    step = max(1, _PAIRS_AT_ONCE // len(labels))
    for start in range(0, len(labels), step):
        cosines = vectors[start : start + step] @ vectors.T
        np.fill_diagonal(cosines[:, start:], -np.inf)
        yield cosines, labels[start : start + step, None] == labels


def neighbours(labels: np.ndarray, vectors: np.ndarray) -> Neighbours:
    """Find each image's nearest neighbours.

    A tie counts against the model, or one that gives a single vector would be perfect.
    """
    parts = []
    for cosines, is_same in blocks(labels, vectors):
        best = np.where(is_same, cosines, -np.inf).max(1)
        rank = np.where(best > -np.inf, ((cosines >= best[:, None]) & ~is_same).sum(1), -1)
        parts.append((rank, cosines.argmax(1), cosines.max(1)))
    return Neighbours(*map(np.concatenate, zip(*parts, strict=True)))


def threshold_at(labels: np.ndarray, vectors: np.ndarray, far: float) -> float:
    """Return the least cosine that at most the share `far` of two identities' pairs lie above."""
    pairs = (len(labels) ** 2 - int(np.square(np.bincount(labels)).sum())) // 2
    if not pairs:
        return 1.0
    count = 2 * int(far * pairs + 1e-9) + 1  # since the blocks hold each pair twice
    highest = np.zeros(0, np.float32)
    for cosines, is_same in blocks(labels, vectors):
        highest = np.concatenate([highest, cosines[~is_same]])
        highest = np.partition(highest, -min(count, len(highest)))[-count:]
    return float(highest.min())


def accept_rates(labels: np.ndarray, vectors: np.ndarray, threshold: float) -> tuple[float, float]:
    """Return the shares of pairs above `threshold`: of one identity, and of two."""
    accepted, pairs = np.zeros(2), np.array([-len(labels), 0])
    for cosines, is_same in blocks(labels, vectors):
        # A pair's two cosines may differ in their last bit.
        is_accepted = cosines > threshold + 1e-6
        own = np.count_nonzero(is_accepted & is_same)
        accepted += own, np.count_nonzero(is_accepted) - own
        pairs += np.count_nonzero(is_same), np.count_nonzero(~is_same)
    own_share, others_share = (accepted / np.maximum(pairs, 1)).tolist()
    return own_share, others_share


def score_vectors(labels: np.ndarray, vectors: np.ndarray, far: float) -> Figures:
    rank, threshold = neighbours(labels, vectors).rank, threshold_at(labels, vectors, far)
    rank = rank[rank >= 0]
    return {
        **{f"recall_at_{k}": float(np.sum(rank < k) / max(1, len(rank))) for k in RANKS},
        "val_at_far": accept_rates(labels, vectors, threshold)[0],
        "far": far,
        "threshold": threshold,
    }
