"""Which epoch a run keeps. Only held-out images have a say."""

import math
from collections.abc import Sequence

from keras_cnnfam.tasks.scoring import Score

Row = dict[str, float]

# Unfreezing first upsets the head, and a model that is recovering this fast may yet pass it.
_STILL_FALLING = 0.95


def merit(row: Row, score: Score) -> float:
    """Return an epoch's validation score, with the sign that makes higher better."""
    return row[f"val_{score.history_name}"] * (1 if score.higher_is_better else -1)


def standard_error(fraction: float, images: int) -> float:
    return math.sqrt(max(0.0, fraction * (1 - fraction)) / images)


def best_epoch(history: Sequence[Row], score: Score) -> Row | None:
    """Return the epoch that did best on the validation set; the later one of a tie."""
    rows = [row for row in reversed(history) if "val_loss" in row]
    return max(rows, key=lambda row: merit(row, score), default=None)


def most_helpful(history: Sequence[Row], score: Score, images: int) -> Row | None:
    """Choose on a small validation set, whose loss is steadier than its score.

    An epoch replaces the best so far if its score is higher by more than a standard error, or if
    its loss is lower and its score is within a standard error of the highest before it.
    """
    best = None
    for at, row in enumerate(history):
        if best is not None:
            own, kept = merit(row, score), merit(best, score)
            highest = max(merit(each, score) for each in history[:at])
            is_near = own >= highest - standard_error(highest, images) - 1e-9
            is_clear = own - kept > max(standard_error(kept, images), 1e-9)
            if not (is_clear or (is_near and row["val_loss"] < best["val_loss"])):
                continue
        best = row
    return best


def has_stalled(history: Sequence[Row], kept: Row | None, patience: int) -> bool:
    """Return whether so many epochs have brought neither a better model nor a falling loss."""
    if not patience or kept is None or len(history) - kept["epoch"] < patience:
        return False
    since = [row["val_loss"] for row in history[int(kept["epoch"]) :]]
    return len(since) == 1 or since[-1] > _STILL_FALLING * min(since[:-1])
