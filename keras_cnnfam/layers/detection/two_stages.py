"""Faster R-CNN's layers: proposing regions, pooling their features, and reading the answers."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_cnnfam.layers.block import serializable
from keras_cnnfam.layers.detection import boxes as geometry
from keras_cnnfam.layers.detection import pooling
from keras_cnnfam.layers.detection.anchors import Anchors, by_anchor
from keras_cnnfam.layers.detection.base import BoxLayer, Detections, halves
from keras_cnnfam.layers.detection.matching import Matches, Truth, match, rows_of, sample
from keras_cnnfam.layers.detection.suppression import at_most, each_image, suppress

_PROPOSAL_IOU, _PROPOSAL_KNEE = 0.7, 1 / 9
_ANCHOR_IOUS, _ANCHORS_SAMPLED = (0.3, 0.7), 256
_REGION_IOU, _POSITIVE_REGIONS = 0.5, 0.25
_LEAST_DETECTION = 1e-2
_NEVER = -1e30
_PARTS = 4


@serializable
class Proposals(BoxLayer):
    """From the images, each map's objectness logits and each map's offsets, to likely regions.

    A blank has no area. The settings are `anchors`, `least_side`, `ignores_border`, and the counts
    `in_training` and `in_testing`: of each map before suppression, and of all after it.
    """

    def call(self, inputs: Sequence[Any]) -> Any:
        return self.propose(inputs, *self.settings.in_testing)

    def compute_output_spec(self, inputs: Sequence[Any]) -> keras.KerasTensor:
        return keras.KerasTensor((inputs[0].shape[0], self.settings.in_testing[1], 4))

    def anchors(self, inputs: Sequence[Any]) -> Any:
        return ops.concatenate([anchors for anchors, _, _ in self._levels(inputs)])

    def propose(self, inputs: Sequence[Any], before: int, after: int) -> Any:
        found = []
        for level, (anchors, logits, offsets) in enumerate(self._levels(inputs)):
            scores, rows = ops.top_k(logits, at_most(before, logits, 1))
            chosen = rows_of(offsets, rows), ops.take(anchors, rows, axis=0)
            boxes = geometry.clip(geometry.decode(*chosen, geometry.NO_FACTORS), inputs[0])
            is_large = geometry.shorter_sides(boxes) >= self.settings.least_side
            found.append((boxes, ops.where(is_large, scores, _NEVER), ops.zeros_like(rows) + level))

        def best(boxes: Any, scores: Any, levels: Any) -> tuple[Any]:
            kept, is_real = suppress(boxes, scores, levels, _PROPOSAL_IOU, _NEVER, after)
            return (ops.where(is_real[:, None], ops.take(boxes, kept, axis=0), 0.0),)

        columns = (ops.stop_gradient(ops.concatenate(x, 1)) for x in zip(*found, strict=True))
        return ops.stop_gradient(each_image(best, *columns)[0])

    def loss_terms(self, inputs: Sequence[Any], truth: Truth) -> dict[str, Any]:
        anchors, logits, offsets = zip(*self._levels(inputs), strict=True)
        anchors, logits = ops.concatenate(anchors), ops.concatenate(logits, 1)
        if self.settings.ignores_border:
            is_inside = ops.all(anchors == geometry.clip(anchors, inputs[0]), -1)
            anchors = ops.where(is_inside[:, None], anchors, 0.0)
        matches = _without_blanks(match(anchors, truth, *_ANCHOR_IOUS, "ties"), anchors)
        rows, matches = sample(matches, _ANCHORS_SAMPLED, 0.5, _noise(logits, truth, 0))
        wanted = geometry.encode(matches.boxes, ops.take(anchors, rows, 0), geometry.NO_FACTORS)
        misses = rows_of(ops.concatenate(offsets, 1), rows) - wanted
        errors = ops.softplus(ops.where(matches.is_positive, -1.0, 1.0) * rows_of(logits, rows))
        means = _sample_means(matches, errors, geometry.smooth_l1(misses, _PROPOSAL_KNEE))
        return dict(zip(("objectness", "proposal"), means, strict=True))

    def _levels(self, inputs: Sequence[Any]) -> list[tuple[Any, Any, Any]]:
        (logits, offsets), levels = halves(inputs[1:]), []
        anchors = Anchors(**self.settings.anchors).over(inputs[0], logits)
        for each, scores, shifts in zip(anchors, logits, offsets, strict=True):
            scores = by_anchor(scores, 4 * scores.shape[-1] // shifts.shape[-1])
            # A softmax over two is the sigmoid of their difference.
            scores = scores[..., 1] - scores[..., 0] if scores.shape[-1] == 2 else scores[..., 0]
            levels.append((each, scores, by_anchor(shifts, 4)))
        return levels


@serializable
class RegionPooling(BoxLayer):
    """From the images, their regions and the feature maps, to a batch of all regions' features.

    The settings are `method` ("align", "max" or "crop"), `size` and the maps' `strides`.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.supports_jit = False

    def call(self, inputs: Sequence[Any]) -> Any:
        # The sparse product has one thread, so parts of the batch run side by side.
        parts = math.gcd(inputs[0].shape[0] or 1, _PARTS)
        split = (ops.split(each, parts) for each in inputs)
        return ops.concatenate([self._pool(*part) for part in zip(*split, strict=True)])

    def _pool(self, images: Any, regions: Any, *maps: Any) -> Any:
        settings = self.settings
        if settings.method == "align":
            return pooling.align(maps, settings.strides, regions, settings.size)
        if settings.method == "max":
            return pooling.max_pool(maps[0], settings.strides[0], regions, settings.size)
        return pooling.crop(maps[0], regions / geometry.far_corner(images), settings.size)

    def compute_output_spec(self, inputs: Sequence[Any]) -> keras.KerasTensor:
        return keras.KerasTensor((None, *[self.settings.size] * 2, inputs[-1].shape[-1]))


@serializable
class RegionDetections(Detections):
    """Takes the images, their regions, and each region's class logits and offsets for each class.

    Background comes first in both. Its further settings are `regions_sampled`, and the box loss's
    `knee` and `box_weight`.
    """

    def call(self, inputs: Sequence[Any]) -> dict[str, Any]:
        return self.selection.apply(*self.candidates(inputs))

    def candidates(self, inputs: Sequence[Any]) -> tuple[Any, Any]:
        """Return each region's box and score for each class."""
        images, regions = inputs[:2]
        logits, offsets = self._by_image(regions, *inputs[2:])
        boxes = geometry.decode(offsets[:, :, 1:], regions[:, :, None], geometry.CODING_FACTORS)
        boxes = geometry.clip(boxes, images)
        is_large = geometry.shorter_sides(boxes) >= _LEAST_DETECTION
        return boxes, ops.where(is_large, ops.softmax(logits)[..., 1:], -1.0)

    def draw_regions(self, proposals: Any, truth: Truth) -> tuple[Any, Matches]:
        """Return the regions to learn from, out of the proposals and the true boxes."""
        own = ops.where(truth.is_target[..., None], truth.boxes, 0.0)
        regions = ops.concatenate([proposals, own], 1)
        matches = _without_blanks(match(regions, truth, _REGION_IOU, _REGION_IOU), regions)
        noise = _noise(regions[..., 0], truth, 1)
        rows, matches = sample(matches, self.settings.regions_sampled, _POSITIVE_REGIONS, noise)
        return rows_of(regions, rows), matches

    def loss_terms(self, regions: Any, matches: Matches, *answers: Any) -> dict[str, Any]:
        logits, offsets = self._by_image(regions, *answers)
        targets = ops.one_hot(matches.classes, logits.shape[-1], dtype="float32")
        wanted = geometry.encode(matches.boxes, regions, geometry.CODING_FACTORS)
        misses = ops.sum(offsets * targets[..., None], 2) - wanted
        distances = self.settings.box_weight * geometry.smooth_l1(misses, self.settings.knee)
        means = _sample_means(matches, -ops.sum(targets * ops.log_softmax(logits), -1), distances)
        return dict(zip(("class", "box"), means, strict=True))

    def _by_image(self, regions: Any, logits: Any, offsets: Any) -> tuple[Any, Any]:
        shape = (-1, ops.shape(regions)[1], len(self.class_names) + 1)
        return ops.reshape(logits, shape), ops.reshape(offsets, (*shape, 4))


def _without_blanks(matches: Matches, candidates: Any) -> Matches:
    return matches._replace(is_negative=matches.is_negative & (geometry.areas(candidates) > 0))


def _sample_means(matches: Matches, errors: Any, distances: Any) -> tuple[Any, Any]:
    """Return each image's mean class loss and mean box loss.

    Both are over the size of the sample, though only positives have a box to learn.
    """
    is_drawn = matches.is_positive | matches.is_negative
    count = ops.maximum(ops.sum(ops.cast(is_drawn, "float32"), 1), 1.0)
    return (
        ops.sum(ops.where(is_drawn, errors, 0.0), 1) / count,
        ops.sum(ops.where(matches.is_positive, distances, 0.0), 1) / count,
    )


def _noise(like: Any, truth: Truth, stream: int) -> Any:
    """Draw noise from each image's own seed, if it has one, so that devices change nothing."""
    import tensorflow as tf

    if truth.seeds is None:
        return tf.random.uniform(tf.shape(like))
    shape = tf.shape(like)[1:]
    noise = tf.map_fn(
        lambda seed: tf.random.stateless_uniform(shape, tf.random.fold_in(seed, stream)),
        truth.seeds,
        fn_output_signature=tf.float32,
    )
    return tf.ensure_shape(noise, like.shape)
