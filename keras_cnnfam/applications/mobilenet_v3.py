"""MobileNetV3: Howard et al., "Searching for MobileNetV3" (2019)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from keras import KerasTensor, layers

from keras_cnnfam._support.errors import require_bool, require_number
from keras_cnnfam.applications.constructors import application, named
from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input
from keras_cnnfam.applications.inverted import InvertedNetwork, Unit, classifier_uniform
from keras_cnnfam.applications.network import CENTRED_INPUT
from keras_cnnfam.layers.inverted_residual import rounded_width
from keras_cnnfam.layers.parts import SLIM_BN_EPSILON, TORCH_BN_MOMENTUM, Parts, chain

__all__ = ["MobileNetV3Large", "MobileNetV3Small", "decode_predictions", "preprocess_input"]


class _Row(NamedTuple):
    kernel_size: int
    expanded: int
    filters: int
    strides: int = 1
    is_excited: bool = False
    activation: str = "hard_swish"


_LARGE = (
    _Row(3, 16, 16, 1, False, "relu"),
    _Row(3, 64, 24, 2, False, "relu"),
    _Row(3, 72, 24, 1, False, "relu"),
    _Row(5, 72, 40, 2, True, "relu"),
    *[_Row(5, 120, 40, 1, True, "relu")] * 2,
    _Row(3, 240, 80, 2),
    _Row(3, 200, 80),
    *[_Row(3, 184, 80)] * 2,
    _Row(3, 480, 112, 1, True),
    _Row(3, 672, 112, 1, True),
    _Row(5, 672, 160, 2, True),
    *[_Row(5, 960, 160, 1, True)] * 2,
)
_SMALL = (
    _Row(3, 16, 16, 2, True, "relu"),
    _Row(3, 72, 24, 2, False, "relu"),
    _Row(3, 88, 24, 1, False, "relu"),
    _Row(5, 96, 40, 2, True),
    *[_Row(5, 240, 40, 1, True)] * 2,
    _Row(5, 120, 48, 1, True),
    _Row(5, 144, 48, 1, True),
    _Row(5, 288, 96, 2, True),
    *[_Row(5, 576, 96, 1, True)] * 2,
)
_STEM = 16


@dataclass(kw_only=True)
class _Large(InvertedNetwork):
    """MobileNetV3-Large (Howard et al. 2019).

    Args:
        alpha: The width multiplier.
        minimalistic: Only 3x3 kernels and ReLU, and no squeeze-and-excitation.
        dropout_rate: Rate before the classifier.
        drop_path: Chance that an image skips a block's branch in training. It rises from 0 at the
            first block towards this at the last.
        padding: TensorFlow's "same", or "symmetric", as in PyTorch.
        bn_momentum: Momentum of the moving statistics.
        bn_epsilon: Added to the variance.
    """

    alpha: float = 1.0
    minimalistic: bool = False
    dropout_rate: float = 0.2
    drop_path: float = 0.0
    padding: str = "same"
    bn_momentum: float = TORCH_BN_MOMENTUM
    bn_epsilon: float = SLIM_BN_EPSILON

    name, input, hidden_width = "mobilenetv3_large", CENTRED_INPUT, 1280
    rows: ClassVar[tuple[_Row, ...]] = _LARGE
    layer_names: ClassVar[Mapping[str, str]] = {
        **{"stem_conv": "conv", "stem_bn": "conv_bn"},
        **{"top_conv": "conv_1", "top_bn": "conv_1_bn"},
    }
    block_layer_names: ClassVar[Mapping[str, str]] = {
        **{f"{part}_conv": part for part in ("expand", "depthwise", "project")},
        **{"se_squeeze": "squeeze_excite_avg_pool", "se_excite": "squeeze_excite_mul"},
        **{"se_reduce": "squeeze_excite_conv", "se_expand": "squeeze_excite_conv_1"},
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("alpha", self.alpha, above=0, at_most=16)
        require_bool("minimalistic", self.minimalistic)
        require_number("dropout_rate", self.dropout_rate, at_least=0, below=1)
        self.activation = "relu" if self.minimalistic else "hard_swish"

    def end_widths(self) -> tuple[int, int]:
        return _STEM, 6 * rounded_width(self.rows[-1].filters * self.alpha)

    def units(self) -> Iterator[Unit]:
        before = _STEM
        for number, row in enumerate(self.rows):
            options: dict[str, Any] = {"expansion": row.expanded / before}
            if not self.minimalistic:
                options |= {"kernel_size": row.kernel_size, "activation": row.activation}
                options["excitation"] = "mobilenet" if row.is_excited else None
            name = f"expanded_conv_{number}" if number else "expanded_conv"
            yield Unit(name, rounded_width(row.filters * self.alpha), row.strides, options)
            before = row.filters

    def head(self, x: KerasTensor, classes: int, parts: Parts) -> KerasTensor:
        steps = [
            parts.spatial(layers.GlobalAveragePooling2D, "avg_pool"),
            parts.dense("conv_2", rounded_width(self.hidden_width * max(1, self.alpha))),
            parts.act("conv_2"),
            *parts.dropout("head", self.dropout_rate),
            parts.dense("logits", classes, kernel_initializer=classifier_uniform()),
        ]
        return chain(steps, x)


class _Small(_Large):
    __doc__ = str(_Large.__doc__).replace("Large", "Small")
    name, hidden_width, rows = "mobilenetv3_small", 1024, _SMALL


_LEADING = """
    input_shape alpha minimalistic include_top weights input_tensor classes pooling dropout_rate
    classifier_activation include_preprocessing
"""
MobileNetV3Large = named("MobileNetV3Large", application(leading=_LEADING)(_Large))
MobileNetV3Small = named("MobileNetV3Small", application(leading=_LEADING)(_Small))
