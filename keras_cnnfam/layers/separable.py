"""MobileNet's depthwise separable convolution (Howard et al. 2017)."""

from typing import Any

from keras import KerasTensor, layers

from keras_cnnfam._support.errors import require_choice, require_int
from keras_cnnfam.layers.block import Block, serializable
from keras_cnnfam.layers.parts import (
    SLIM_BN_EPSILON,
    TORCH_BN_MOMENTUM,
    Activation,
    Parts,
    chain,
    slim_truncated_normal,
)

PADDINGS = ("same", "symmetric", "keras")
_STRIDED_BORDERS = {"symmetric": 1, "keras": ((0, 1), (0, 1))}


@serializable
class SeparableBlock(Block):
    """MobileNet's block: a 3x3 depthwise and a 1x1 convolution, each with BN and activation.

    Args:
        filters: Output channels.
        strides: Stride of the depthwise convolution.
        padding: TensorFlow's "same"; "symmetric", one pixel on every side, as in PyTorch; or
            "keras", which pads a stride at the bottom right alone, at odd sizes too.
        depth_multiplier: Depthwise filters per input channel.
        activation: "relu6" (the released code), "relu" (the paper), or any Keras activation.
        bn_momentum: Momentum of the moving statistics.
        bn_epsilon: Added to the variance.
        **kwargs: Those of any layer, such as `name`.

    Example:
        maps = keras.Input((8, 8, 16))
        outputs = cf.layers.SeparableBlock(32, strides=2)(maps)
    """

    def __init__(
        self,
        filters: int,
        strides: int = 1,
        *,
        padding: str = "same",
        depth_multiplier: int = 1,
        activation: Activation = "relu6",
        bn_momentum: float = TORCH_BN_MOMENTUM,
        bn_epsilon: float = SLIM_BN_EPSILON,
        **kwargs: Any,
    ) -> None:
        require_int("filters", filters)
        require_int("strides", strides)
        require_int("depth_multiplier", depth_multiplier)
        require_choice("padding", padding, PADDINGS)
        super().__init__(bn_momentum, bn_epsilon, activation=activation, **kwargs)
        self._parts.initializer = slim_truncated_normal
        self.filters, self.strides, self.padding = filters, strides, padding
        self.depth_multiplier = depth_multiplier

    def _create(self, parts: Parts, channels: int) -> None:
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
            *parts.bn_act("depthwise"),
            *parts.conv("pointwise", self.filters, 1),
            *parts.bn_act("pointwise"),
        ]

    def _wire(self, x: KerasTensor) -> KerasTensor:
        return chain(self.steps, x)
