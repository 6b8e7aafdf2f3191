"""Squeeze-and-excitation (Hu et al. 2018)."""

from collections.abc import Sequence
from typing import Any

from keras import KerasTensor, initializers, layers

from keras_cnnfam._support.errors import require_int
from keras_cnnfam.layers.block import Block, serializable
from keras_cnnfam.layers.parts import Parts, chain


@serializable
class SqueezeExcite(Block):
    """SENet's gate: it scales each channel by a factor computed from all channels' averages.

    Args:
        reduction: The hidden layer has `channels // reduction` units, and at least one.
        **kwargs: `activation`, which is a Keras name, a function or a layer; and those of any
            layer.

    Example:
        maps = keras.Input((8, 8, 16))
        outputs = cf.layers.SqueezeExcite(reduction=4)(maps)
    """

    def __init__(self, reduction: int = 16, **kwargs: Any) -> None:
        require_int("reduction", reduction)
        super().__init__(**kwargs)
        self.reduction = reduction

    def _create(self, parts: Parts, channels: int) -> None:
        self.steps = excitation_layers(parts, "", channels, self.reduction)

    def _wire(self, x: KerasTensor) -> KerasTensor:
        return excite(self.steps, x)


def excitation_layers(
    parts: Parts, prefix: str, channels: int, reduction: int
) -> list[layers.Layer]:
    def dense(name: str, units: int, activation: str | None) -> layers.Layer:
        he = initializers.VarianceScaling(2.0, "fan_in", "untruncated_normal")
        return parts.dense(prefix + name, units, activation=activation, kernel_initializer=he)

    is_relu = parts.activation == "relu"  # which is part of the layer before it
    return [
        parts.spatial(layers.GlobalAveragePooling2D, f"{prefix}pool", keepdims=True),
        dense("reduce", max(1, channels // reduction), "relu" if is_relu else None),
        *([] if is_relu else [parts.act(f"{prefix}reduce")]),
        dense("expand", channels, "sigmoid"),
        parts.make(layers.Multiply, f"{prefix}multiply"),
    ]


def excite(steps: Sequence[layers.Layer], x: KerasTensor) -> KerasTensor:
    *gate, multiply = steps
    return multiply([x, chain(gate, x)])
