"""Loss and accuracy from class probabilities."""

from collections.abc import Callable, Iterator

import numpy as np

# Each call is one pass over a split, in order, as batches of (probabilities, labels).
Predictor = Callable[[], Iterator[tuple[np.ndarray, np.ndarray]]]
Scores = dict[str, float]
SCORE_NAMES = ("loss", "top1", "top5")


def score(predict: Predictor, class_weights: np.ndarray | None = None) -> Scores:
    totals, total_weight = np.zeros(len(SCORE_NAMES)), 0.0
    for probabilities, labels in predict():
        weights = np.ones(len(labels)) if class_weights is None else class_weights[labels]
        totals += weights @ score_each(probabilities, labels)
        total_weight += weights.sum()
    return dict(zip(SCORE_NAMES, (totals / total_weight).tolist(), strict=True))


def score_each(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A row of `SCORE_NAMES` for each image."""
    losses = -np.log(np.maximum(probabilities[np.arange(len(labels)), labels], 1e-30))
    # A tie goes to the first class, or a dead network would score 100%.
    hits = np.argsort(-probabilities, axis=1, kind="stable")[:, :5] == labels[:, None]
    return np.stack([losses, hits[:, 0], hits.any(axis=1)], axis=1, dtype=np.float64)
