"""Intersection over union, counted over all the labelled pixels of a set."""

from collections.abc import Sequence

import numpy as np

from keras_cnnfam.data.split import Example
from keras_cnnfam.formats.legend import VOID
from keras_cnnfam.tasks.intervals import bootstrap_interval
from keras_cnnfam.tasks.scoring import Evaluator, Figures


class PixelScores(Evaluator):
    """Results have each image's "mask" and "loss", or "probabilities" of the true mask's size."""

    def __init__(self, names: Sequence[str], groups: np.ndarray) -> None:
        self._names, self._groups = names, groups
        self._confusion = np.zeros((len(names), len(names)), np.int64)  # true by predicted
        self._overlaps: list[np.ndarray] = []  # each image's intersections and unions
        self._losses: list[float] = []

    def add(self, batch: Example, results: Example) -> None:
        count = len(self._names)
        masks = results["mask"] if "mask" in results else results["probabilities"].argmax(-1)
        self._losses += list(results.get("loss", ()))
        for truth, found in zip(batch["mask"], masks, strict=True):
            pairs = np.bincount(
                (truth.astype(np.int32) * count + found).ravel(), None, (VOID + 1) * count
            )
            confusion = pairs.reshape(-1, count)[:count]
            hits = confusion.diagonal()
            self._confusion += confusion
            self._overlaps.append(np.stack([hits, confusion.sum(0) + confusion.sum(1) - hits]))

    def result(self) -> Figures:
        overlaps, true = np.array(self._overlaps), self._confusion.sum(1)
        (hits, unions), pixels = overlaps.sum(0), max(1, true.sum())
        figures = {
            "loss": float(np.mean(self._losses or [0])),
            "mean_iou": mean_iou(overlaps),
            "iou_by_class": {
                x: hits[at] / unions[at] for at, x in enumerate(self._names) if unions[at]
            },
            "pixel_accuracy": hits.sum() / pixels,
            "baseline_mean_iou": true.max() / pixels / max(1, np.count_nonzero(true)),
        }
        interval = bootstrap_interval(lambda rows: mean_iou(overlaps[rows]), self._groups)
        return figures | ({"interval": interval} if interval else {})


def mean_iou(overlaps: np.ndarray) -> float:
    """Return the mean over the classes that some of these images have, or are said to."""
    hits, unions = overlaps.sum(0)
    return float(np.mean(hits[unions > 0] / unions[unions > 0])) if unions.any() else 0.0
