"""Which epoch a run keeps. Only held-out images have a say."""

import math
from collections.abc import Sequence

from keras_cnnfam.tasks.scoring import Score

Row = dict[str, float]


def merit(row: Row, score: Score) -> float:
    """Return an epoch's validation score, with the sign that makes higher better."""
    return row[f"val_{score.history_name}"] * (1 if score.higher_is_better else -1)


def standard_error(fraction: float, images: int) -> float:
    return math.sqrt(max(0.0, fraction * (1 - fraction)) / images)


def best_epoch(history: Sequence[Row], score: Score) -> Row | None:
    """Return the epoch that did best on the validation set; the later one of a tie."""
    rows = [row for row in reversed(history) if "val_loss" in row]
    return max(rows, key=lambda row: merit(row, score), default=None)


def last_clear_gain(history: Sequence[Row], score: Score, images: int) -> Row | None:
    """Choose on a small validation set, where one lucky image must not displace a good head.

    An epoch replaces the best so far if its score, a fraction, is higher by more than a standard
    error, or if it is no lower and its loss is lower.
    """
    best = None
    for row in history:
        if best is not None:
            gain = merit(row, score) - merit(best, score)
            is_clear = gain > standard_error(merit(best, score), images)
            if not (is_clear or (gain > -1e-9 and row["val_loss"] < best["val_loss"])):
                continue
        best = row
    return best
