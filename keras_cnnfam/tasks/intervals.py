"""How sure a score is. Images of one group rise and fall together, so it is groups that count."""

from collections.abc import Callable

import numpy as np

from keras_cnnfam.data.split import IndexedSplit, Split
from keras_cnnfam.tasks.scoring import Figures, Score

_NORMAL_95, _RESAMPLES = 1.959964, 200
# Where all images are cross-validated, each pair sways both of its answers, which can double the
# variance of their mean.
_CROSS_VALIDATED_VARIANCE = 2


def groups_of(split: Split, has_identities: bool) -> np.ndarray:
    """Return each image's group. All the images of an identity are one."""
    if has_identities and isinstance(split, IndexedSplit):
        return split.labels[split.rows]
    return split.kin()


def effective_count(groups: np.ndarray) -> float:
    """Return how many groups of one size would give as sure a mean (Kish's formula)."""
    sizes = np.unique(groups, return_counts=True)[1]
    return float(sizes.sum() ** 2 / np.square(sizes).sum())


def wilson_interval(share: float, groups: np.ndarray, is_cross_validated: bool = False) -> Figures:
    """Return the 95% interval of a share of some images, given the group of each."""
    spread = _NORMAL_95**2 / effective_count(groups)
    if is_cross_validated:
        spread *= _CROSS_VALIDATED_VARIANCE
    half = np.sqrt(max(0, share * (1 - share)) * spread + spread**2 / 4)
    low, high = np.clip((share + spread / 2 + np.array([-half, half])) / (1 + spread), 0, 1)
    return {"low": float(low), "high": float(high)}


def bootstrap_interval(
    score: Callable[[np.ndarray], float], groups: np.ndarray, is_cross_validated: bool = False
) -> Figures | None:
    """Return the 95% interval of `score`, a function of some positions, by drawing groups anew."""
    ends = np.cumsum(np.unique(groups, return_counts=True)[1])
    members = np.split(np.argsort(groups, kind="stable"), ends[:-1])
    if len(members) < 2:
        return None
    count = -(-len(members) // _CROSS_VALIDATED_VARIANCE) if is_cross_validated else len(members)
    draws = np.random.RandomState(0).randint(len(members), size=(_RESAMPLES, count))
    drawn = [score(np.concatenate([members[group] for group in draw])) for draw in draws]
    low, high = np.quantile(drawn, (0.025, 0.975))
    return {"low": float(low), "high": float(high)}


def with_certainty(
    figures: Figures, score: Score, groups: np.ndarray, is_cross_validated: bool = False
) -> Figures:
    """Add what a run's figures were counted on, and the interval of a score that is a share."""
    counted: Figures = {"test_images": len(groups), "groups": len(np.unique(groups))}
    if score.is_share and score.name in figures:
        counted["interval"] = wilson_interval(figures[score.name], groups, is_cross_validated)
    return figures | counted
