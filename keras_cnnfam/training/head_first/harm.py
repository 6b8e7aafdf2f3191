"""Whether an augmentation hides an image's label, as a head on the frozen features sees it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from keras_cnnfam.data import ops
from keras_cnnfam.data.augmentations import Step, less_harmful, make_ops
from keras_cnnfam.formats.card import View

_TRIED_A_CLASS, _TRIED = 16, (96, 160)  # images, and the bounds of their number

_FEWEST_JUDGED = 12  # images of a class, for its own loss to crops to mean something
# A frozen network is nearly blind to mirrors, so classes that only a mirror parts are those that
# it confuses. Hence every class must be known in the mirror, and not just known as well as before.
_LEAST_MIRRORED_RECALL = 0.6
_LEAST_MIRRORED_SHARE = 0.75  # of a class's plain recall
# A crop always hides something. It does harm where it hides much, or most of one class.
_LEAST_SKILL_KEPT, _LEAST_RECALL_KEPT = 0.65, 0.45


def images_to_try(labels: np.ndarray) -> np.ndarray:
    """Return the positions of some images, spread evenly over the classes."""
    count = np.clip(_TRIED_A_CLASS * len(np.unique(labels)), *_TRIED)
    shuffled, turns = np.random.RandomState(0).permutation(len(labels)), np.zeros(len(labels))
    for label in np.unique(labels):
        own = shuffled[labels[shuffled] == label]
        turns[own] = np.arange(len(own))
    return np.sort(shuffled[np.argsort(turns[shuffled], kind="stable")[:count]])


def safe_changes(
    steps: list[Step], view: View, labels: np.ndarray, are_right: Callable[[list[Any]], np.ndarray]
) -> tuple[bool, bool]:
    """Return whether the steps may mirror, and whether they may crop or warp.

    `are_right` tells which images the head gets right after some ops.
    """
    plain, unmirrored = are_right([]), less_harmful(steps, view, mirrors=False, moves=True)
    has_mirror = unmirrored != steps
    has_moves = less_harmful(steps, view, mirrors=True, moves=False) != steps
    moves, mirror = make_ops(unmirrored, ops), lambda image, _: image[:, ::-1]
    if has_mirror and has_moves:
        both = are_right([*moves, mirror])  # One pass is enough if they do no harm together.
        if mirror_is_safe(labels, plain, both) and moves_are_safe(labels, plain, both):
            return True, True
    return (
        not has_mirror or mirror_is_safe(labels, plain, are_right([ops.center_crop(view), mirror])),
        not has_moves or moves_are_safe(labels, plain, are_right(moves)),
    )


def mirror_is_safe(labels: np.ndarray, plain: np.ndarray, mirrored: np.ndarray) -> bool:
    """Judge by which images the head gets right, as they are and in the mirror."""
    return _in_every_class(
        labels,
        lambda own: (
            mirrored[own].mean()
            >= max(_LEAST_MIRRORED_RECALL, _LEAST_MIRRORED_SHARE * plain[own].mean())
        ),
        fewest=1,
    )


def moves_are_safe(labels: np.ndarray, plain: np.ndarray, moved: np.ndarray) -> bool:
    """Judge by which images the head gets right, as they are and once cropped or warped."""
    classes = len(np.unique(labels))
    chance = 1 / classes if classes > 1 else 0
    before, after = (
        np.mean([x[labels == y].mean() for y in np.unique(labels)]) for x in (plain, moved)
    )
    keeps_skill = after - chance >= _LEAST_SKILL_KEPT * (before - chance)
    return bool(keeps_skill) and _in_every_class(
        labels,
        lambda own: moved[own].mean() >= _LEAST_RECALL_KEPT * plain[own].mean(),
        fewest=_FEWEST_JUDGED,
    )


def _in_every_class(labels: np.ndarray, holds: Callable[[np.ndarray], bool], fewest: int) -> bool:
    masks = (labels == label for label in np.unique(labels))
    return all(holds(own) for own in masks if own.sum() >= fewest)
