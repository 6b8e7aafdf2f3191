"""Dealing examples by class: to either side of a split, into folds, and into balanced epochs.

The deals must never change, since a stored run finds its test set by dealing again.
"""

from typing import NamedTuple

import numpy as np

from keras_cnnfam._support.errors import UsageError


class Deck(NamedTuple):
    """Each example's label, its place in a fixed random order, and its group if there are any.

    Identical images share a place.
    """

    labels: np.ndarray
    places: np.ndarray
    groups: np.ndarray | None

    @property
    def kin(self) -> np.ndarray:
        """A number for each example. Those that share one are never parted."""
        return self.places if self.groups is None else self.groups

    def binding(self, kin: np.ndarray) -> "Deck":
        """Return a deck that never parts examples with one number. Lone ones keep their places."""
        if self.groups is not None:
            return self._replace(groups=kin)
        _, which = np.unique(kin, return_inverse=True)
        earliest = np.full(len(kin), self.places.max(initial=0))
        np.minimum.at(earliest, which, self.places)
        return self._replace(places=earliest[which])

    def folds(self, count: int) -> np.ndarray:
        """Return each example's fold."""
        order = np.argsort(self.places, kind="stable")
        return fold_numbers(self.labels[order], self.kin[order], count)[np.argsort(order)]

    def held_out(self, fraction: float) -> np.ndarray:
        """Return a mask of about `fraction` of each class. Every class keeps an example."""
        if self.groups is not None:
            return self._held_out_groups(fraction)
        places, firsts = np.unique(self.places, return_index=True)
        labels = self.labels[firsts]
        chosen: list[int] = []
        for label in np.unique(labels):
            members = places[labels == label]
            count = min(max(1, round(fraction * len(members))), len(members) - 1)
            chosen.extend(members[:count])
        return np.isin(self.places, chosen)

    def held_out_classes(self, fraction: float) -> np.ndarray | None:
        """Return a mask of whole classes, or None if there are too few for two on each side."""
        # A class of one image has no match to be found.
        classes = np.flatnonzero(np.bincount(self.labels) > 1)
        count = max(2, round(fraction * len(classes)))
        if len(classes) - count < 2:
            return None
        return np.isin(self.labels, np.random.RandomState(0).permutation(classes)[:count])

    def _held_out_groups(self, fraction: float) -> np.ndarray:
        labels = self.labels
        folds = self.folds(max(2, round(1 / min(fraction, 1 - fraction))))
        masks = [folds != fold if fraction > 0.5 else folds == fold for fold in np.unique(folds)]
        masks = [mask for mask in masks if set(labels[~mask]) == set(labels)]
        if not masks:
            raise UsageError(
                "No group can be set aside without taking a whole class with it. Add photos of "
                "more groups, or give --group none if those are no groups."
            )
        return min(masks, key=lambda mask: (-len(set(labels[mask])), abs(mask.mean() - fraction)))


def fold_numbers(labels: np.ndarray, groups: np.ndarray, folds: int) -> np.ndarray:
    """Return each example's fold. A group stays whole, and of equal ones the first goes first."""
    _, firsts, groups, sizes = np.unique(groups, True, True, True)
    members = np.split(np.argsort(groups, kind="stable"), np.cumsum(sizes)[:-1])
    counts, numbers = np.zeros((labels.max() + 1, folds)), np.zeros(len(labels), np.int64)
    totals, shares = np.zeros(folds), 1 / np.maximum(np.bincount(labels), 1)
    for group in np.lexsort((firsts, -sizes)):
        own = labels[members[group]]
        fold = np.lexsort((totals, counts[own].sum(0).round(9)))[0]
        np.add.at(counts[:, fold], own, shares[own])
        totals[fold] += len(own)
        numbers[members[group]] = fold
    return numbers


def balanced_positions(labels: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """Return as many positions, with every class equally often. None repeats before it must."""
    classes = np.unique(labels)
    each = -(-len(labels) // len(classes))
    drawn = [np.resize(random.permutation(np.flatnonzero(labels == x)), each) for x in classes]
    return random.permutation(np.concatenate(drawn))[: len(labels)]
