"""Which epoch a run keeps."""

import math
from collections.abc import Sequence

Row = dict[str, float]


def standard_error(accuracy: float, images: int) -> float:
    return math.sqrt(max(0.0, accuracy * (1 - accuracy)) / images)


def most_accurate(history: Sequence[Row]) -> Row | None:
    """The epoch that did best on the validation set; the later one of a tie."""
    rows = [row for row in reversed(history) if "val_accuracy" in row]
    return max(rows, key=lambda row: row["val_accuracy"], default=None)


def last_clear_gain(history: Sequence[Row], images: int) -> Row | None:
    """For a small validation set, where one lucky image must not displace a good head.

    An epoch replaces the best so far if its accuracy is higher by more than a standard error, or
    if it is no lower and its loss is lower.
    """
    best = None
    for row in history:
        if best is not None:
            accuracy = best["val_accuracy"]
            gain = row["val_accuracy"] - accuracy
            is_clear = gain > standard_error(accuracy, images)
            if not (is_clear or (gain > -1e-9 and row["val_loss"] < best["val_loss"])):
                continue
        best = row
    return best
