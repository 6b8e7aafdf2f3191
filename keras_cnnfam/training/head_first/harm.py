"""Whether an augmentation hides an image's label, as a head on the frozen features sees it."""

from collections.abc import Callable

import numpy as np

MOST_TRIED = 160  # images

_FEWEST_JUDGED = 12  # images of a class, for its own loss to crops to mean something
# A frozen network is nearly blind to mirrors, so classes that only a mirror parts are those that
# it confuses. Hence every class must be known in the mirror, and not just known as well as before.
_LEAST_MIRRORED_RECALL = 0.6
_LEAST_MIRRORED_SHARE = 0.75  # of a class's plain recall
# A crop always hides something. It does harm where it hides much, or most of one class.
_LEAST_SKILL_KEPT, _LEAST_RECALL_KEPT = 0.65, 0.45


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
