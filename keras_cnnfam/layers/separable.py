"""MobileNet's depthwise separable convolution (Howard et al. 2017)."""

from typing import Any

from keras import KerasTensor, layers

from keras_cnnfam._support.errors import require_choice, require_int
from keras_cnnfam.layers.block import Block, serializable
from keras_cnnfam.layers.parts import (
    SLIM_BN_EPSILON,
    SLIM_BN_MOMENTUM,
    Parts,
    chain,
    slim_truncated_normal,
)

RELU_CEILINGS = {"relu6": 6.0, "relu": None}
PADDINGS = ("same", "symmetric", "keras")
_STRIDED_BORDERS = {"symmetric": 1, "keras": ((0, 1), (0, 1))}


@serializable
class SeparableBlock(Block):
    """A 3x3 depthwise and a 1x1 convolution, each with BN and an activation.

    Args:
        filters: Output channels.
        strides: Stride of the depthwise convolution.
        padding: TensorFlow's "same"; "symmetric", one pixel on every side, as in PyTorch; or
            "keras", which pads a stride at the bottom right alone, at odd sizes too.
        depth_multiplier: Depthwise filters per input channel.
        activation: "relu6" (the released code) or "relu" (the paper).
        bn_momentum: Momentum of the moving statistics. The default needs some 15,000 steps to
            forget their starting values; use 0.9 for shorter runs.
        bn_epsilon: Added to the variance.
    """

    def __init__(
        self,
        filters: int,
        strides: int = 1,
        *,
        padding: str = "same",
        depth_multiplier: int = 1,
        activation: str = "relu6",
        bn_momentum: float = SLIM_BN_MOMENTUM,
        bn_epsilon: float = SLIM_BN_EPSILON,
        **kwargs: Any,
    ) -> None:
        require_int("filters", filters)
        require_int("strides", strides)
        require_int("depth_multiplier", depth_multiplier)
        require_choice("activation", activation, RELU_CEILINGS)
        require_choice("padding", padding, PADDINGS)
        settings = {
            "filters": filters,
            "strides": strides,
            "padding": padding,
            "depth_multiplier": depth_multiplier,
            "activation": activation,
            "bn_momentum": bn_momentum,
            "bn_epsilon": bn_epsilon,
        }
        super().__init__(settings, **kwargs)
        self._use_batch_norm(bn_momentum, bn_epsilon)
        self._parts.initializer = slim_truncated_normal
        self.filters, self.strides, self.padding = filters, strides, padding
        self.depth_multiplier, self.activation = depth_multiplier, activation

    def _create(self, parts: Parts, channels: int) -> None:
        ceiling = RELU_CEILINGS[self.activation]
        border = _STRIDED_BORDERS.get(self.padding) if self.strides > 1 else None
        self.steps = [
            *([parts.spatial(layers.ZeroPadding2D, "depthwise_pad", border)] if border else []),
            parts.depthwise(
                "depthwise",
                3,
                self.strides,
                padding="valid" if border else "same",
                depth_multiplier=self.depth_multiplier,
            ),
            *parts.bn_relu("depthwise", ceiling),
            *parts.conv("pointwise", self.filters, 1),
            *parts.bn_relu("pointwise", ceiling),
        ]

    def _wire(self, x: KerasTensor) -> KerasTensor:
        return chain(self.steps, x)
