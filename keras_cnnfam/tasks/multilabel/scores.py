"""Figures for tags, and the choice of their thresholds. Arrays are images x tags.

A truth is NaN where it is not known. Such an image has no say in that tag.
"""

from collections.abc import Sequence

import numpy as np

from keras_cnnfam.tasks.scoring import Figures

USUAL_THRESHOLD = 0.5

_LEAST_POSITIVES = 5  # for a tag to have a threshold of its own


def average_precision(scores: np.ndarray, truth: np.ndarray) -> float | None:
    """Return one tag's average precision, or None if no image has it.

    Tied scores share the worst rank among them.
    """
    scores, is_true = known(scores, truth)
    if not is_true.any():
        return None
    positives = np.sort(scores[is_true])
    hits = len(positives) - np.searchsorted(positives, positives)
    return float(np.mean(hits / (len(scores) - np.searchsorted(np.sort(scores), positives))))


def mean_average_precision(scores: np.ndarray, truth: np.ndarray) -> float:
    """Return the mean of the tags' average precisions, leaving out tags that no image has."""
    each = [x for x in map(average_precision, scores.T, truth.T) if x is not None]
    return float(np.mean(each)) if each else 0.0


def best_thresholds(scores: np.ndarray, truth: np.ndarray) -> list[float]:
    """Return each tag's threshold of best F1. Rare tags share the one that is best for all."""
    shared = _best_threshold(*known(scores, truth)) if (truth > 0.5).any() else USUAL_THRESHOLD
    return [
        _best_threshold(column, is_true) if is_true.sum() >= _LEAST_POSITIVES else shared
        for column, is_true in map(known, scores.T, truth.T)
    ]


def known(values: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the values whose truth is known, and whether that is yes."""
    is_known = ~np.isnan(truth)
    return values[is_known], truth[is_known] > 0.5


def _best_threshold(scores: np.ndarray, is_true: np.ndarray) -> float:
    """Return the threshold that gives one tag its best F1.

    It lies halfway between two scores, unless the usual threshold is as good.
    """
    order = np.argsort(-scores, kind="stable")
    ranked = np.append(scores[order].astype(np.float64), 0)
    f1 = 2 * np.cumsum(is_true[order]) / (np.arange(1, len(order) + 1) + is_true.sum())
    can_end = np.append(ranked[:-2] > ranked[1:-1], True)
    last = int(np.argmax(f1 * can_end))
    if ranked[last + 1] < USUAL_THRESHOLD <= ranked[last]:
        return USUAL_THRESHOLD
    return float(ranked[last : last + 2].mean())


def score_tags(truth: np.ndarray, scores: np.ndarray) -> Figures:
    """Return the loss and mean AP of tags. `truth` may hold probabilities."""
    yes, no = (np.log(np.maximum(each, 1e-30)) for each in (scores, 1 - scores))
    loss = -float(np.nansum(truth * yes + (1 - truth) * no) / truth.size)
    return {
        "loss": loss,
        "mean_ap": mean_average_precision(scores, truth),
        "baseline_mean_ap": mean_average_precision(np.zeros_like(scores), truth),
    }


def shares(is_true: np.ndarray, is_given: np.ndarray) -> Figures:
    """Return the precision, recall and F1 of some answers. A share of nothing is None."""
    hits, given, true = (int(each.sum()) for each in (is_true & is_given, is_given, is_true))
    pairs = {"precision": (hits, given), "recall": (hits, true), "f1": (2 * hits, given + true)}
    return {name: part / whole if whole else None for name, (part, whole) in pairs.items()}


def least_scores(thresholds: Sequence[float], tags: int) -> np.ndarray:
    return np.full(tags, thresholds or USUAL_THRESHOLD, np.float32)
