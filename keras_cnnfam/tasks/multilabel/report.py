"""The report of a model of tags: a row and a curve for each tag, and the worst images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_cnnfam._support.tables import write_csv
from keras_cnnfam.data.split import Example, Split
from keras_cnnfam.tasks import pictures
from keras_cnnfam.tasks.multilabel.scores import (
    average_precision,
    best_thresholds,
    known,
    score_tags,
    shares,
)
from keras_cnnfam.tasks.scoring import Collected, Figures, joined_targets, thresholds_apart

_CURVES_SHOWN = 10


class Report(Collected):
    template = "multilabel/report.html.jinja"
    files = ("labels.csv", "predictions.csv")

    def __init__(self, tags: Sequence[str], thresholds: np.ndarray, split: Split) -> None:
        super().__init__("probabilities", score_tags)
        self._tags, self._thresholds, self._split = np.array(tags, object), thresholds, split
        self._batches: list[Example] = []

    def add(self, batch: Example, results: Example) -> None:
        super().add(batch, results)
        self._batches.append(joined_targets([batch]))

    def result(self) -> Figures:
        (is_true, is_given, scores), truth = self._answers(), self.arrays()[0]
        rows = [
            {
                "label": tag,
                "images": int(is_true[:, at].sum()),
                "ap": average_precision(scores[:, at], truth[:, at]),
                "threshold": round(float(self._thresholds[at]), 6),
                **shares(is_true[:, at], is_given[:, at]),
            }
            for at, tag in enumerate(self._tags)
        ]
        exact = float((is_true == is_given).all(1).mean())
        return super().result() | shares(is_true, is_given) | {"exact_match": exact, "labels": rows}

    def write_details(self, folder: Path) -> dict[str, Any]:
        (is_true, is_given, scores), rows = self._answers(), self.result()["labels"]
        write_csv(folder / "labels.csv", rows[0], (row.values() for row in rows))

        def listed(is_in: np.ndarray) -> str:
            return "; ".join(self._tags[is_in])

        answers = (
            (self._split.describe(at), listed(is_true[at]), listed(is_given[at]), *each.tolist())
            for at, each in enumerate(scores.astype(float).round(6))
        )
        write_csv(folder / "predictions.csv", ("image", "tags", "predicted", *self._tags), answers)
        errors = ((is_true != is_given) * (1e-6 + np.abs(is_true - scores))).sum(1)
        wrong = [at for at in np.argsort(-errors).tolist() if errors[at]]
        worst = pictures.to_show(self._split.kin(), wrong)
        kinds = {"Wrongly gave": is_given & ~is_true, "Missed": is_true & ~is_given}
        kinds["Found"] = is_true & is_given
        captions = [
            [f"{k} {listed(x[at])}" for k, x in kinds.items() if x[at].any()] for at in worst
        ]
        cases = pictures.cases(self._split, worst, captions)
        return {"worst": cases, "precision_plot": self._plot(is_true, scores)}

    def _answers(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return which tags are true, which are given where the truth is known, and the scores."""
        truth, scores = self.arrays()

        def choose(chosen: np.ndarray) -> list[float]:
            return best_thresholds(scores[chosen], truth[chosen])

        thresholds = thresholds_apart(joined_targets(self._batches), choose, self._thresholds)
        return truth > 0.5, (scores >= thresholds) & ~np.isnan(truth), scores

    def _plot(self, is_true: np.ndarray, scores: np.ndarray) -> bytes:
        axes, counts = (figure := pictures.new_figure(4.2)).subplots(), is_true.sum(0)
        for at in np.argsort(-counts, kind="stable")[
            : min(_CURVES_SHOWN, np.count_nonzero(counts))
        ]:
            own_scores, own_truth = known(scores[:, at], self.arrays()[0][:, at])
            hits = np.cumsum(own_truth[np.argsort(-own_scores)])
            precision = hits / np.arange(1, len(hits) + 1)
            recall = np.append(0, hits / counts[at])
            axes.step(recall, np.append(precision[0], precision), label=f" {self._tags[at]}")
        axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.04))
        for text in figure.legend(loc="outside right upper").get_texts() if counts.any() else ():
            text.set_parse_math(False)
        return pictures.as_png(figure)
