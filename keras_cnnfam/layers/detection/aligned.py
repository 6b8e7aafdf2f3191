"""An anchor-free detector's last layer, with task-aligned matching (Feng et al. 2021)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from keras_cnnfam.layers.block import serializable
from keras_cnnfam.layers.detection import boxes as geometry
from keras_cnnfam.layers.detection.anchors import by_anchor
from keras_cnnfam.layers.detection.base import Detections, halves
from keras_cnnfam.layers.detection.matching import Truth, rows_of

_POINTS_AN_OBJECT = 10
_LEAST_QUALITY = 0.2  # so that a point learns from its object before its box is any good
_FIRST_REACH = 1.5  # strides from a point to each side of its box, before any training
_LARGEST_LOG_REACH = math.log(100)
_BOX_WEIGHT = 2.0
_USUAL_COUNT = 16  # of objects in an image, where the loss is their mean


@serializable
class PointDetections(Detections):
    """Takes the images, each map's class logits, and each map's logs of four distances.

    Every cell's centre is a point, which gives a box by its distances to the four sides.
    """

    def call(self, inputs: Sequence[Any]) -> dict[str, Any]:
        logits, boxes = self._predictions(inputs)
        return self.selection.apply(geometry.clip(boxes, inputs[0]), ops.sigmoid(logits))

    def loss_terms(self, inputs: Sequence[Any], truth: Truth) -> dict[str, Any]:
        """Return each image's losses. A point learns to score how good its box is."""
        logits, boxes = self._predictions(inputs)
        points, strides = _points(inputs)
        is_inside = _are_inside(points, truth.boxes, least_side=float(strides.min()))
        chosen, quality = _assign(
            ops.stop_gradient(ops.sigmoid(logits)), ops.stop_gradient(boxes), is_inside, truth
        )
        wanted = ops.one_hot(rows_of(truth.labels, chosen), logits.shape[-1], dtype="float32")
        errors = ops.sum(_quality_focal_loss(logits, wanted * quality[..., None]), -1)
        if truth.is_crowd is not None:
            is_in_a_crowd = ops.any(is_inside & truth.is_crowd[..., None], 1)
            errors = ops.where(is_in_a_crowd & (quality == 0), 0.0, errors)
        misses = 1 - geometry.generalized_iou(boxes, rows_of(truth.boxes, chosen))

        # By the root of the count, so that neither crowded nor sparse images have all the say.
        objects = ops.sum(ops.cast(truth.is_target, "float32"), 1)
        scale = ops.rsqrt(_USUAL_COUNT * (1 + objects)) / 2
        return {
            "class": scale * ops.sum(errors, 1),
            "box": scale * _BOX_WEIGHT * ops.sum(misses * quality, 1),
        }

    def _predictions(self, inputs: Sequence[Any]) -> tuple[Any, Any]:
        """Return every point's logits and its box."""
        scoring, placing = halves(inputs[1:])
        logits = ops.concatenate([by_anchor(x, len(self.class_names)) for x in scoring], 1)
        logs = ops.concatenate([by_anchor(x, 4) for x in placing], 1)
        points, strides = _points(inputs)
        outwards = np.array([-1, -1, 1, 1], np.float32) * _FIRST_REACH * strides[:, None]
        reaches = ops.exp(ops.minimum(logs, _LARGEST_LOG_REACH)) * outwards
        return logits, reaches + np.tile(points, 2)


def _points(inputs: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return the x and y of every cell's centre, and its map's stride."""
    (height, width), points, strides = inputs[0].shape[1:3], [], []
    for each in halves(inputs[1:])[0]:
        rows, columns = each.shape[1:3]
        xs, ys = np.meshgrid(np.arange(columns) + 0.5, np.arange(rows) + 0.5)
        points.append(np.column_stack([xs.ravel() * width / columns, ys.ravel() * height / rows]))
        strides.append(np.full(rows * columns, max(width / columns, height / rows)))
    return np.concatenate(points, dtype=np.float32), np.concatenate(strides, dtype=np.float32)


def _are_inside(points: np.ndarray, boxes: Any, least_side: float) -> Any:
    """Return images x objects x points. A tiny box counts as large enough to hold a point."""
    centres = (boxes[..., :2] + boxes[..., 2:]) / 2
    reaches = ops.maximum(boxes[..., 2:] - boxes[..., :2], least_side) / 2
    across, down = (
        ops.abs(centres[..., axis, None] - points[:, axis]) <= reaches[..., axis, None]
        for axis in (0, 1)
    )
    return across & down


def _assign(scores: Any, boxes: Any, is_inside: Any, truth: Truth) -> tuple[Any, Any]:
    """Return each point's object, and the score that it should give: 0 for background.

    Each object takes the points inside it that already score and place it best. A point that
    several take goes to the one that its box overlaps most.
    """
    overlaps = geometry.iou(truth.boxes, boxes)
    own_scores = rows_of(ops.transpose(scores, (0, 2, 1)), ops.maximum(truth.labels, 0))
    is_open = is_inside & truth.is_target[..., None]
    merits = ops.where(is_open, own_scores * ops.square(overlaps), -1.0)
    least = ops.top_k(merits, min(_POINTS_AN_OBJECT, merits.shape[-1]))[0][..., -1:]
    claims = ops.where(is_open & (merits >= least), overlaps, -1.0)
    strongest = ops.max(claims, 1)
    quality = ops.where(strongest < 0, 0.0, _LEAST_QUALITY + (1 - _LEAST_QUALITY) * strongest)
    return ops.cast(ops.argmax(claims, 1), "int32"), quality


def _quality_focal_loss(logits: Any, targets: Any) -> Any:
    """Return the cross-entropy, times the square of the score's error (Li et al. 2020)."""
    return (ops.softplus(logits) - targets * logits) * ops.square(ops.sigmoid(logits) - targets)
