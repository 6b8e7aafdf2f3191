"""The answers and results of a model of tags, in words."""

from typing import Any

import numpy as np

from keras_cnnfam.data.account import count_and_list
from keras_cnnfam.data.split import Example, Split
from keras_cnnfam.tasks.figures import SHARES, describe_images, percent, table_of_shares
from keras_cnnfam.tasks.multilabel.scores import least_scores
from keras_cnnfam.tasks.presenter import Labels, Row, ranked
from keras_cnnfam.tasks.scoring import Doubts, Evaluator, Figures, slips_among


class Tags(Labels):
    has_thresholds = True

    def readable(self, answers: Example, ops: Any) -> Example:
        scores, order = ranked(answers["probabilities"], ops)
        least = ops.take(least_scores(self.task.thresholds, scores.shape[1]), order)
        return {"labels": ops.take(self.names, order), "scores": scores, "tagged": scores >= least}

    def rows(self, answers: Example, top: int, threshold: float | None) -> list[Row]:
        labels, scores = answers["labels"], answers["scores"]
        is_student = getattr(self.card, "recipe", None) == "distill"
        if threshold is None and is_student and not self.task.thresholds:
            # Its teacher had no thresholds, so it answers as a classifier does.
            return super().rows({"labels": labels[:, :top], "scores": scores[:, :top]}, top, None)
        is_shown = answers["tagged"] if threshold is None else scores >= threshold
        return [
            {"labels": names[shown].tolist(), "scores": each[shown].tolist()}
            for names, each, shown in zip(labels, scores, is_shown, strict=True)
        ]

    def describe_outputs(self) -> str:
        return count_and_list(list(self.task.class_names), "tag(s)")

    def describe_details(self, figures: Figures) -> list[str]:
        if "baseline_mean_ap" not in figures:
            return []
        return [f"Giving every image the same scores gives {figures['baseline_mean_ap']:.1%}."]

    def describe_figures(self, figures: Figures) -> list[str]:
        return [
            table_of_shares(figures["labels"], "label", "images", {"ap": "AP", **SHARES}, "ap"),
            describe_images(figures),
            f"Mean AP {figures['mean_ap']:.2%}. At the model's thresholds: "
            f"precision {percent(figures['precision'])}, recall {percent(figures['recall'])}",
        ]

    def report(self, split: Split) -> Evaluator:
        from keras_cnnfam.tasks.multilabel.report import Report

        return Report(self.task.class_names, self.task.least_scores(), split)

    def doubts(self, batch: Example, results: Example) -> Doubts | None:
        gaps = np.nan_to_num(batch["target"] - results["probabilities"])
        names = self.task.class_names
        is_true, is_wrong = batch["target"] > 0.5, np.abs(gaps) > 0.5
        alike = np.where(is_true, (is_wrong & is_true).sum(0), (is_wrong & ~is_true).sum(0))
        credence = slips_among(alike - 1, np.where(is_true, is_true.sum(0), (~is_true).sum(0)))
        amounts = np.where(is_wrong, 0.5 + (np.abs(gaps) - 0.5) * credence, np.abs(gaps))

        def describe(at: int) -> tuple[str, str]:
            worst = amounts[at].argmax()
            tag = names[worst]
            return (tag, f"no {tag}") if gaps[at, worst] > 0 else (f"no {tag}", tag)

        return Doubts(amounts.max(1), describe)


PRESENTER = Tags
