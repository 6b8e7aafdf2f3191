"""Errors of numbers, by column and in its units."""

from collections.abc import Sequence

import numpy as np

from keras_cnnfam.tasks.scoring import Figures


def score_values(
    columns: Sequence[str], scale: np.ndarray, wanted: np.ndarray, found: np.ndarray
) -> Figures:
    """Return a regression's errors. `scale` is each column's unit in the loss."""
    errors = found.astype(np.float64) - wanted
    squares, variances = np.square(errors).mean(0), wanted.var(0, np.float64)
    # As in scikit-learn, a column that never varies scores 1 if it is exact, and otherwise 0.
    r2 = np.where(variances > 0, 1 - squares / np.where(variances, variances, 1), squares == 0)
    each = {"mae": np.abs(errors).mean(0), "rmse": np.sqrt(squares), "r2": r2}
    return {
        "loss": float(np.mean(squares / np.square(scale, dtype=np.float64))),
        "mean_r2": float(r2.mean()),
        **{name: dict(zip(columns, x.tolist(), strict=True)) for name, x in each.items()},
    }
