"""Batches with several images of each identity."""

from typing import Any

import numpy as np
from keras import ops

_PRIME = 32_749  # whose square int32 holds


def in_groups(
    labels: np.ndarray, size: int, random: np.random.RandomState, parts: int = 1
) -> np.ndarray:
    """Return every position once, in shuffled groups of up to `size` that share a label.

    With `parts`, a group is spread over every `parts`th place, as accumulation reads a batch.
    """
    shuffled = random.permutation(len(labels))
    by_label = shuffled[np.argsort(labels[shuffled], kind="stable")]
    ranks = np.arange(len(labels)) - np.searchsorted(labels[by_label], labels[by_label])
    groups = np.cumsum(ranks % size == 0) - 1
    order = by_label[np.argsort(random.permutation(groups[-1] + 1)[groups], kind="stable")]
    whole = len(order) - len(order) % (parts * size)
    order[:whole] = order[:whole].reshape(-1, parts, size).swapaxes(1, 2).ravel()
    return order


def turned_by_identity(images: Any, labels: Any) -> Any:
    """Turn or mirror square images in one of eight ways, alike for all of an identity.

    So each identity stands for eight. The batch's labels are the seed, and a resumed run agrees.
    """
    labels = ops.cast(labels, "int32") % _PRIME
    mixed = (labels + ops.sum(labels)) % _PRIME
    for offset in (12_345, 6_789):
        mixed = (mixed * mixed + offset) % _PRIME
    moves = (lambda x: x[:, ::-1], lambda x: x[:, :, ::-1], lambda x: ops.swapaxes(x, 1, 2))
    for bit, move in enumerate(moves):
        images = ops.where(
            ops.equal(mixed // 2**bit % 2, 1)[:, None, None, None], move(images), images
        )
    return images
