"""MobileNetV2: Sandler et al., "Inverted Residuals and Linear Bottlenecks" (2018)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar

from keras_cnnfam._support.errors import require_number
from keras_cnnfam.applications.constructors import application, named
from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input
from keras_cnnfam.applications.inverted import InvertedNetwork, Unit
from keras_cnnfam.applications.network import CENTRED_INPUT
from keras_cnnfam.layers.inverted_residual import rounded_width
from keras_cnnfam.layers.parts import SLIM_BN_EPSILON, TORCH_BN_MOMENTUM

__all__ = ["MobileNetV2", "decode_predictions", "preprocess_input"]

# Each stage's expansion, width, blocks and stride.
_STAGES = (
    *((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2)),
    *((6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)),
)


@dataclass(kw_only=True)
class MobileNetV2Config(InvertedNetwork):
    """MobileNetV2 (Sandler et al. 2018).

    Args:
        alpha: The width multiplier.
        dropout: Rate before the classifier.
        drop_path: Chance that an image skips a block's branch in training. It rises from 0 at the
            first block towards this at the last.
        padding: TensorFlow's "same", or "symmetric", as in PyTorch.
        bn_momentum: Momentum of the moving statistics.
        bn_epsilon: Added to the variance.
    """

    alpha: float = 1.0
    dropout: float = 0.0
    drop_path: float = 0.0
    padding: str = "same"
    bn_momentum: float = TORCH_BN_MOMENTUM
    bn_epsilon: float = SLIM_BN_EPSILON

    name, input, activation = "mobilenetv2", CENTRED_INPUT, "relu6"
    layer_names: ClassVar[Mapping[str, str]] = {
        **{"stem_conv": "Conv1", "stem_bn": "bn_Conv1", "stem_relu": "Conv1_relu"},
        **{"top_conv": "Conv_1", "top_bn": "Conv_1_bn", "top_relu": "out_relu"},
    }
    block_layer_names: ClassVar[Mapping[str, str]] = {
        **{f"{part}_conv": part for part in ("expand", "depthwise", "project")},
        **{f"{part}_bn": f"{part}_BN" for part in ("expand", "depthwise", "project")},
        "depthwise_pad": "pad",
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("alpha", self.alpha, above=0, at_most=16)

    def end_widths(self) -> tuple[int, int]:
        return rounded_width(32 * self.alpha), rounded_width(1280 * max(1, self.alpha))

    def units(self) -> Iterator[Unit]:
        number = 0
        for expansion, width, blocks, strides in _STAGES:
            filters = rounded_width(int(width * self.alpha))
            for index in range(blocks):
                name = f"block_{number}" if number else "expanded_conv"
                yield Unit(name, filters, 1 if index else strides, {"expansion": expansion})
                number += 1


_LEADING = "input_shape alpha include_top weights input_tensor pooling classes"
MobileNetV2 = named("MobileNetV2", application(leading=_LEADING)(MobileNetV2Config))
