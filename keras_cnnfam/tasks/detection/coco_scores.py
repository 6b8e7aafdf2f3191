"""COCO's average precision and recall, by pycocotools."""

import contextlib
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from keras_cnnfam.tasks.detection.scenes import Scene

USUAL_LIMIT = 100  # detections of a class in an image

_BANDS = ("small", "medium", "large")
_AT_75 = 5


class CocoScores:
    """A difficult object, like a crowd, counts neither way. A figure without objects is None."""

    def __init__(self, scenes: Sequence[Scene], classes: int, by_size: bool = True) -> None:
        # An image with more objects than COCO's limit would cap the recall.
        counts = (np.bincount(scene.counted_labels, minlength=1).max() for scene in scenes)
        self.limit = int(max(USUAL_LIMIT, *counts))
        truth, found = list[Any](), list[Any]()
        for image, scene in enumerate(scenes):
            areas = np.where(scene.is_difficult, -1, scene.areas)  # which is in no band of sizes
            truth += _entries(image, scene.truth, scene.labels, area=areas, iscrowd=scene.is_crowd)
            areas = (scene.boxes[:, 2:] - scene.boxes[:, :2]).prod(1)
            found += _entries(image, scene.boxes, scene.classes, area=areas, score=scene.scores)
        with contextlib.redirect_stdout(io.StringIO()):
            sets = (_as_set(each, len(scenes), classes) for each in (truth, found))
            scorer = COCOeval(*sets, "bbox")
            scorer.params.maxDets = [1, 10, self.limit]
            scorer.params.areaRng = scorer.params.areaRng[: None if by_size else 1]
            scorer.evaluate()
            scorer.accumulate()
        # By overlap, (recall,) class, band of sizes and limit.
        self._precision, self._recall = scorer.eval["precision"][..., -1], scorer.eval["recall"]

    def summary(self) -> dict[str, float | None]:
        precision, recall = self._precision, self._recall
        bands = list(enumerate(_BANDS[: recall.shape[2] - 1], 1))
        return {
            **self.of_class(slice(None)),
            "ap75": _mean(precision[_AT_75, ..., 0]),
            **{f"ap_{name}": _mean(precision[..., band]) for band, name in bands},
            **{f"ar{n}": _mean(recall[..., 0, at]) for at, n in enumerate((1, 10, USUAL_LIMIT))},
            **{f"ar_{name}": _mean(recall[..., band, -1]) for band, name in bands},
        }

    def of_class(self, label: int | slice) -> dict[str, float | None]:
        precision = self._precision[:, :, label, 0]
        return {"ap": _mean(precision), "ap50": _mean(precision[0])}

    def curve(self, label: int) -> np.ndarray:
        """Return the precision at an overlap of 0.5, for 101 recalls from 0 to 1."""
        return self._precision[0, :, label, 0]


def as_corner_and_size(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], 1)


def _entries(image: int, boxes: np.ndarray, labels: np.ndarray, **more: np.ndarray) -> list[Any]:
    columns = {"bbox": as_corner_and_size(boxes), "category_id": labels, **more}
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True), image_id=image) for row in rows]


def _as_set(entries: list[Any], images: int, classes: int) -> COCO:
    made = COCO()
    made.dataset = {
        "images": [{"id": number} for number in range(images)],
        "categories": [{"id": number} for number in range(classes)],
        # From 1, since it would score the id 0 as missed.
        "annotations": [each | {"id": number} for number, each in enumerate(entries, 1)],
    }
    made.createIndex()
    return made


def _mean(values: np.ndarray) -> float | None:
    return float(values[values >= 0].mean()) if (values >= 0).any() else None
