"""Bilinear resizing of maps, with a gradient that every compiler has."""

from typing import Any

import keras
from keras import ops

from keras_cnnfam.layers.block import serializable


def resized(maps: Any, height: Any, width: Any, step: int = 1) -> Any:
    """Return every `step`-th pixel of the resized maps. XLA cannot train through the usual op."""

    def weights(few: Any, many: Any) -> Any:
        last, scale = (ops.cast(x, "float32") for x in (few - 1, few / many))
        places = (ops.cast(ops.arange(0, many, step), "float32") + 0.5) * scale - 0.5
        gaps = ops.clip(places, 0, last)[:, None] - ops.cast(ops.arange(few), "float32")
        return ops.cast(ops.relu(1 - ops.abs(gaps)), maps.dtype)

    _, rows, columns, channels = ops.shape(maps)
    wide = ops.matmul(weights(columns, width), maps)
    across = ops.shape(wide)[2]
    tall = ops.matmul(weights(rows, height), ops.reshape(wide, (-1, rows, across * channels)))
    return ops.reshape(tall, (-1, ops.shape(tall)[1], across, channels))


@serializable
class ResizeLike(keras.layers.Layer):
    """Gives the first of two maps the height and width of the second."""

    def call(self, maps: list[Any], training: bool | None = None) -> Any:
        if maps[0].shape[1:3] == maps[1].shape[1:3] and None not in maps[0].shape[1:3]:
            return maps[0]
        height, width = ops.shape(maps[1])[1:3]
        if training:
            return resized(maps[0], height, width)
        plain = ops.image.resize(maps[0], (height, width), data_format="channels_last")
        return ops.cast(plain, maps[0].dtype)

    def compute_output_shape(self, shapes: Any) -> Any:
        return (*shapes[1][:3], shapes[0][3])
