"""A classifier's report: figures for each class, calibration, confusions and mistakes."""

import heapq
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_cnnfam._support.tables import write_csv
from keras_cnnfam.data.split import Example, Split
from keras_cnnfam.tasks import pictures
from keras_cnnfam.tasks.classification import two_classes
from keras_cnnfam.tasks.classification.scores import by_class, score_each
from keras_cnnfam.tasks.scoring import Figures, Means

_CONFIDENCE_BINS = 15
_MOST_IN_MATRIX = 25


class Guess(NamedTuple):
    confidence: float
    position: int
    label: int
    predicted: int


class Report(Means):
    template = "classification/report.html.jinja"
    files = ("classes.csv", "confusion.csv", "predictions.csv")

    def __init__(self, class_names: Sequence[str], split: Split) -> None:
        super().__init__(score_each)
        self._names, self._split, self._guesses = class_names, split, list[Guess]()
        self._confusion: Counter[tuple[int, int]] = Counter()  # by (label, predicted)
        self._actual: Counter[int] = Counter()
        self._chosen: Counter[int] = Counter()
        self._bins = np.zeros((_CONFIDENCE_BINS, 3))  # images, summed confidence, hits
        self._of_second: list[float] = []  # of two classes, the second's probability

    def add(self, batch: Example, results: Example) -> None:
        super().add(batch, results)
        for row, label in zip(by_class(results), batch["label"].tolist(), strict=True):
            confidence, predicted = float(row.max()), int(row.argmax())
            self._guesses.append(Guess(confidence, len(self._guesses), label, predicted))
            self._of_second.append(float(row[-1]))
            self._confusion[label, predicted] += 1
            self._actual[label] += 1
            self._chosen[predicted] += 1
            band = min(int(confidence * _CONFIDENCE_BINS), _CONFIDENCE_BINS - 1)
            self._bins[band] += 1, confidence, predicted == label

    def result(self) -> Figures:
        classes, bins = self._class_figures(), self._bins[self._bins[:, 0] > 0]
        return {
            **super().result(),
            "balanced_top1": float(np.mean([row["recall"] for row in classes if row["images"]])),
            "calibration_error": float(np.abs(bins[:, 1] - bins[:, 2]).sum() / len(self._guesses)),
            "calibration": [
                {"images": int(count), "confidence": confidence / count, "accuracy": hits / count}
                for count, confidence, hits in bins.tolist()
            ],
            "classes": classes,
            **(two_classes.score_two_classes(*pair) if (pair := self._as_two_classes()) else {}),
        }

    def worst_mistakes(self) -> list[Guess]:
        return heapq.nlargest(
            pictures.CASES_SHOWN, (x for x in self._guesses if x.label != x.predicted)
        )

    def write_details(self, folder: Path) -> dict[str, Any]:
        names, split, confusion, figures = self._names, self._split, self._confusion, self.result()
        classes, present = figures["classes"], sorted({*self._actual, *self._chosen})
        write_csv(folder / "classes.csv", classes[0], (row.values() for row in classes))
        matrix = ([names[x], *(confusion[x, y] for y in present)] for x in present)
        header = ["true \\ predicted", *(names[each] for each in present)]
        write_csv(folder / "confusion.csv", header, matrix)
        rows = (
            (split.describe(position), names[label], names[predicted], round(confidence, 6))
            for confidence, position, label, predicted in self._guesses
        )
        write_csv(folder / "predictions.csv", ("image", "label", "predicted", "confidence"), rows)

        errors = Counter(
            {x: self._actual[x] + self._chosen[x] - 2 * confusion[x, x] for x in present}
        )
        mistakes = self.worst_mistakes()
        captions = [
            (f"Predicted {names[x.predicted]}, {x.confidence:.0%}", f"Labelled {names[x.label]}")
            for x in mistakes
        ]
        return {
            "names": names,
            "mistakes": pictures.cases(split, [guess.position for guess in mistakes], captions),
            "confusion": confusion,
            "actual": self._actual,
            "most_confused": sorted(each for each, _ in errors.most_common(_MOST_IN_MATRIX)),
            "calibration_plot": _calibration_plot(figures["calibration"]),
            "roc_plot": (pair := self._as_two_classes()) and two_classes.roc_plot(*pair),
        }

    def _as_two_classes(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Return which images are of the second class, and its probability, if both occur."""
        if len(self._names) != 2 or len(+self._actual) != 2:
            return None
        return np.array([guess.label == 1 for guess in self._guesses]), np.array(self._of_second)

    def _class_figures(self) -> list[dict[str, Any]]:
        """Return a row for each class that occurs or is predicted. A share of nothing is None."""
        actual, chosen, confusion = self._actual, self._chosen, self._confusion
        return [
            {
                "class": self._names[each],
                "images": actual[each],
                "precision": confusion[each, each] / chosen[each] if chosen[each] else None,
                "recall": confusion[each, each] / actual[each] if actual[each] else None,
                "f1": 2 * confusion[each, each] / (actual[each] + chosen[each]),
            }
            for each in sorted({*actual, *chosen})
        ]


def _calibration_plot(bins: list[dict[str, Any]]) -> bytes:
    """Plot accuracy against confidence, and how the images spread over confidence, as a PNG."""
    confidence, accuracy, images = (
        [row[key] for row in bins] for key in ("confidence", "accuracy", "images")
    )
    figure = pictures.new_figure()
    reliability, spread = figure.subplots(1, 2, sharex=True)
    reliability.plot((0, 1), (0, 1), "--", color="grey", label="calibrated")
    reliability.plot(confidence, accuracy, "o-", label="measured")
    reliability.set(xlabel="confidence", ylabel="accuracy", xlim=(0, 1.04), ylim=(-0.04, 1.04))
    reliability.legend()
    spread.bar(confidence, images, width=0.03)
    spread.set(xlabel="confidence", ylabel="images")
    return pictures.as_png(figure)
