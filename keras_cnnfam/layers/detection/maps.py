"""Layers that prepare a detector's feature maps."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_cnnfam.layers.block import serializable
from keras_cnnfam.layers.detection.base import BoxLayer


@serializable
class PadToMultiple(BoxLayer):
    """Pads images at the bottom and right with the colour `fill`, to a `multiple` of pixels."""

    def call(self, images: Any) -> Any:
        fill = np.float32(self.settings.fill)
        extra = [(0, -side % self.settings.multiple) for side in ops.shape(images)[1:3]]
        return ops.pad(images - fill, [(0, 0), *extra, (0, 0)]) + fill

    def compute_output_shape(self, shape: Any) -> Any:
        sides = (side and side + -side % self.settings.multiple for side in shape[1:3])
        return (shape[0], *sides, shape[3])


@serializable
class ScaledL2Normalization(BoxLayer):
    """Gives each pixel's channels unit length, then a learnt scale that begins at `start`."""

    def build(self, shape: Any) -> None:
        start = keras.initializers.Constant(self.settings.start)
        self.gamma = self.add_weight(shape=shape[-1:], initializer=start, name="gamma")

    def call(self, features: Any) -> Any:
        squares = ops.sum(ops.square(features), -1, keepdims=True)
        return features * ops.rsqrt(ops.maximum(squares, 1e-24)) * self.gamma

    def compute_output_shape(self, shape: Any) -> Any:
        return shape


@serializable
class EnlargeAndAdd(keras.layers.Layer):
    """Adds a coarse map to a fine one, by repeating its nearest pixels."""

    def call(self, maps: list[Any]) -> Any:
        fine, coarse = maps
        # By two gathers, since XLA has no gradient for a nearest-neighbour resize.
        for axis in (1, 2):
            few, many = ops.shape(coarse)[axis], ops.shape(fine)[axis]
            nearest = (2 * ops.arange(many, dtype="int32") + 1) * few // (2 * many)
            coarse = ops.take(coarse, nearest, axis=axis)
        return fine + coarse

    def compute_output_shape(self, shapes: Any) -> Any:
        return shapes[0]
