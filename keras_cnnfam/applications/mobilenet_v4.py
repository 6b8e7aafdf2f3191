"""MobileNetV4-Conv: Qin et al., "Universal Models for the Mobile Ecosystem" (2024)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from keras import KerasTensor, layers

from keras_cnnfam._support.errors import require_number
from keras_cnnfam.applications.constructors import application, named
from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input
from keras_cnnfam.applications.inverted import InvertedNetwork, Unit, classifier_uniform
from keras_cnnfam.applications.network import IMAGENET_INPUT
from keras_cnnfam.layers.inverted_residual import rounded_width
from keras_cnnfam.layers.parts import SLIM_BN_EPSILON, TORCH_BN_MOMENTUM, Parts, chain

__all__ = ["MobileNetV4ConvLarge", "MobileNetV4ConvMedium", "MobileNetV4ConvSmall"]
__all__ += ["decode_predictions", "preprocess_input"]

Stage = list[tuple[int, dict[str, Any]]]  # each block's filters and options


def _universal(filters: int, *blocks: tuple[int, int, int]) -> Stage:
    """Return a stage, from each block's first kernel, middle kernel and expansion."""
    keys = "first_kernel_size", "kernel_size", "expansion"
    return [(filters, dict(zip(keys, block, strict=True))) for block in blocks]


def _plain(first: int, second: int) -> Stage:
    """Return a stage of a 3x3 and a 1x1 convolution."""
    alone = {"fused": True, "expansion": 1, "shortcut": False}
    return [(first, alone), (second, alone | {"kernel_size": 1})]


_FUSED: Stage = [(48, {"fused": True, "expansion": 4})]
_SMALL = (
    _plain(32, 32),
    _plain(96, 64),
    _universal(96, (5, 5, 3), *[(0, 3, 2)] * 4, (3, 0, 4)),
    _universal(128, (3, 3, 6), (5, 5, 4), (0, 5, 4), (0, 5, 3), (0, 3, 4), (0, 3, 4)),
)
_MEDIUM = (
    _FUSED,
    _universal(80, (3, 5, 4), (3, 3, 2)),
    _universal(160, (3, 5, 6), (3, 3, 4), (3, 3, 4), (3, 5, 4), (3, 3, 4), (3, 0, 4))
    + _universal(160, (0, 0, 2), (3, 0, 4)),
    _universal(256, (5, 5, 6), (5, 5, 4), (3, 5, 4), (3, 5, 4), (0, 0, 4), (3, 0, 4))
    + _universal(256, (3, 5, 2), (5, 5, 4), (0, 0, 4), (0, 0, 4), (5, 0, 2)),
)
_LARGE = (
    _FUSED,
    _universal(96, (3, 5, 4), (3, 3, 4)),
    _universal(192, (3, 5, 4), *[(3, 3, 4)] * 3, (3, 5, 4), *[(5, 3, 4)] * 5, (3, 0, 4)),
    _universal(512, *[(5, 5, 4)] * 4, (5, 0, 4), (5, 3, 4), (5, 0, 4), (5, 0, 4))
    + _universal(512, (5, 3, 4), (5, 5, 4), *[(5, 0, 4)] * 3),
)


@dataclass(kw_only=True)
class _Small(InvertedNetwork):
    """MobileNetV4-Conv-Small (Qin et al. 2024).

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
    dropout: float = 0.3
    drop_path: float = 0.0
    padding: str = "same"
    bn_momentum: float = TORCH_BN_MOMENTUM
    bn_epsilon: float = SLIM_BN_EPSILON

    name, input, activation, stem_filters = "mobilenetv4_conv_small", IMAGENET_INPUT, "relu", 32
    stages: ClassVar[tuple[Stage, ...]] = _SMALL

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("alpha", self.alpha, above=0, at_most=16)

    def end_widths(self) -> tuple[int, int]:
        stem = rounded_width(self.stem_filters * max(1, self.alpha))
        return stem, rounded_width(960 * self.alpha)

    def units(self) -> Iterator[Unit]:
        for number, stage in enumerate(self.stages, 1):
            for index, (filters, options) in enumerate(stage):
                name = f"stage{number}_block{index + 1}"
                yield Unit(name, rounded_width(filters * self.alpha), 1 if index else 2, options)

    def head(self, x: KerasTensor, classes: int, parts: Parts) -> KerasTensor:
        steps = [
            parts.spatial(layers.GlobalAveragePooling2D, "avg_pool"),
            parts.dense("hidden", 1280, use_bias=False),
            *parts.bn_act("hidden"),
            *parts.dropout("head", self.dropout),
            parts.dense("logits", classes, kernel_initializer=classifier_uniform()),
        ]
        return chain(steps, x)


@dataclass(kw_only=True)
class _Medium(_Small):
    __doc__ = str(_Small.__doc__).replace("Small", "Medium")
    name, input, stages = "mobilenetv4_conv_medium", IMAGENET_INPUT.sized(256), _MEDIUM
    dropout: float = 0.2


class _Large(_Medium):
    __doc__ = str(_Small.__doc__).replace("Small", "Large")
    name, input, stages = "mobilenetv4_conv_large", IMAGENET_INPUT.sized(384), _LARGE
    stem_filters = 24


MobileNetV4ConvSmall = named("MobileNetV4ConvSmall", application()(_Small))
MobileNetV4ConvMedium = named("MobileNetV4ConvMedium", application()(_Medium))
MobileNetV4ConvLarge = named("MobileNetV4ConvLarge", application()(_Large))
