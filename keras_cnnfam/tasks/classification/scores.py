"""Loss and accuracy from class probabilities."""

import numpy as np

from keras_cnnfam.data.split import Example


def by_class(results: Example) -> np.ndarray:
    """Return a column of probabilities for each class. A lone output is the second of two."""
    scores = np.asarray(results["probabilities"])
    return np.concatenate([1 - scores, scores], axis=1) if scores.shape[1] == 1 else scores


def score_each(batch: Example, results: Example) -> dict[str, np.ndarray]:
    probabilities, labels = by_class(results), batch["label"]
    losses = -np.log(np.maximum(probabilities[np.arange(len(labels)), labels], 1e-30))
    # A tie goes to the first class, or a dead network would score 100%.
    hits = np.argsort(-probabilities, axis=1, kind="stable")[:, :5] == labels[:, None]
    return {"loss": losses, "top1": hits[:, 0], "top5": hits.any(axis=1)}
