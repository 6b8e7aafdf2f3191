"""A detector's figures on a set of images."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from keras_cnnfam.data.split import Example
from keras_cnnfam.tasks.detection.scenes import HIT, IGNORED, USUAL_THRESHOLD, Scene, scenes_of
from keras_cnnfam.tasks.scoring import Evaluator, Figures


class Ranking:
    """Detections from best to worst, with the precision and recall down to each, by VOC's rule."""

    def __init__(self, rows: np.ndarray, labels: np.ndarray) -> None:
        """Rank the detections.

        `rows` has a score, a class and a verdict for each. `labels` has one for each object.
        """
        self._rows, self._labels, self.objects = rows, labels, len(labels)
        self.scores, self._hits = rows[:, 0], np.cumsum(rows[:, 2] == HIT)
        self._counts = np.arange(1, len(rows) + 1)
        self._recall = self._hits / max(1, self.objects)

    @classmethod
    def of(cls, scenes: Sequence[Scene]) -> Self:
        rows = np.concatenate([np.stack([x.scores, x.classes, x.verdicts()], 1) for x in scenes])
        rows = rows[rows[:, 2] != IGNORED]
        labels = np.concatenate([scene.counted_labels for scene in scenes])
        return cls(rows[np.argsort(-rows[:, 0], kind="stable")], labels)

    def by_class(self) -> dict[int, "Ranking"]:
        """Return a ranking for each class that has objects."""
        rows, labels = self._rows, self._labels
        return {
            x: Ranking(rows[rows[:, 1] == x], labels[labels == x])
            for x in sorted({*labels.tolist()})
        }

    def voc_figures(self) -> dict[str, float]:
        """Return the AP over the whole curve, and VOC 2007's over eleven recalls."""
        precision = np.maximum.accumulate((self._hits / self._counts)[::-1])[::-1]
        steps = np.searchsorted(self._recall, np.arange(11) / 10 - 1e-12)
        return {
            "voc_ap": float(np.diff(self._recall, prepend=0) @ precision),
            "voc07_ap": float(np.append(precision, 0)[steps].mean()),
        }

    def best_threshold(self) -> float:
        """Return the score to cut at for the best F1, midway between two detections' scores."""
        if not self._hits.any():
            return USUAL_THRESHOLD
        below = np.append(self.scores[1:], self.scores[-1] / 2)
        f1 = np.where(below < self.scores, self._hits / (self._counts + self.objects), 0)
        return float(self.scores[f1.argmax()] + below[f1.argmax()]) / 2

    def at(self, threshold: float) -> dict[str, float | None]:
        count = int((self.scores >= threshold).sum())
        hits = int(self._hits[count - 1]) if count else 0
        return {
            "precision": hits / count if count else None,
            "recall": hits / self.objects if self.objects else None,
        }


class BoxScores(Evaluator):
    """On a validation set: AP, and the best threshold. On a test set: COCO's and VOC's figures."""

    def __init__(self, class_names: Sequence[str], is_validation: bool = False) -> None:
        self._names, self._is_validation = class_names, is_validation
        self._scenes, self._losses = list[Scene](), list[float]()

    def add(self, batch: Example, results: Example) -> None:
        self._scenes += scenes_of(batch, results)
        self._losses += list(results.get("loss", ()))

    def result(self) -> Figures:
        from keras_cnnfam.tasks.detection.coco_scores import (
            CocoScores,
        )  # which classifiers never need

        self._coco = CocoScores(self._scenes, len(self._names), not self._is_validation)
        self._ranking = Ranking.of(self._scenes)
        figures: Figures = {"loss": float(np.mean(self._losses))} if self._losses else {}
        known = {name: x for name, x in self._coco.summary().items() if x is not None}
        figures |= {"ap": 0.0, "ap50": 0.0} | known
        if self._is_validation:
            return figures | {"threshold": self._ranking.best_threshold()}
        rows = [each.voc_figures() for each in self._ranking.by_class().values()]
        return figures | {
            name: float(np.mean([x[name] for x in rows])) for name in (rows or [{}])[0]
        }
