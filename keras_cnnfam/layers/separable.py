"""MobileNet's depthwise separable convolution (Howard et al. 2017)."""

from typing import Any

from keras import KerasTensor, layers

from keras_cnnfam.errors import require_choice, require_int
from keras_cnnfam.layers.block import Block, serializable
from keras_cnnfam.layers.parts import (
    SLIM_BN_EPSILON,
    SLIM_BN_MOMENTUM,
    Parts,
    chain,
    slim_truncated_normal,
)

RELU_CEILINGS = {"relu6": 6.0, "relu": None}


@serializable
class SeparableBlock(Block):
    """A 3x3 depthwise and a 1x1 convolution, each with BN and an activation.

    Args:
        filters: Output channels.
        strides: Stride of the depthwise convolution, which has TensorFlow's "same" padding.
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
        settings = {
            "filters": filters,
            "strides": strides,
            "depth_multiplier": depth_multiplier,
            "activation": activation,
            "bn_momentum": bn_momentum,
            "bn_epsilon": bn_epsilon,
        }
        super().__init__(settings, **kwargs)
        self._use_batch_norm(bn_momentum, bn_epsilon)
        self._parts.initializer = slim_truncated_normal
        self.filters, self.strides = filters, strides
        self.depth_multiplier, self.activation = depth_multiplier, activation

    def _create(self, parts: Parts, channels: int) -> None:
        ceiling = RELU_CEILINGS[self.activation]
        self.steps = [
            parts.spatial(
                layers.DepthwiseConv2D,
                "depthwise_conv",
                3,
                strides=self.strides,
                padding="same",
                depth_multiplier=self.depth_multiplier,
                use_bias=False,
                depthwise_initializer=parts.initializer(),
            ),
            *parts.bn_relu("depthwise", ceiling),
            *parts.conv("pointwise", self.filters, 1),
            *parts.bn_relu("pointwise", ceiling),
        ]

    def _wire(self, x: KerasTensor) -> KerasTensor:
        return chain(self.steps, x)
