"""A detector's answers and results, in words and pictures."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_cnnfam.data.augmentations import Step, make_ops
from keras_cnnfam.data.split import Example, Split
from keras_cnnfam.formats.card import Card
from keras_cnnfam.tasks.detection import tiles
from keras_cnnfam.tasks.figures import describe_images, percent, table_of_shares
from keras_cnnfam.tasks.presenter import MOST_PRINTED, PHOTO_SIZE, Presenter, Row
from keras_cnnfam.tasks.scoring import Evaluator, Figures

_EXAMPLES_DRAWN = 9
_COLUMNS = ("label", "score", "xmin", "ymin", "xmax", "ymax")
_BY_SIZE = ("small", "medium", "large")


class Boxes(Presenter):
    has_thresholds = True
    locates = True
    most_at_once: int = 4
    float_layer = "detections"

    def in_fractions(self, answers: Example, images: Any) -> Example:
        from keras_cnnfam.tasks.detection.protocols import in_fractions

        return in_fractions(answers, images)

    def rows(self, answers: Example, top: int, threshold: float | None) -> list[Row]:
        least, rows = self.task.threshold if threshold is None else threshold, []
        for at, (height, width) in enumerate(answers[PHOTO_SIZE].tolist()):
            boxes, scores, classes = (answers[key][at] for key in ("boxes", "scores", "classes"))
            is_shown = (scores >= least) & (classes >= 0)
            boxes = np.round(boxes[is_shown] * np.array([width, height, width, height], float), 2)
            labels = [self.task.class_names[each] for each in classes[is_shown]]
            scores = scores[is_shown].tolist()
            rows.append({"labels": labels, "scores": scores, "boxes": boxes.tolist()})
        return rows

    def look_closer(self, row: Row, sides: tuple[int, int], look: tiles.Look) -> Row:
        """Take a photo in tiles if it is much larger than those that the model learnt from."""
        card = Card.of(self.task.model)
        if card is None or not card.photo_side:
            return row
        zoom = math.sqrt(sides[0] * sides[1]) / card.photo_side
        if zoom < tiles.LEAST_ZOOM:
            return row
        aspect = (card.view.width or card.view.size) / card.view.size
        return tiles.look_closer(row, sides, zoom, aspect, self.task.threshold, look)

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
        from keras_cnnfam.tasks.detection.drawing import Outline, colour_of, draw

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
        from keras_cnnfam.data import ops as image_ops
        from keras_cnnfam.data.label_batches import training_batches
        from keras_cnnfam.tasks.detection.drawing import sheet_of_examples

        count, made = min(_EXAMPLES_DRAWN, len(split)), make_ops(steps, image_ops)
        batches = training_batches(split, made, count, seed=self.task.recipe.seed, epoch=0)
        images, targets = next(batches.as_numpy_iterator())
        return sheet_of_examples({"image": images, **targets}, self.task.class_names)

    def served(self) -> Any:
        from keras_cnnfam.tasks.detection.served import ServedDetector

        return ServedDetector(self.task)


def _each(row: Row) -> list[tuple[str, float, list[float]]]:
    return list(zip(row["labels"], row["scores"], row["boxes"], strict=True))
