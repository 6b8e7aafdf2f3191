"""Independent yes-or-no outputs."""

from typing import Any

import numpy as np
from keras import ops

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.split import Example, Split
from keras_cnnfam.tasks.classification.task import Classification
from keras_cnnfam.tasks.scoring import Collected, Evaluator, Figures, Score


class MultiLabel(Classification):
    """A batch's "target" holds each tag's probability. It answers as a classifier does."""

    name, activation = "multilabel", "sigmoid"
    score = Score("mean_average_precision", is_fraction=True)
    optional_settings: frozenset[str] = frozenset()

    def load_data(self, *_: Any) -> Any:
        raise UsageError("A model of tags learns from a teacher, and is scored as it does so.")

    test_set = load_data  # type: ignore[assignment]

    def losses(self, batch: Example, outputs: Any) -> Figures:
        each = ops.binary_crossentropy(batch["target"], outputs[0], from_logits=True)
        return {"cross_entropy": ops.mean(each, -1)}

    def metrics(self, batch: Example, outputs: Any) -> Figures:
        return {}

    def evaluator(self, split: Split) -> Evaluator:
        def score(wanted: np.ndarray, found: np.ndarray) -> Figures:
            yes, no = (np.log(np.maximum(each, 1e-30)) for each in (found, 1 - found))
            loss = -float(np.mean(wanted * yes + (1 - wanted) * no))
            return {"loss": loss, self.score.name: mean_average_precision(found, wanted > 0.5)}

        return Collected("probabilities", score)


def mean_average_precision(scores: np.ndarray, truth: np.ndarray) -> float:
    """Over the attributes that some image has. Tied scores share the worst rank among them."""
    precisions = []
    for column, is_true in zip(scores.T, truth.T.astype(bool), strict=True):
        if is_true.any():
            positives = np.sort(column[is_true])
            hits = len(positives) - np.searchsorted(positives, positives)
            precisions.append(
                np.mean(hits / (len(column) - np.searchsorted(np.sort(column), positives)))
            )
    return float(np.mean(precisions)) if precisions else 0.0
