"""Which anchors or regions learn which true box, and which of them count in the loss."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import keras
from keras import ops

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.layers.detection import boxes as geometry
from keras_cnnfam.layers.detection.suppression import at_most

_MOSTLY = 0.5


@dataclass(frozen=True)
class Truth:
    """A batch's true boxes, padded to one count. `seeds` makes an image's draws repeatable."""

    boxes: Any
    labels: Any
    is_target: Any
    is_crowd: Any = None
    seeds: Any = None

    @classmethod
    def of(cls, targets: Any, classes: int) -> Self:
        """Read "boxes" and "labels". A box of no area, or with the label -1, is padding."""
        if not isinstance(targets, Mapping) or {"boxes", "labels"} - targets.keys():
            raise UsageError(
                "A detector's targets are a dict of 'boxes', as xmin, ymin, xmax, ymax in pixels, "
                "and 'labels', from 0. Pad both with -1."
            )
        boxes, labels = (_dense(targets[name]) for name in ("boxes", "labels"))
        # One more blank, for a batch that has no box at all.
        boxes = ops.pad(ops.cast(boxes, "float32"), ((0, 0), (0, 1), (0, 0)))
        labels = _below(ops.pad(ops.cast(labels, "int32"), ((0, 0), (0, 1))), classes)
        is_real = (labels >= 0) & (geometry.shorter_sides(boxes) > 0)
        boxes = ops.where(is_real[..., None], boxes, 0.0)
        if "crowd" not in targets:
            return cls(boxes, labels, is_real, None, targets.get("seed"))
        is_crowd = ops.pad(ops.cast(_dense(targets["crowd"]), "int32"), ((0, 0), (0, 1))) > 0
        return cls(boxes, labels, is_real & ~is_crowd, is_real & is_crowd, targets.get("seed"))


class Matches(NamedTuple):
    """For each candidate: its true box and that box's class from 1, or 0 for background."""

    boxes: Any
    classes: Any
    is_positive: Any
    is_negative: Any


def match(
    candidates: Any,
    truth: Truth,
    negative_below: float,
    positive_from: float,
    rescue: Literal["none", "best", "ties"] = "none",
) -> Matches:
    """Give each candidate the true box that it overlaps most.

    `rescue` also makes positives of each true box's best candidate, or of all that tie for best. A
    candidate that lies mostly in a crowd is never a negative.
    """
    overlaps = ops.where(truth.is_target[..., None], geometry.iou(truth.boxes, candidates), -1.0)
    chosen, largest = ops.argmax(overlaps, 1), ops.max(overlaps, 1)
    is_positive, highest = largest >= positive_from, ops.max(overlaps, 2, keepdims=True)
    if rescue == "ties":
        is_positive |= ops.any((overlaps == highest) & (highest > 0), 1)
    elif rescue == "best":
        count, width = ops.shape(overlaps)[1:]
        is_best = (ops.argmax(overlaps, 2)[..., None] == ops.arange(width)) & (highest > 0)
        claimant = ops.max(ops.where(is_best, ops.arange(count)[:, None], -1), 1)
        chosen, is_positive = (
            ops.where(claimant < 0, chosen, claimant),
            is_positive | (claimant >= 0),
        )
    is_negative = (largest < negative_below) & ~is_positive
    if truth.is_crowd is not None:
        crowds = ops.where(truth.is_crowd[..., None], truth.boxes, 0.0)
        covered = ops.max(geometry.intersections(crowds, candidates), 1)
        is_negative &= covered <= _MOSTLY * geometry.areas(candidates)
    classes = ops.where(is_positive, rows_of(truth.labels, chosen) + 1, 0)
    return Matches(rows_of(truth.boxes, chosen), classes, is_positive, is_negative)


def sample(matches: Matches, count: int, positive_share: float, noise: Any) -> tuple[Any, Matches]:
    """Draw `count` candidates an image, and return their positions and matches.

    At most a share of them are positives. `noise` is uniform in 0..1, for each candidate.
    """
    most, count = (at_most(n, noise, 1) for n in (max(1, int(count * positive_share)), count))
    least_noise = ops.top_k(ops.where(matches.is_positive, noise, -1.0), most)[0][:, -1:]
    is_drawn = matches.is_positive & (noise >= least_noise)
    priority = ops.where(is_drawn, 2.0, ops.where(matches.is_negative, noise, -1.0))
    priority, positions = ops.top_k(priority, count)
    boxes, classes = rows_of(matches.boxes, positions), rows_of(matches.classes, positions)
    return positions, Matches(boxes, classes, priority > 1, (priority >= 0) & (priority <= 1))


def rows_of(values: Any, positions: Any) -> Any:
    """Return `values[image, positions[image]]` for each image."""
    images, count = ops.shape(values)[:2]
    flat = ops.reshape(values, (-1, *values.shape[2:]))
    return ops.take(flat, ops.arange(images)[:, None] * count + positions, axis=0)


def _dense(values: Any) -> Any:
    return values.to_tensor(-1) if hasattr(values, "to_tensor") else values


def _below(labels: Any, classes: int) -> Any:
    if keras.config.backend() != "tensorflow":
        return labels
    import tensorflow as tf

    message = f"Labels run from 0 to {classes - 1}, and background has none."
    with tf.control_dependencies([tf.debugging.assert_less(labels, classes, message)]):
        return tf.identity(labels)
