"""The report on masks: IoU by class, the confusion of pixels, and the worst photos."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from keras_cnnfam._support.tables import write_csv
from keras_cnnfam.data.passes import images_at
from keras_cnnfam.data.split import Example
from keras_cnnfam.tasks import pictures
from keras_cnnfam.tasks.drawing import as_jpeg, as_picture, as_png, in_a_grid, shrunk, size_within
from keras_cnnfam.tasks.scoring import Figures
from keras_cnnfam.tasks.segmentation.drawing import overlay, with_key
from keras_cnnfam.tasks.segmentation.scores import PixelScores, mean_iou

_SIDE, _MOST_SHOWN, _MOST_IN_MATRIX = 330, 12, 25


class Report(PixelScores):
    template = "segmentation/report.html.jinja"
    files = ("classes.csv", "confusion.csv", "predictions.csv")

    def __init__(self, names: Sequence[str], split: Any) -> None:
        super().__init__(names, split.kin())
        self._split, self._small_masks = split, list[bytes]()

    def add(self, batch: Example, results: Example) -> None:
        super().add(batch, results)
        for mask in map(Image.fromarray, results["mask"]):
            self._small_masks.append(as_png(shrunk(mask, _SIDE, Image.Resampling.NEAREST)))

    def result(self) -> Figures:
        figures, hits = super().result(), self._confusion.diagonal().tolist()
        true, said = self._confusion.sum(1).tolist(), self._confusion.sum(0).tolist()
        classes = [
            {
                "class": name,
                "pixels": true[at],
                "iou": figures["iou_by_class"].get(name),
                "precision": hits[at] / said[at] if said[at] else None,
                "recall": hits[at] / true[at] if true[at] else None,
            }
            for at, name in enumerate(self._names)
        ]
        return figures | {"classes": classes}

    def write_details(self, folder: Path) -> dict[str, Any]:
        names, split, classes = self._names, self._split, self.result()["classes"]
        write_csv(folder / "classes.csv", classes[0], (row.values() for row in classes))
        matrix = ([name, *row] for name, row in zip(names, self._confusion.tolist(), strict=True))
        write_csv(folder / "confusion.csv", ["true \\ predicted", *names], matrix)
        ious = [mean_iou(each[None]) if each.any() else None for each in self._overlaps]
        rows = ((split.describe(at), iou) for at, iou in enumerate(ious))
        write_csv(folder / "predictions.csv", ("image", "mean_iou"), rows)

        ranked = sorted((iou, at) for at, iou in enumerate(ious) if iou is not None)
        worst = pictures.to_show(self._groups, [at for _, at in ranked])[:_MOST_SHOWN]
        photos = images_at(split.for_resizing_to(_SIDE), worst)
        errors = self._confusion.sum(0) + self._confusion.sum(1) - 2 * self._confusion.diagonal()
        return {
            "worst": [
                pictures.Case(
                    Path(split.describe(at)),
                    self._draw(at, photos[at]),
                    [f"Mean IoU {ious[at]:.1%}"],
                )
                for at in worst
            ],
            "names": names,
            "shares": (self._confusion / np.maximum(self._confusion.sum(1), 1)[:, None]).tolist(),
            "most_confused": sorted(np.argsort(-errors)[:_MOST_IN_MATRIX].tolist()),
        }

    def _draw(self, position: int, pixels: np.ndarray) -> bytes:
        photo = as_picture(pixels)
        photo = photo.resize(size_within(photo, _SIDE))
        masks = (
            self._split.mask_at(position),
            np.asarray(Image.open(io.BytesIO(self._small_masks[position]))),
        )
        row = in_a_grid([photo, *(overlay(np.asarray(photo), x, self._names) for x in masks)], 3)
        return as_jpeg(
            with_key(row, np.flatnonzero(self._overlaps[position][1]).tolist(), self._names)
        )
