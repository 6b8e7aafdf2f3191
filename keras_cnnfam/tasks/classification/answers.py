"""A classifier's answers and results, in words."""

import numpy as np

from keras_cnnfam.data.split import Example, Split
from keras_cnnfam.tasks.classification.scores import by_class
from keras_cnnfam.tasks.figures import SHARES, describe_images, table_of_shares
from keras_cnnfam.tasks.presenter import Labels, Row
from keras_cnnfam.tasks.scoring import Doubts, Evaluator, Figures


class Classes(Labels):
    bytes_signature: str | None = "classify_bytes"

    def readable(self, answers: Example) -> Example:
        import tensorflow as tf

        scores = answers["probabilities"]
        if scores.shape[-1] < len(self.task.class_names):
            scores = tf.concat([1 - scores, scores], axis=1)
        scores, order = tf.math.top_k(scores, scores.shape[-1])
        return {"labels": tf.gather(tf.constant(self.task.class_names), order), "scores": scores}

    def rows(self, answers: Example, top: int, threshold: float | None) -> list[Row]:
        return super().rows({name: each[:, :top] for name, each in answers.items()}, top, threshold)

    def describe_outputs(self) -> str:
        return f"{len(self.task.class_names)} classes"

    def describe_result(self, metrics: Figures) -> str:
        protocols = metrics.get("protocols") or {}
        others = (f", {name} {each['top1']:.2%}" for name, each in protocols.items())
        return super().describe_result(metrics) + "".join(others)

    def describe_figures(self, figures: Figures) -> list[str]:
        area = figures.get("roc_auc")
        second = f"top-5 {figures['top5']:.2%}" if area is None else f"area under ROC {area:.3f}"
        return [
            table_of_shares(figures["classes"], "class", "images", SHARES, "f1"),
            describe_images(figures),
            f"Top-1 {figures['top1']:.2%}, {second}, "
            f"calibration error {figures['calibration_error']:.2%}",
        ]

    def report(self, split: Split) -> Evaluator:
        from keras_cnnfam.tasks.classification.report import Report

        return Report(self.task.class_names, split)

    def doubts(self, batch: Example, results: Example) -> Doubts | None:
        scores, labels, names = by_class(results), batch["label"], self.task.class_names
        is_label = labels[:, None] == np.arange(scores.shape[1])
        margins = np.where(is_label, 0, scores).max(1) - scores[is_label]
        return Doubts((1 + margins) / 2, lambda at: (names[labels[at]], names[scores[at].argmax()]))
