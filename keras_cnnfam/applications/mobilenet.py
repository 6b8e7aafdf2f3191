"""MobileNet: Howard et al., "Efficient Convolutional Neural Networks for Mobile Vision" (2017)."""

from dataclasses import dataclass, replace

from keras import KerasTensor

from keras_cnnfam._support.errors import (
    UsageError,
    require_bool,
    require_choice,
    require_int,
    require_number,
)
from keras_cnnfam.applications.constructors import application, named
from keras_cnnfam.applications.heads import pooled_head
from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input
from keras_cnnfam.applications.network import SLIM_INPUT, NormalizedNetwork, mark_level
from keras_cnnfam.layers.parts import (
    SLIM_BN_EPSILON,
    TORCH_BN_MOMENTUM,
    Activation,
    Parts,
    chain,
    read_activation,
    slim_truncated_normal,
)
from keras_cnnfam.layers.separable import PADDINGS, SeparableBlock

__all__ = ["MobileNet", "decode_predictions", "preprocess_input"]

# Filters and stride of blocks 1 to 13. The paper's table strides the last one, but keeps 7x7.
_BLOCKS = (
    *((64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2)),
    *((512, 1),) * 5,
    *((1024, 2), (1024, 1)),
)
_ABSENT_WHEN_SHALLOW = range(7, 12)


@dataclass(kw_only=True)
class MobileNetConfig(NormalizedNetwork):
    """MobileNet v1 (Howard et al. 2017).

    Args:
        alpha: The width multiplier.
        resolution: The input size where `input_shape` gives none: the resolution multiplier
            times 224.
        depth_multiplier: Depthwise filters per input channel.
        dropout: Rate before the classifier.
        shallow: Leave out the five 512-channel blocks.
        separable: False gives the paper's baseline, with a full 3x3 convolution in each block.
        activation: "relu6" (the released code), "relu" (the paper), or any Keras activation.
        padding: TensorFlow's "same"; "symmetric", as in PyTorch; or "keras", as in
            keras.applications, which differs from "same" on maps of odd size.
        bn_momentum: Momentum of the moving statistics. Long recipes use the released 0.9997.
        bn_epsilon: Added to the variance.
    """

    alpha: float = 1.0
    resolution: int = 224
    depth_multiplier: int = 1
    dropout: float = 1e-3
    shallow: bool = False
    separable: bool = True
    activation: Activation = "relu6"
    padding: str = "same"
    bn_momentum: float = TORCH_BN_MOMENTUM
    bn_epsilon: float = SLIM_BN_EPSILON

    def __post_init__(self) -> None:
        super().__post_init__()
        require_int("resolution", self.resolution, minimum=32)
        self.name, self.input = "mobilenet", SLIM_INPUT.sized(self.resolution)
        require_number("alpha", self.alpha, above=0, at_most=16)
        require_bool("shallow", self.shallow)
        require_bool("separable", self.separable)
        require_choice("padding", self.padding, PADDINGS)
        if not self.separable and self.depth_multiplier != 1:
            raise UsageError("depth_multiplier needs depthwise convolutions: separable=True.")

    def parts(self, prefix: str) -> Parts:
        own, activation = super().parts(prefix), read_activation(self.activation)
        return replace(own, initializer=slim_truncated_normal, activation=activation)

    def body(self, x: KerasTensor, parts: Parts) -> KerasTensor:
        x = self._full_conv("stem", x, 32, 2, parts)
        level = 1
        for number, (filters, strides) in enumerate(_BLOCKS, 1):
            if self.shallow and number in _ABSENT_WHEN_SHALLOW:
                continue
            if strides > 1:
                x = mark_level(level, x, parts)
                level += 1
            if self.separable:
                x = SeparableBlock(
                    self._thinned(filters),
                    strides,
                    padding=self.padding,
                    depth_multiplier=self.depth_multiplier,
                    activation=self.activation,
                    **self.block_options(f"block{number}", parts),
                ).inline(x)
            else:
                x = self._full_conv(f"block{number}", x, filters, strides, parts)
        return mark_level(level, x, parts)

    def head(self, x: KerasTensor, classes: int, parts: Parts) -> KerasTensor:
        return pooled_head(x, classes, self.dropout, parts)

    def _thinned(self, filters: int) -> int:
        return max(int(self.alpha * filters), 8)

    def _full_conv(
        self, name: str, x: KerasTensor, filters: int, strides: int, parts: Parts
    ) -> KerasTensor:
        padding = "symmetric" if self.padding == "symmetric" else "same"
        conv = parts.conv(name, self._thinned(filters), 3, strides, padding)
        return chain([*conv, *parts.bn_act(name)], x)


_LEADING = "input_shape alpha depth_multiplier dropout"
MobileNet = named("MobileNet", application(leading=_LEADING)(MobileNetConfig))
