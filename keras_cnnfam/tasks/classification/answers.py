"""A classifier's answers and results, in words."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.tables import printable
from keras_cnnfam.data.split import Example, Split
from keras_cnnfam.formats.card import OperatingPoint
from keras_cnnfam.tasks.classification.operating_point import (
    DECISION,
    are_positive,
    positive_classes,
)
from keras_cnnfam.tasks.classification.scores import by_class
from keras_cnnfam.tasks.figures import SHARES, describe_images, percent, table_of_shares
from keras_cnnfam.tasks.presenter import Labels, Row, ranked
from keras_cnnfam.tasks.scoring import Doubts, Evaluator, Figures, slips_among

_FEW_CLASSES = 10  # Of so few, nearly any answer is among the best five.
_UNEVEN = 1.5  # times as many images in the commonest class as in the mean one
_WORST_NAMED = 3


class Classes(Labels):
    bytes_signature: str | None = "classify_bytes"

    def __init__(self, task: Any) -> None:
        super().__init__(task)
        self.point: OperatingPoint | None = getattr(task, "operating_point", None)
        if self.point:  # A threshold may be finer than int8's steps.
            self.float_layer = DECISION

    def aim(self, positive: Sequence[str] | None, threshold: float | None, is_mean: bool) -> None:
        names = positive_classes(positive, self.task.class_names) if positive else ()
        if is_mean:  # A member's threshold does not suit the mean of several.
            self.point = None
        if names and not (self.point and self.point.positive == names):
            self.point = OperatingPoint(names)
        if threshold is not None:
            if self.point is None:
                raise UsageError("A classifier's threshold needs its classes, as --positive A,B.")
            self.point = OperatingPoint(self.point.positive, threshold)

    def readable(self, answers: Example, ops: Any) -> Example:
        scores, decided = answers["probabilities"], {}
        if self.point:
            decided["positive"] = are_positive(scores, self.point, self.task.class_names, ops)
        if scores.shape[-1] < len(self.names):
            scores = ops.concatenate([1 - scores, scores], 1)
        scores, order = ranked(scores, ops)
        return {"labels": ops.take(self.names, order), "scores": scores, **decided}

    def rows(self, answers: Example, top: int, threshold: float | None) -> list[Row]:
        best = {name: answers[name][:, :top] for name in ("labels", "scores")}
        return super().rows(answers | best, top, threshold)

    def line(self, row: Row) -> str:
        verdicts = {True: "positive; ", False: "negative; ", None: ""}
        return verdicts[row.get("positive")] + super().line(row)

    def cells(self, row: Row) -> list[Row]:
        decided = {"positive": int(row["positive"])} if "positive" in row else {}
        return [each | decided for each in super().cells(row)]

    def describe_outputs(self) -> str:
        return f"{len(self.task.class_names)} classes"

    def describe_result(self, metrics: Figures) -> str:
        protocols = metrics.get("protocols") or {}
        others = (f", {name} {each['top1']:.2%}" for name, each in protocols.items())
        return super().describe_result(metrics) + "".join(others)

    def describe_details(self, figures: Figures) -> list[str]:
        if "baseline_top1" not in figures:
            return []
        recalls, baseline = figures["recall_by_class"], figures["baseline_top1"]
        lines = [f"Always answering the commonest class gives {baseline:.1%}."]
        if baseline * len(recalls) >= _UNEVEN or baseline - 1 / len(recalls) >= 0.1:
            lines[0] += f" The mean recall of the classes is {figures['balanced_top1']:.1%}."
        worst = [x for x in sorted(recalls, key=recalls.get)[:_WORST_NAMED] if recalls[x] < 1]
        if worst:
            each = (f"{printable(name)} {recalls[name]:.0%}" for name in worst)
            lines.append(f"Worst recall: {', '.join(each)}.")
        if self.point and "threshold" in figures:
            lines += _describe_point(self.point, figures)
        return lines

    def describe_figures(self, figures: Figures) -> list[str]:
        parts = [f"Top-1 {figures['top1']:.2%}"]
        if len(self.task.class_names) > _FEW_CLASSES:
            parts.append(f"top-5 {figures['top5']:.2%}")
        if "roc_auc" in figures:
            parts.append(f"area under ROC {figures['roc_auc']:.3f}")
        return [
            table_of_shares(figures["classes"], "class", "images", SHARES, "f1"),
            describe_images(figures),
            f"{', '.join(parts)}, calibration error {figures['calibration_error']:.2%}",
        ]

    def report(self, split: Split) -> Evaluator:
        from keras_cnnfam.tasks.classification.report import Report

        return Report(self.task.class_names, self.point, split)

    def doubts(self, batch: Example, results: Example) -> Doubts | None:
        scores, labels, names = by_class(results), batch["label"], self.task.class_names
        is_label = labels[:, None] == np.arange(scores.shape[1])
        margins, answers = np.where(is_label, 0, scores).max(1) - scores[is_label], scores.argmax(1)
        pairs = labels * len(names) + answers
        _, which, alike = np.unique(pairs, return_inverse=True, return_counts=True)
        credence = slips_among(alike[which] - 1, np.bincount(labels)[labels])
        amounts = (1 + np.where(margins > 0, margins * credence, margins)) / 2
        return Doubts(amounts, lambda at: (names[labels[at]], names[answers[at]]))


PRESENTER = Classes


def _describe_point(point: OperatingPoint, figures: Figures) -> list[str]:
    recall, precision, alarms = map(figures.get, ("recall", "precision", "false_alarm_rate"))
    sure = figures.get("recall_interval")
    span = f" (95% interval {sure['low']:.1%} to {sure['high']:.1%})" if sure else ""
    lines = [
        printable(f"Positive: {', '.join(point.positive)}, from {figures['threshold']:.3g}. ")
        + f"Recall {percent(recall)}{span}, precision {percent(precision)}, and false alarms on "
        f"{percent(alarms)} of the others."
    ]
    if point.min_precision and (precision or 0) < point.min_precision:
        lines.append(f"That misses the precision of {point.min_precision:.0%} that was asked for.")
    return lines
