"""An order of images that puts several of an identity in each batch."""

import numpy as np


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
