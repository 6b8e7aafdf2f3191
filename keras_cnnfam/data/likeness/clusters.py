"""Which images are copies of each other, rather than merely of one kind.

Trousers in a catalogue are all alike, and so are parts under a fixed camera. So no distance makes
a copy by itself: a cluster must be much tighter than the gap between it and any other image.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from keras_cnnfam.data.likeness.neighbours import Matches, within

_LOOSEST = 0.4  # of the links that hold a cluster together
_UNRELATED = 0.6  # the usual distance from a photo to the nearest of some others
_MOST_OF_THE_GAP = 0.6
_WHOLE_CLASS = 0.75  # A cluster with this share of a class is what that class looks like.
_MOST = 0.4  # With more of all the images, it is what they all look like.
_LEAST_CROWD = 12  # images
_RESAVED, _RESAVED_LEVELS = 0.01, 3  # a distance, and the most that a pixel of a sketch changes


class Clusters(NamedTuple):
    """`numbers` has one for each image, which its copies share.

    Attributes:
        gaps: Each image's distance from the nearest one that is no copy of it.
    """

    numbers: np.ndarray
    gaps: np.ndarray


@dataclass
class _Cluster:
    members: list[int]
    loosest: float = 0.0
    copies: list[list[int]] = field(default_factory=list)  # the clusters in it that stand apart


def find_copies(images: np.ndarray, labels: np.ndarray, targets: np.ndarray) -> Clusters:
    """Cluster sketches.

    `labels` are all alike for images that have no classes. `targets` has a number for each image,
    which those with the same targets share.
    """
    matches = within(images, labels)
    # A mirror that changes the target, as of an arrow, makes another image.
    matches = matches.only(~matches.is_turned | (targets[matches.own] == targets[matches.other]))
    numbers = np.arange(len(images))
    for members in _standing_apart(matches, labels):
        numbers[members] = min(members)
    numbers = joined(numbers, _resaved(images, matches))

    strangers = matches.only(numbers[matches.own] != numbers[matches.other])
    gaps = np.full(len(images), _UNRELATED, np.float32)
    np.minimum.at(gaps, strangers.own, strangers.distances)
    np.minimum.at(gaps, strangers.other, strangers.distances)
    return Clusters(numbers, np.maximum(gaps, 0))


def joined(numbers: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Return a number for each image, shared by all that any of these numberings link."""
    parts = [(np.arange(len(each)), _firsts(each)) for each in (numbers, *others)]
    own, first = (np.concatenate(side) for side in zip(*parts, strict=True))
    return _linked(len(numbers), own, first)


def _firsts(numbers: np.ndarray) -> np.ndarray:
    _, firsts, which = np.unique(numbers, return_index=True, return_inverse=True)
    return firsts[which]


def _linked(count: int, own: np.ndarray, other: np.ndarray) -> np.ndarray:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(own), bool), (own, other)), shape=(count, count))
    return connected_components(links, directed=False)[1].astype(np.int64)


def _resaved(images: np.ndarray, matches: Matches) -> np.ndarray:
    """Return a numbering that links sketches which are the same but for rounding."""
    near = matches.only((matches.distances < _RESAVED) & ~matches.is_turned)
    changes = np.abs(images[near.own].astype(np.int16) - images[near.other]).max((1, 2))
    near = near.only(changes <= _RESAVED_LEVELS)
    numbers = _linked(len(images), near.own, near.other)
    # So many more likely differ in something too small for a sketch to show.
    is_crowd = np.bincount(numbers)[numbers] >= _LEAST_CROWD
    return np.where(is_crowd, len(numbers) + np.arange(len(numbers)), numbers)


def _standing_apart(matches: Matches, labels: np.ndarray) -> list[list[int]]:
    """Merge clusters by their nearest members, and return the largest that stand apart."""
    totals = np.bincount(labels)

    def copies_in(cluster: _Cluster, gap: float) -> list[list[int]]:
        members = cluster.members
        if len(members) == 1 or cluster.loosest > min(_LOOSEST, _MOST_OF_THE_GAP * gap):
            return cluster.copies
        counts = np.bincount(labels[members], minlength=len(totals))
        # A class of a few images may well be one burst, and so may lie in a larger one.
        is_a_class = (counts > np.maximum(_WHOLE_CLASS * totals, _LEAST_CROWD - 1)).any()
        if len(members) < _LEAST_CROWD or not (is_a_class or len(members) > _MOST * len(labels)):
            return [list(members)]
        is_one_class = len(totals) > 1 and counts.max() == len(members)
        return [] if is_one_class else cluster.copies

    clusters = [_Cluster([at]) for at in range(len(labels))]
    close = matches.only(matches.distances < _UNRELATED)
    close = close.only(np.argsort(close.distances, kind="stable"))
    for own, other, distance in zip(*(column.tolist() for column in close[:3]), strict=True):
        large, small = clusters[own], clusters[other]
        if large is small:
            continue
        if len(large.members) < len(small.members):
            large, small = small, large
        large.copies = copies_in(large, distance)
        large.copies += copies_in(small, distance)
        large.members += small.members
        large.loosest = distance
        for member in small.members:
            clusters[member] = large
    remaining = {id(cluster): cluster for cluster in clusters}.values()
    return [members for cluster in remaining for members in copies_in(cluster, _UNRELATED)]
