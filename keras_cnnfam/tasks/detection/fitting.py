"""Fitting a detector's image size and anchors to the data's boxes, and checking their reach."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import keras
import numpy as np

from keras_cnnfam.data.account import count_and_list
from keras_cnnfam.data.box_split import CLASS, CROWD
from keras_cnnfam.formats.card import View
from keras_cnnfam.graph.wiring import replay
from keras_cnnfam.layers.detection.detector import stages_of
from keras_cnnfam.tasks.detection.scenes import overlaps

_BOXES_TRIED = 600
_LEAST_SIDE, _MOST_SIDE, _WIDEST = 288, 640, 3.0  # a side here is the root of the area
_REACHED_IOU, _REACHED_SHARE = 0.5, 0.5


@dataclass(frozen=True)
class Objects:
    """The objects of a split. Boxes are fractions, and `sizes` has each one's photo's sides."""

    boxes: np.ndarray
    labels: np.ndarray
    sizes: np.ndarray
    most_in_an_image: int

    @classmethod
    def of(cls, listed: Sequence[tuple[np.ndarray, np.ndarray]]) -> Self:
        """Gather the objects of a `Summary`."""
        each = [(size, rows[rows[:, CROWD] == 0]) for size, rows in listed]
        rows = np.concatenate([rows for _, rows in each])
        sizes = np.concatenate([np.tile(size, (len(rows), 1)) for size, rows in each])
        return cls(rows[:, :CLASS], rows[:, CLASS].astype(int), sizes, max(len(x) for _, x in each))

    def image_sides(self, small_object: int, longer: int | None = None) -> tuple[int, int]:
        """Return a height and width of the photos' usual shape, at which small objects show.

        The smallest twentieth of them then reach `small_object` pixels, if the photos allow it.
        """
        heights, widths = self.sizes.T
        stretch = math.sqrt(np.clip(np.median(widths / heights), 1 / _WIDEST, _WIDEST))
        side = small_object / np.percentile(self._extents(1, 1)[0], 5)
        side = np.clip(min(side, np.median(np.sqrt(heights * widths))), _LEAST_SIDE, _MOST_SIDE)
        side, unit = (longer / max(stretch, 1 / stretch), 1) if longer else (side, 32)
        return unit * round(side / stretch / unit), unit * round(side * stretch / unit)

    def small_size(self, sides: tuple[int, int]) -> float:
        """Return the pixels that a tenth of the objects fall below, in an input of these sides."""
        return float(np.percentile(self._extents(*sides)[0], 10))

    def anchor_sizes(
        self, sides: tuple[int, int], count: int, usual: Sequence[float]
    ) -> list[float]:
        """Spread sizes over the `usual` range, which is widened to hold the data's."""
        low, high = np.percentile(self._extents(*sides)[0], (3, 97))
        ends = max(8, min(low, usual[0])), max(high, usual[1])
        return np.geomspace(*ends, count).round(1).tolist()

    def anchor_ratios(self, sides: tuple[int, int]) -> list[float]:
        """Return the usual shape, with a wider and a taller one that are clearly different."""
        tall, usual, wide = np.percentile(self._extents(*sides)[1], (10, 50, 90))
        return np.round([max(wide, 1.6 * usual), usual, min(tall, usual / 1.6)], 3).tolist()

    def _extents(self, height: float, width: float) -> tuple[np.ndarray, np.ndarray]:
        """Return each box's size, and its width over its height."""
        widths, heights = ((self.boxes[:, 2:] - self.boxes[:, :2]) * (width, height)).T
        return np.sqrt(widths * heights), widths / heights


def warn_of_unreached(
    model: keras.Model, view: View, objects: Objects, names: Sequence[str]
) -> None:
    """Warn of classes whose boxes no anchor comes near, and of more objects than are kept."""
    stages = stages_of(model)
    if stages is None or not len(objects.boxes):
        return
    kept = stages.last.selection.max_detections
    if objects.most_in_an_image > kept:
        warnings.warn(
            f"An image has {objects.most_in_an_image} objects, and the model gives at most {kept}. "
            "Raise model_args.max_detections.",
            stacklevel=2,
        )
    if stages.anchored is None:
        return
    rows = np.random.default_rng(0).permutation(len(objects.boxes))[:_BOXES_TRIED]
    sides = np.array([view.size, view.width or view.size])
    if view.longest:
        sides = (np.median(objects.sizes / objects.sizes.min(1)[:, None], 0) * view.size).astype(
            int
        )
    anchors, labels = _anchors(stages, *sides.tolist()), objects.labels[rows]

    def is_reached(box: np.ndarray) -> bool:
        shared, own, others = overlaps(box[None] * np.tile(sides[::-1], 2), anchors)
        return bool((shared / (own + others - shared)).max() >= _REACHED_IOU)

    reached = np.array(list(map(is_reached, objects.boxes[rows])))
    shares = {names[label]: reached[labels == label].mean() for label in np.unique(labels)}
    poor = [f"{name} ({share:.0%})" for name, share in shares.items() if share < _REACHED_SHARE]
    if poor:
        warnings.warn(
            f"The anchors come near few of the boxes in {count_and_list(poor, 'class(es)')}. Use "
            "larger images, a detector with a pyramid, or other model_args.anchor_sizes.",
            stacklevel=2,
        )


def _anchors(stages: Any, height: int, width: int) -> np.ndarray:
    outputs = replay(stages.network, [(height, width, stages.network.input_shape[-1])]).outputs
    blanks = [keras.ops.zeros((1, *x.shape[1:])) for x in outputs[: len(stages.anchored.input)]]
    return keras.ops.convert_to_numpy(stages.anchored.anchors(blanks))
