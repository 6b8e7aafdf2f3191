"""The one description that both EfficientNets are values of."""

import math
import string
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

from keras_cnnfam.applications.constructors import Constructor, application, named
from keras_cnnfam.applications.inverted import InvertedNetwork, Unit
from keras_cnnfam.applications.network import IMAGENET_INPUT, InputSpec
from keras_cnnfam.formats.card import View
from keras_cnnfam.layers.inverted_residual import rounded_width
from keras_cnnfam.layers.parts import SLIM_BN_EPSILON, TORCH_BN_MOMENTUM


class Stage(NamedTuple):
    expansion: int
    filters: int
    blocks: int
    strides: int
    kernel_size: int = 3
    fused: bool = False


class Size(NamedTuple):
    """A network's stages, and the factors on their width and depth."""

    stem_filters: int
    stages: tuple[Stage, ...]
    input: InputSpec
    dropout: float
    width: float = 1.0
    depth: float = 1.0


@dataclass(kw_only=True)
class EfficientNetConfig(InvertedNetwork):
    name: str
    size: Size
    dropout: float
    drop_path: float
    padding: str
    bn_momentum: float
    bn_epsilon: float

    activation = "swish"
    least_share = 0.9  # of a scaled width, that its rounding leaves
    layer_names: ClassVar[Mapping[str, str]] = {"head_dropout": "top_dropout"}
    block_layer_names: ClassVar[Mapping[str, str]] = {
        **{"depthwise_conv": "dwconv", "depthwise_pad": "dwconv_pad"},
        **{"depthwise_bn": "bn", "depthwise_activation": "activation"},
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        self.input = self.size.input

    def end_widths(self) -> tuple[int, int]:
        return self._scaled(self.size.stem_filters), self._scaled(1280)

    def units(self) -> Iterator[Unit]:
        for number, stage in enumerate(self.size.stages, 1):
            options = {
                "expansion": stage.expansion,
                "kernel_size": stage.kernel_size,
                "fused": stage.fused,
                "excitation": None if stage.fused else "efficientnet",
            }
            for index in range(math.ceil(self.size.depth * stage.blocks)):
                name = f"block{number}{string.ascii_lowercase[index]}"
                strides = 1 if index else stage.strides
                yield Unit(name, self._scaled(stage.filters), strides, options)

    def _scaled(self, filters: int) -> int:
        return rounded_width(filters * self.size.width, self.least_share)


def constructor(
    name: str, title: str, size: Size, config: type[EfficientNetConfig], leading: str = ""
) -> Constructor:
    """Return the constructor `title`, of the model `name`."""

    @application(leading=leading)
    def construct(
        *,
        dropout: float = size.dropout,
        drop_path: float = 0.2,
        padding: str = "same",
        bn_momentum: float = TORCH_BN_MOMENTUM,
        bn_epsilon: float = SLIM_BN_EPSILON,
    ) -> EfficientNetConfig:
        """An EfficientNet (Tan and Le 2019), or an EfficientNetV2 (Tan and Le 2021).

        Args:
            dropout: Rate before the classifier.
            drop_path: Chance that an image skips a block's branch in training. It rises from 0 at
                the first block towards this at the last.
            padding: TensorFlow's "same", or "symmetric", as in PyTorch.
            bn_momentum: Momentum of the moving statistics.
            bn_epsilon: Added to the variance.
        """
        return config(
            name=name,
            size=size,
            dropout=dropout,
            drop_path=drop_path,
            padding=padding,
            bn_momentum=bn_momentum,
            bn_epsilon=bn_epsilon,
        )

    return named(title, construct)


def imagenet_input(side: int) -> InputSpec:
    """Return the authors' test framing, which cuts `side` from an image of 32 pixels more."""
    return replace(IMAGENET_INPUT, view=View(side, side / (side + 32), interpolation="bicubic"))
