"""The trade between the two kinds of error, where some classes are positive."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_cnnfam.tasks import pictures
from keras_cnnfam.tasks.scoring import Figures

_THRESHOLDS = (0.001, 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_NO_ALARMS = {
    "good",
    "ok",
    "normal",
    "healthy",
    "negative",
    "benign",
    "clean",
    "pass",
    "no",
    "none",
}


class TwoClasses(NamedTuple):
    """The positive classes, which images are of them, and the probability that each is."""

    positive: tuple[str, ...]
    is_positive: np.ndarray
    scores: np.ndarray


def likely_positive(names: Sequence[str], counts: Sequence[int]) -> int:
    """Return which of two classes to catch: not "good" or its like, or else the rarer."""
    return min((1, 0), key=lambda label: (names[label].casefold() in _NO_ALARMS, counts[label]))


def roc_curve(is_positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the shares of negatives and of positives that pass each threshold, from the top."""
    levels = np.unique(-scores, return_inverse=True)[1]
    passing = (np.append(0, np.bincount(levels, x).cumsum()) for x in (~is_positive, is_positive))
    false, true = (each / each[-1] for each in passing)
    return false, true


def score_two_classes(two: TwoClasses) -> Figures:
    positive, is_positive, scores = two

    def at(threshold: float) -> Figures:
        is_called = scores >= threshold
        return {
            "threshold": threshold,
            "sensitivity": float(is_called[is_positive].mean()),
            "specificity": float(1 - is_called[~is_positive].mean()),
            "precision": float(is_positive[is_called].mean()) if is_called.any() else None,
            "accuracy": float(np.mean(is_called == is_positive)),
        }

    false, true = roc_curve(is_positive, scores)
    area = float(np.diff(false) @ (true[1:] + true[:-1]) / 2)
    return {"positive": list(positive), "roc_auc": area, "thresholds": [*map(at, _THRESHOLDS)]}


def roc_plot(two: TwoClasses, figures: Figures) -> bytes:
    figure = pictures.new_figure(4)
    axes = figure.subplots()
    axes.plot((0, 1), (0, 1), "--", color="grey")
    axes.plot(*roc_curve(two.is_positive, two.scores), linewidth=2)
    if "threshold" in figures:
        axes.plot(figures["false_alarm_rate"], figures["recall"], "o", color="firebrick")
    axes.set(xlabel="false alarms, as a share of the others", ylabel="recall", aspect="equal")
    return pictures.as_png(figure)
