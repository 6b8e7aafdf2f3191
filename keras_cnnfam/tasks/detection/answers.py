"""A detector's answers and results, in words and pictures."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_cnnfam.data.augmentations import Step
from keras_cnnfam.data.split import Example, Split
from keras_cnnfam.tasks.detection import tiles
from keras_cnnfam.tasks.detection.scenes import USUAL_THRESHOLD
from keras_cnnfam.tasks.figures import describe_images, percent, table_of_shares
from keras_cnnfam.tasks.presenter import MOST_PRINTED, PHOTO_SIZE, Presenter, Row
from keras_cnnfam.tasks.scoring import Evaluator, Figures

_COLUMNS = ("label", "score", "xmin", "ymin", "xmax", "ymax")
_BY_SIZE = ("small", "medium", "large")


class Boxes(Presenter):
    has_thresholds = True
    locates = resizes = True
    most_at_once: int = 4
    float_layer = "detections"
    drawn_as = "boxes"

    @property
    def threshold(self) -> float:
        return self.task.threshold or USUAL_THRESHOLD

    def in_fractions(self, answers: Example, images: Any, ops: Any) -> Example:
        return in_fractions(answers, images, ops)

    def readable(self, answers: Example, ops: Any) -> Example:
        """Return boxes in the photos' own pixels, with the classes' names and a count."""
        classes, corners = answers["classes"], ops.take(answers[PHOTO_SIZE], [1, 0, 1, 0], 1)
        return {
            "boxes": ops.multiply(answers["boxes"], corners[:, None]),
            "scores": answers["scores"],
            "classes": classes,
            "labels": ops.take(np.array(["", *self.names], object), classes + 1),
            "count": ops.sum(ops.where(classes < 0, 0, 1), 1),
        }

    def rows(self, answers: Example, top: int, threshold: float | None) -> list[Row]:
        least = self.threshold if threshold is None else threshold
        is_shown = (answers["scores"] >= least) & (answers["classes"] >= 0)
        rounded = answers | {"boxes": answers["boxes"].astype(float).round(2)}
        return [
            {key: rounded[key][at][shown].tolist() for key in ("labels", "scores", "boxes")}
            for at, shown in enumerate(is_shown)
        ]

    def look_closer(self, row: Row, sides: tuple[int, int], look: tiles.Look) -> Row:
        """Take a photo in tiles if it is much larger than those that the model learnt from."""
        card = self.card
        if card is None or not (card.photo_side and card.photo_aspect):
            return row
        zoom = math.sqrt(sides[0] * sides[1]) / card.photo_side
        if zoom < tiles.LEAST_ZOOM:
            return row
        # In tiles of the training photos' shape, framing stretches objects as it did in training.
        return tiles.look_closer(row, sides, zoom, card.photo_aspect, self.threshold, look)

    def line(self, row: Row) -> str:
        if len(row["boxes"]) > MOST_PRINTED:
            counts = Counter[str](row["labels"]).most_common()
            return ", ".join(f"{count} {label}" for label, count in counts)
        parts = [f"{label} {score:.1%} at {[*map(round, box)]}" for label, score, box in _each(row)]
        return ", ".join(parts) or "nothing found"

    def cells(self, row: Row) -> list[Row]:
        """Return a line for each box, or one of blanks for an image with none."""
        lines = [(label, round(score, 6), *box) for label, score, box in _each(row)]
        return [dict(zip(_COLUMNS, x, strict=True)) for x in lines] or [dict.fromkeys(_COLUMNS)]

    def draw(self, row: Row, photo: np.ndarray) -> Any:
        from keras_cnnfam.tasks.detection.drawing import Outline, draw
        from keras_cnnfam.tasks.drawing import colour_of

        outlines = [
            Outline(box, f"{label} {score:.0%}", colour_of(label))
            for label, score, box in _each(row)
        ]
        return draw(photo, outlines)

    def describe_outputs(self) -> str:
        count = len(self.task.class_names)
        return "1 class of object" if count == 1 else f"{count} classes of object"

    def describe_result(self, metrics: Figures) -> str:
        return f"{super().describe_result(metrics)}, AP50 {metrics['ap50']:.2%}"

    def describe_figures(self, figures: Figures) -> list[str]:
        def line(**names: str) -> str:
            return ", ".join(f"{name} {percent(figures[key])}" for key, name in names.items())

        shares = {"ap": "AP", "ap50": "AP50", "precision": "Precision", "recall": "Recall"}
        most = f"at {figures['detections_limit']}"
        at_threshold = line(precision="precision", recall="recall")
        return [
            table_of_shares(figures["classes"], "class", "objects", shares, "ap"),
            line(ap="AP", ap50="AP50", ap75="AP75", **{f"ap_{x}": x for x in _BY_SIZE}),
            line(ar1="AR at 1", ar10="at 10", ar100=most, **{f"ar_{x}": x for x in _BY_SIZE}),
            line(voc_ap="VOC AP", voc07_ap="by 2007's rule"),
            "Localisation error: "
            + line(localisation_error_top1="top-1", localisation_error_top5="top-5"),
            f"At the threshold {figures['threshold']:.2f}: {at_threshold}. "
            f"The best here would be {figures['suggested_threshold']:.2f}.",
            describe_images(figures).removesuffix(", 1-crop"),
        ]

    def report(self, split: Split) -> Evaluator:
        from keras_cnnfam.tasks.detection.report import Report

        return Report(self.task.class_names, split, self.task.threshold)

    def draw_examples(self, split: Split, steps: Sequence[Step]) -> bytes:
        from keras_cnnfam.tasks.detection.drawing import sheet_of_examples
        from keras_cnnfam.tasks.pictures import first_examples

        images, targets = first_examples(split, steps, self.task.recipe.seed)
        return sheet_of_examples({"image": images, **targets}, self.task.class_names)

    def served(self) -> Any:
        from keras_cnnfam.tasks.detection.served import ServedDetector

        return ServedDetector(self.task)


PRESENTER = Boxes


def in_fractions(answers: Example, images: Any, ops: Any) -> Example:
    height, width = ops.shape(images)[1:3]
    corner = ops.stack([width, height, width, height])
    return dict(answers) | {"boxes": ops.divide(answers["boxes"], corner)}


def _each(row: Row) -> list[tuple[str, float, list[float]]]:
    return list(zip(row["labels"], row["scores"], row["boxes"], strict=True))
