"""A classifier's report: figures for each class, calibration, confusions and mistakes."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_cnnfam._support.tables import write_csv
from keras_cnnfam.data.split import Example, Split
from keras_cnnfam.formats.card import OperatingPoint
from keras_cnnfam.tasks import pictures
from keras_cnnfam.tasks.classification import two_classes
from keras_cnnfam.tasks.classification.scores import ClassScores, by_class
from keras_cnnfam.tasks.scoring import Figures

_CONFIDENCE_BINS = 15
_MOST_IN_MATRIX = 25


class Guess(NamedTuple):
    confidence: float
    position: int
    label: int
    predicted: int


class Report(ClassScores):
    template = "classification/report.html.jinja"
    files = ("classes.csv", "confusion.csv", "predictions.csv")

    def __init__(self, names: Sequence[str], point: OperatingPoint | None, split: Split) -> None:
        super().__init__(names, point, split)
        self._guesses: list[Guess] = []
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
        two = self._as_two_classes()
        return {
            **super().result(),
            "calibration_error": float(np.abs(bins[:, 1] - bins[:, 2]).sum() / len(self._guesses)),
            "calibration": [
                {"images": int(count), "confidence": confidence / count, "accuracy": hits / count}
                for count, confidence, hits in bins.tolist()
            ],
            "classes": classes,
            **(two_classes.score_two_classes(two) if two else {}),
        }

    def worst_mistakes(self) -> list[Guess]:
        wrong = sorted((x for x in self._guesses if x.label != x.predicted), reverse=True)
        shown = pictures.to_show(self._split.kin(), [guess.position for guess in wrong])
        return [self._guesses[at] for at in shown]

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
        mistakes, two = self.worst_mistakes(), self._as_two_classes()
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
            "roc_plot": two and two_classes.roc_plot(two, figures),
        }

    def _as_two_classes(self) -> two_classes.TwoClasses | None:
        """Return the positive images against the rest, if there are such classes and both occur."""
        if self._point:
            positive, scores = self._point.positive, np.concatenate(self._rows)[:, -1]
        elif len(self._names) == 2:
            label = two_classes.likely_positive(self._names, [self._actual[0], self._actual[1]])
            second = np.array(self._of_second)
            positive, scores = (self._names[label],), second if label else 1 - second
        else:
            return None
        is_positive = np.isin(self._names, positive)[[guess.label for guess in self._guesses]]
        has_both = is_positive.any() and not is_positive.all()
        return two_classes.TwoClasses(positive, is_positive, scores) if has_both else None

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
