"""Masks and their scores, in words and pictures."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from keras_cnnfam.data.augmentations import Step
from keras_cnnfam.data.split import Example, Split
from keras_cnnfam.formats.legend import Legend
from keras_cnnfam.tasks.drawing import as_jpeg, in_a_grid
from keras_cnnfam.tasks.figures import describe_images, percent, table_of_shares
from keras_cnnfam.tasks.presenter import MOST_PRINTED, Presenter, Row
from keras_cnnfam.tasks.scoring import Evaluator, Figures
from keras_cnnfam.tasks.segmentation import drawing, tiles


class Masks(Presenter):
    locates = True
    most_at_once: int = 4
    drawn_as = picture_name = "mask"

    @cached_property
    def legend(self) -> Legend:
        return getattr(self.card, "legend", None) or Legend.counting(len(self.names))

    @property
    def tile(self) -> tiles.Sides:
        card = self.card
        return (
            tiles.tile_of(card.view, card.photo_side) if card and card.photo_side else tiles.WHOLE
        )

    def rows(self, answers: Example, top: int, threshold: float | None) -> list[Row]:
        return [{"probabilities": each} for each in answers["probabilities"]]

    def look_closer(
        self, row: Row, sides: tuple[int, int], look: Callable[[np.ndarray], list[Row]]
    ) -> Row:
        def probabilities(windows: np.ndarray) -> list[np.ndarray]:
            is_whole = windows.tolist() == [[0, 0, sides[1], sides[0]]]
            return [each["probabilities"] for each in ([row] if is_whole else look(windows))]

        labels = tiles.stitched(sides, self.tile, probabilities)
        areas = np.bincount(labels.ravel()) / labels.size
        shown = np.argsort(-areas, kind="stable")[: np.count_nonzero(areas)]
        found = {"labels": self.names[shown].tolist(), "areas": areas[shown].tolist()}
        return found | {"mask": self.legend.pixels()[labels]}

    def line(self, row: Row) -> str:
        pairs = zip(row["labels"], row["areas"], strict=True)
        return ", ".join(f"{name} {area:.{1 if area >= 0.01 else 3}%}" for name, area in pairs)

    def cells(self, row: Row) -> list[Row]:
        areas = dict(zip(row["labels"], row["areas"], strict=True))
        return [{f"area_{name}": round(areas.get(name, 0.0), 8) for name in self.names}]

    def draw(self, row: Row, photo: np.ndarray) -> Any:
        names, mask = self.task.class_names, np.atleast_3d(row["mask"])
        shown, labels = sorted(map(names.index, row["labels"])), np.zeros(mask.shape[:2], np.uint8)
        for label in shown:
            labels[(mask == self.legend.pixels()[label]).all(-1)] = label
        return drawing.with_key(drawing.overlay(photo, labels, names), shown, names)

    def picture(self, row: Row) -> Any:
        return self.legend.picture(row["mask"])

    def describe_outputs(self) -> str:
        tiled = ", in tiles of {}x{}".format(*self.tile) if self.card.photo_side else ""
        return f"{len(self.names)} classes of pixel{tiled}"

    def describe_details(self, figures: Figures) -> list[str]:
        ious = sorted(figures["iou_by_class"].items(), key=lambda pair: pair[1])
        worst = ", ".join(f"{name} {percent(iou)}" for name, iou in ious[:MOST_PRINTED])
        return [
            f"{'Worst IoU' if len(ious) > MOST_PRINTED else 'IoU'}: {worst}.",
            f"Always answering the commonest class gives {percent(figures['baseline_mean_iou'])}.",
        ]

    def describe_figures(self, figures: Figures) -> list[str]:
        shares = {"iou": "IoU", "precision": "Precision", "recall": "Recall"}
        return [
            table_of_shares(figures["classes"], "class", "pixels", shares, "iou"),
            f"Mean IoU {figures['mean_iou']:.2%}, pixel accuracy {figures['pixel_accuracy']:.2%}",
            describe_images(figures).removesuffix(", 1-crop"),
        ]

    def report(self, split: Split) -> Evaluator:
        from keras_cnnfam.tasks.segmentation.report import Report

        return Report(self.task.class_names, split)

    def draw_examples(self, split: Split, steps: Sequence[Step]) -> bytes:
        from keras_cnnfam.tasks.pictures import first_examples

        names = self.task.class_names
        images, masks = first_examples(split, steps, self.task.recipe.seed)
        sheet = in_a_grid([drawing.overlay(*x, names) for x in zip(images, masks, strict=True)], 3)
        return as_jpeg(drawing.with_key(sheet, range(len(names)), names))

    def served(self) -> Any:
        from keras_cnnfam.tasks.segmentation.served import ServedMasks

        return ServedMasks(self.task)


PRESENTER = Masks
