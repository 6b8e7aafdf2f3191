"""Box geometry, and the offsets from an anchor that a detector predicts."""

import math
from typing import Any

from keras import ops

# What offsets of the centre and of the size are multiplied by. Proposals use no factors.
CODING_FACTORS, NO_FACTORS = (10.0, 5.0), (1.0, 1.0)
_LARGEST_LOG_RATIO = math.log(1000 / 16)  # or `exp` could overflow
_TINY = 1e-9


def areas(boxes: Any) -> Any:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersections(rows: Any, columns: Any) -> Any:
    """Return the area that each pair shares: (..., N, M) from (..., N, 4) and (..., M, 4)."""

    def along(axis: int) -> Any:
        start = ops.maximum(rows[..., :, None, axis], columns[..., None, :, axis])
        end = ops.minimum(rows[..., :, None, axis + 2], columns[..., None, :, axis + 2])
        return ops.maximum(end - start, 0.0)

    return along(0) * along(1)


def iou(rows: Any, columns: Any) -> Any:
    """Return each pair's intersection over its union."""
    shared = intersections(rows, columns)
    union = areas(rows)[..., :, None] + areas(columns)[..., None, :] - shared
    return shared / ops.maximum(union, _TINY)


def generalized_iou(boxes: Any, others: Any) -> Any:
    """Return the IoU of boxes with their partners, less the empty share of the box around both."""

    def area_between(starts: Any, ends: Any) -> Any:
        sides = ops.maximum(ends - starts, 0.0)
        return sides[..., 0] * sides[..., 1]

    lower, upper = ops.minimum(boxes, others), ops.maximum(boxes, others)
    shared = area_between(upper[..., :2], lower[..., 2:])
    around = ops.maximum(area_between(lower[..., :2], upper[..., 2:]), _TINY)
    union = ops.maximum(areas(boxes) + areas(others) - shared, _TINY)
    return shared / union - (around - union) / around


def encode(boxes: Any, anchors: Any, factors: tuple[float, float]) -> Any:
    """Return each box's centre offset over its anchor's size, then the log of their size ratio."""
    (centres, sizes), (origins, units) = _centres_and_sizes(boxes), _centres_and_sizes(anchors)
    units = ops.maximum(units, _TINY)
    shifts, ratios = (centres - origins) / units, ops.maximum(sizes, _TINY) / units
    return ops.concatenate([factors[0] * shifts, factors[1] * ops.log(ratios)], -1)


def decode(offsets: Any, anchors: Any, factors: tuple[float, float]) -> Any:
    """Undo `encode`."""
    origins, units = _centres_and_sizes(anchors)
    centres = origins + offsets[..., :2] / factors[0] * units
    halves = ops.exp(ops.minimum(offsets[..., 2:] / factors[1], _LARGEST_LOG_RATIO)) * units / 2
    return ops.concatenate([centres - halves, centres + halves], -1)


def far_corner(images: Any) -> Any:
    """Return width, height, width, height of a batch of images."""
    height, width = ops.shape(images)[1:3]
    return ops.cast(ops.stack([width, height, width, height]), "float32")


def clip(boxes: Any, images: Any) -> Any:
    return ops.minimum(ops.maximum(boxes, 0.0), far_corner(images))


def shorter_sides(boxes: Any) -> Any:
    return ops.minimum(boxes[..., 2] - boxes[..., 0], boxes[..., 3] - boxes[..., 1])


def smooth_l1(differences: Any, knee: float) -> Any:
    """Return a loss that is quadratic below `knee` and linear above, summed over a box's terms."""
    sizes = ops.abs(differences)
    return ops.sum(ops.where(sizes < knee, ops.square(sizes) / (2 * knee), sizes - knee / 2), -1)


def _centres_and_sizes(boxes: Any) -> tuple[Any, Any]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]
