"""Non-maximum suppression: of several boxes on one object, keep the best."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
from keras import ops

from keras_cnnfam.layers.detection import boxes as geometry


def suppress(
    boxes: Any, scores: Any, groups: Any, most_iou: float, floor: float, count: int
) -> tuple[Any, Any]:
    """Return the positions of one image's `count` best boxes, and which of those are real.

    A box is dropped if it has no area, if its score is not above `floor`, or if it overlaps a
    better one of its group by more than `most_iou`. Coordinates must not be negative.
    """
    apart = boxes + ops.cast(groups, "float32")[:, None] * (ops.max(boxes) + 1)
    # A box past the border has been clipped to nothing. LiteRT would keep it again and again.
    has_area = ops.min(apart[:, 2:] - apart[:, :2], axis=1) > 0
    scores = ops.where(has_area, scores, floor - 1)
    if keras.config.backend() == "tensorflow":
        import tensorflow as tf

        # The one form that XLA, LiteRT's built-in ops and ONNX all take.
        kept, found = tf.raw_ops.NonMaxSuppressionV4(
            boxes=apart,
            scores=scores,
            max_output_size=count,
            iou_threshold=most_iou,
            score_threshold=floor,
            pad_to_max_output_size=True,
        )
        return kept, ops.arange(count) < found

    def keep_best(left: Any, _: Any) -> tuple[Any, Any]:
        best = ops.argmax(left)
        overlaps = geometry.iou(apart[best][None], apart)[0]
        is_done = (overlaps > most_iou) | (ops.arange(len(left)) == best)
        return ops.where(is_done, float("-inf"), left), (best, left[best] > floor)

    return ops.scan(keep_best, scores, None, count)[1]


@dataclass(frozen=True)
class Selection:
    """How scored boxes become detections. `candidates` of each class enter the suppression."""

    score_floor: float
    nms_iou: float
    max_detections: int
    candidates: int

    def apply(self, boxes: Any, scores: Any) -> dict[str, Any]:
        """Return "boxes", "scores" and "classes", best first, and padded with the class -1.

        `scores` is (images, N, classes). `boxes` is (images, N, 4), or has a box for each class.
        """
        return dict(
            zip(("boxes", "scores", "classes"), each_image(self._one, boxes, scores), strict=True)
        )

    def _one(self, boxes: Any, scores: Any) -> tuple[Any, ...]:
        classes = scores.shape[1]
        scores, rows = ops.top_k(ops.transpose(scores), at_most(self.candidates, scores))
        labels = ops.zeros_like(rows) + ops.arange(classes)[:, None]
        rows = rows * classes + labels if len(boxes.shape) == 3 else rows
        rows, scores, labels = (ops.reshape(each, (-1,)) for each in (rows, scores, labels))
        boxes = ops.take(ops.reshape(boxes, (-1, 4)), rows, axis=0)
        limits = (self.nms_iou, self.score_floor, self.max_detections)
        kept, is_real = suppress(boxes, scores, labels, *limits)
        boxes, scores, labels = (ops.take(each, kept, axis=0) for each in (boxes, scores, labels))
        weights = ops.cast(is_real, "float32")
        return boxes * weights[:, None], scores * weights, ops.where(is_real, labels, -1)


def at_most(limit: int, rows: Any, axis: int = 0) -> Any:
    """Return `limit`, or the length of an axis if that is less."""
    length = ops.shape(rows)[axis]
    return min(limit, length) if isinstance(length, int) else ops.minimum(limit, length)


def each_image(function: Callable[..., tuple[Any, ...]], *batches: Any) -> tuple[Any, ...]:
    """Return `function` of each image's part of the batches, stacked."""
    if batches[0].shape[0] == 1:  # with no loop, which exports are better without
        return tuple(each[None] for each in function(*(batch[0] for batch in batches)))
    if keras.config.backend() != "tensorflow":
        return ops.map(lambda parts: function(*parts), batches)
    import tensorflow as tf

    specs = [tf.TensorSpec(batch.shape[1:], batch.dtype) for batch in batches]
    traced = tf.function(function, autograph=False).get_concrete_function(*specs)
    return tf.map_fn(
        lambda parts: traced(*parts), batches, fn_output_signature=traced.output_dtypes
    )
