"""Dealing examples by class: into folds, and into balanced epochs."""

from collections.abc import Iterable, Sequence

import numpy as np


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


def joined(groups: np.ndarray, pairs: Iterable[Sequence[int]]) -> np.ndarray:
    """Return the groups, with those of each pair of positions made one."""
    groups = groups.copy()
    for first, second in pairs:
        groups[groups == groups[second]] = groups[first]
    return groups


def balanced_positions(labels: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """Return as many positions, with every class equally often. None repeats before it must."""
    classes = np.unique(labels)
    each = -(-len(labels) // len(classes))
    drawn = [np.resize(random.permutation(np.flatnonzero(labels == x)), each) for x in classes]
    return random.permutation(np.concatenate(drawn))[: len(labels)]
