"""Anchors: the boxes, laid over each feature map, that a detector adjusts into its answers."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from keras import ops

Shape = tuple[float, float]  # width and height, in pixels


def shapes_of(sizes: Iterable[float], ratios: Iterable[float]) -> list[Shape]:
    """Return each size at each ratio of width to height, with the area kept."""
    listed = list(sizes)
    return [(size * math.sqrt(r), size / math.sqrt(r)) for r in ratios for size in listed]


@dataclass(frozen=True)
class Anchors:
    """Where a detector's anchors lie.

    Attributes:
        shapes: For each feature map, the anchors of one cell.
        strides: For each map, the pixels between cells. By default its cells share the image.
        padded_to: The image is padded to a multiple of this. Anchors are then centred on their
            cells' corners, a whole number of pixels apart, as in torchvision's pyramids.
    """

    shapes: Sequence[Sequence[Shape]]
    strides: Sequence[float] | None = None
    padded_to: int | None = None

    def over(self, images: Any, maps: Sequence[Any]) -> list[Any]:
        """Return each map's anchors as (rows x columns x shapes, 4)."""
        sides, anchors = ops.shape(images)[1:3], []
        for level, (shapes, features) in enumerate(zip(self.shapes, maps, strict=True)):
            cells = ops.shape(features)[1:3]
            ys, xs = (self._centres(level, *pair) for pair in zip(sides, cells, strict=True))
            halves = np.asarray(shapes, np.float32) / 2
            across, down = np.tile(np.eye(2, dtype=np.float32), 2)
            centres = ys[:, None, None, None] * down + xs[None, :, None, None] * across
            anchors.append(ops.reshape(centres + np.concatenate([-halves, halves], 1), (-1, 4)))
        return anchors

    def _centres(self, level: int, side: Any, cells: Any) -> Any:
        steps = ops.cast(ops.arange(cells), "float32")
        if self.padded_to:
            return steps * ops.cast((side + -side % self.padded_to) // cells, "float32")
        if self.strides:
            return (steps + 0.5) * self.strides[level]
        return (steps + 0.5) * ops.cast(side, "float32") / ops.cast(cells, "float32")


def by_anchor(predictions: Any, width: int) -> Any:
    """Return a map of predictions as (images, anchors, width), in the order of `Anchors.over`."""
    images, rows, columns, channels = ops.shape(predictions)
    return ops.reshape(predictions, (images, rows * columns * (channels // width), width))
