"""Loss and accuracy from class probabilities."""

from collections.abc import Sequence

import numpy as np

from keras_cnnfam.data.split import Example, Split
from keras_cnnfam.formats.card import OperatingPoint
from keras_cnnfam.tasks.classification.operating_point import choose_threshold, figures_at
from keras_cnnfam.tasks.scoring import GROUP, Figures, Means, joined_targets, thresholds_apart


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


class ClassScores(Means):
    """A classifier's figures.

    If it `chooses`, they include a threshold for the point. `class_weights` weigh the loss alone.
    """

    def __init__(
        self,
        names: Sequence[str],
        point: OperatingPoint | None,
        split: Split,
        chooses: bool = False,
        class_weights: np.ndarray | None = None,
    ) -> None:
        super().__init__(score_each)
        self._names, self._point, self._split = names, point, split
        self._chooses, self._class_weights = chooses, class_weights
        self._batches: list[Example] = []
        self._rows: list[np.ndarray] = []  # of each image: its loss, answer and positive score

    def add(self, batch: Example, results: Example) -> None:
        super().add(batch, results)
        scores, losses = by_class(results), score_each(batch, results)["loss"]
        positive = scores[:, np.isin(self._names, self._point.positive if self._point else ())]
        self._batches.append(joined_targets([batch]))
        self._rows.append(np.column_stack([losses, scores.argmax(1), positive.sum(1)]))

    def result(self) -> Figures:
        targets = joined_targets(self._batches)
        losses, answers, positive = np.concatenate(self._rows).T
        labels, figures = targets["label"], super().result()
        counts = np.bincount(labels)
        hits = np.bincount(labels, answers == labels)
        recalls = {label: hits[label] / counts[label] for label in np.flatnonzero(counts).tolist()}
        figures |= {
            "balanced_top1": float(np.mean(list(recalls.values()))),
            "baseline_top1": float(counts.max() / len(labels)),
            "recall_by_class": {self._names[label]: float(x) for label, x in recalls.items()},
        }
        if self._class_weights is not None:
            figures["loss"] = float(np.average(losses, weights=self._class_weights[labels]))
        return figures | (self._at(self._point, targets, positive) if self._point else {})

    def _at(self, point: OperatingPoint, targets: Example, scores: np.ndarray) -> Figures:
        is_positive = np.isin(self._names, point.positive)[targets["label"]]
        groups = targets[GROUP] if GROUP in targets else self._split.kin()

        def choose(chosen: np.ndarray | slice) -> float:
            return choose_threshold(point, scores[chosen], is_positive[chosen], groups[chosen])

        is_called = scores >= thresholds_apart(targets, choose, point.threshold)
        figures = figures_at(is_called, is_positive, groups) | {"threshold": point.threshold}
        return figures | ({"suggested_threshold": choose(slice(None))} if self._chooses else {})
