"""Figures gathered one image at a time, in memory that does not grow with the images."""

import heapq
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_cnnfam.tasks.classification.scores import SCORE_NAMES, score_each

_CONFIDENCE_BINS = 15
_MISTAKES_KEPT = 24


class Guess(NamedTuple):
    confidence: float
    position: int
    label: int
    predicted: int


class Tally:
    def __init__(self, class_names: Sequence[str]) -> None:
        self.class_names = class_names
        self.confusion: Counter[tuple[int, int]] = Counter()  # by (label, predicted)
        self._images, self._scores = 0, np.zeros(len(SCORE_NAMES))
        self._bins = np.zeros((_CONFIDENCE_BINS, 3))  # images, summed confidence, hits
        self._mistakes: list[Guess] = []

    def add(self, probabilities: np.ndarray, label: int) -> Guess:
        predicted = int(probabilities.argmax())
        guess = Guess(float(probabilities[predicted]), self._images, label, predicted)
        self._images += 1
        self._scores += score_each(probabilities[None], np.array([label]))[0]
        self.confusion[label, predicted] += 1
        band = min(int(guess.confidence * _CONFIDENCE_BINS), _CONFIDENCE_BINS - 1)
        self._bins[band] += 1, guess.confidence, predicted == label
        if predicted != label:
            keep = heapq.heappush if len(self._mistakes) < _MISTAKES_KEPT else heapq.heappushpop
            keep(self._mistakes, guess)
        return guess

    def worst_mistakes(self) -> list[Guess]:
        return sorted(self._mistakes, reverse=True)

    def figures(self) -> dict[str, Any]:
        classes = self._class_figures()
        bins = self._bins[self._bins[:, 0] > 0]
        return {
            "images": self._images,
            **dict(zip(SCORE_NAMES, (self._scores / self._images).tolist(), strict=True)),
            "balanced_top1": float(np.mean([row["recall"] for row in classes if row["images"]])),
            "calibration_error": float(np.abs(bins[:, 1] - bins[:, 2]).sum() / self._images),
            "calibration": [
                {"images": int(count), "confidence": confidence / count, "accuracy": hits / count}
                for count, confidence, hits in bins.tolist()
            ],
            "classes": classes,
        }

    def _class_figures(self) -> list[dict[str, Any]]:
        """For each class that occurs or is predicted. A share of no images is None."""
        actual: Counter[int] = Counter()
        chosen: Counter[int] = Counter()
        for (label, predicted), count in self.confusion.items():
            actual[label] += count
            chosen[predicted] += count
        return [
            {
                "class": self.class_names[each],
                "images": actual[each],
                "precision": self.confusion[each, each] / chosen[each] if chosen[each] else None,
                "recall": self.confusion[each, each] / actual[each] if actual[each] else None,
                "f1": 2 * self.confusion[each, each] / (actual[each] + chosen[each]),
            }
            for each in sorted({*actual, *chosen})
        ]
