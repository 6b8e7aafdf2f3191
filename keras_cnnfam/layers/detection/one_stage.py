"""SSD's last layer: from each anchor's scores and offsets to detections, or to a loss."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_cnnfam.layers.block import serializable
from keras_cnnfam.layers.detection import boxes as geometry
from keras_cnnfam.layers.detection.anchors import Anchors, by_anchor
from keras_cnnfam.layers.detection.base import Detections, halves
from keras_cnnfam.layers.detection.matching import Matches, Truth, match

_POSITIVE_IOU = 0.5
_NEGATIVES_PER_POSITIVE = 3
_FOCAL_GAMMA = 2


@serializable
class AnchorDetections(Detections):
    """Takes the images, each map's class logits with background first, and each map's offsets.

    Its further settings are `anchors`, `loss` ("softmax", "sigmoid" or "focal") and `focal_alpha`.
    """

    def call(self, inputs: Sequence[Any]) -> dict[str, Any]:
        logits, offsets = self._flat(inputs)
        boxes = geometry.decode(offsets, self.anchors(inputs), geometry.CODING_FACTORS)
        scores = ops.softmax(logits) if self.settings.loss == "softmax" else ops.sigmoid(logits)
        return self.selection.apply(geometry.clip(boxes, inputs[0]), scores[..., 1:])

    def anchors(self, inputs: Sequence[Any]) -> Any:
        layout = Anchors(**self.settings.anchors)
        return ops.concatenate(layout.over(inputs[0], halves(inputs[1:])[0]))

    def loss_terms(self, inputs: Sequence[Any], truth: Truth) -> dict[str, Any]:
        """Return each image's losses, over its number of positive anchors."""
        (logits, offsets), anchors = self._flat(inputs), self.anchors(inputs)
        matches = match(anchors, truth, _POSITIVE_IOU, _POSITIVE_IOU, "best")
        wanted = geometry.encode(matches.boxes, anchors, geometry.CODING_FACTORS)
        weights = ops.cast(matches.is_positive, "float32")
        # An image without objects counts as having one, so that it still teaches background.
        positives = ops.maximum(ops.sum(weights, 1), 1.0)
        errors = self._class_errors(logits, matches)
        negatives = ops.where(matches.is_negative, errors, 0.0)
        if self.settings.loss != "focal":
            ranks = ops.cast(ops.arange(ops.shape(errors)[1]), "float32")
            is_hard = ranks < _NEGATIVES_PER_POSITIVE * positives[:, None]
            negatives = ops.where(is_hard, ops.top_k(negatives, ops.shape(errors)[1])[0], 0.0)
        # Beside the focal loss, the released settings average a box's four terms.
        distances = geometry.smooth_l1(offsets - wanted, 1.0) / (
            4 if self.settings.loss == "focal" else 1
        )
        return {
            "class": (ops.sum(errors * weights, 1) + ops.sum(negatives, 1)) / positives,
            "box": ops.sum(distances * weights, 1) / positives,
        }

    def _flat(self, inputs: Sequence[Any]) -> tuple[Any, Any]:
        widths = (len(self.class_names) + 1, 4)
        logits, offsets = (
            ops.concatenate([by_anchor(each, width) for each in maps], 1)
            for maps, width in zip(halves(inputs[1:]), widths, strict=True)
        )
        return logits, offsets

    def _class_errors(self, logits: Any, matches: Matches) -> Any:
        targets = ops.one_hot(matches.classes, logits.shape[-1], dtype="float32")
        if self.settings.loss == "softmax":
            return -ops.sum(targets * ops.log_softmax(logits), -1)
        logits, targets = logits[..., 1:], targets[..., 1:]
        wrongness = (1 - 2 * targets) * logits
        errors = ops.softplus(wrongness)
        if self.settings.loss == "focal":
            alpha = self.settings.focal_alpha
            balance = alpha * targets + (1 - alpha) * (1 - targets)
            errors *= balance * ops.power(ops.sigmoid(wrongness), _FOCAL_GAMMA)
        return ops.sum(errors, -1)
