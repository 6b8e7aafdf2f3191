"""DenseNet: Huang et al., "Densely Connected Convolutional Networks" (2017)."""

from dataclasses import dataclass

import keras
from keras import KerasTensor

from keras_cnnfam._support.errors import UsageError, require_bool, require_int, require_number
from keras_cnnfam.applications.constructors import Constructor, application, named
from keras_cnnfam.applications.imagenet import decode_predictions, preprocess_input
from keras_cnnfam.applications.network import (
    CIFAR_INPUT,
    IMAGENET_INPUT,
    NormalizedNetwork,
    apply_block,
    imagenet_stem,
    is_flat,
    mark_level,
)
from keras_cnnfam.formats.flat_weights import FlatWeightsModel
from keras_cnnfam.layers.dense import DenseBlock, Transition
from keras_cnnfam.layers.parts import TORCH_BN_EPSILON, TORCH_BN_MOMENTUM, Parts, chain

__all__ = [
    "DenseNet121",
    "DenseNet161",
    "DenseNet169",
    "DenseNet201",
    "DenseNet264",
    "DenseNetCIFAR",
    "decode_predictions",
    "preprocess_input",
]


@dataclass(frozen=True, kw_only=True)
class DenseNetConfig(NormalizedNetwork):
    blocks: tuple[int, ...]
    growth_rate: int
    bottleneck: bool
    compression: float
    dropout: float
    has_imagenet_stem: bool
    memory_efficient: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        require_int("growth_rate", self.growth_rate)
        require_bool("bottleneck", self.bottleneck)
        require_number("compression", self.compression, above=0, at_most=1)

    def model_class(self) -> type[keras.Model]:
        is_flat_otherwise = is_flat(self._longest_path())
        return FlatWeightsModel if self.memory_efficient and is_flat_otherwise else keras.Model

    def _longest_path(self) -> int:
        convolutions = 2 if self.bottleneck else 1
        return sum(self.blocks) * (convolutions * (4 if self.dropout else 3) + 1) + 25

    def body(self, x: KerasTensor, parts: Parts) -> KerasTensor:
        if self.has_imagenet_stem:
            x = imagenet_stem(x, 2 * self.growth_rate, "torch", parts)
        else:
            # The released code always takes 2k; the paper's 16 gives the paper's counts.
            is_bc = self.bottleneck and self.compression < 1
            x = chain(parts.conv("stem", 2 * self.growth_rate if is_bc else 16, 3), x)

        first_level = 2 if self.has_imagenet_stem else 0
        for index, num_layers in enumerate(self.blocks):
            if index:
                options = self.block_options(f"transition{index}", parts)
                x = Transition(self.compression, dropout=self.dropout, **options).inline(x)
            block = DenseBlock(
                num_layers,
                self.growth_rate,
                bottleneck=self.bottleneck,
                dropout=self.dropout,
                memory_efficient=self.memory_efficient,
                **self.block_options(f"block{index + 1}", parts),
            )
            x = block(x) if self.memory_efficient else apply_block(block, x, self._longest_path())
            if index == len(self.blocks) - 1:
                x = chain(parts.bn_relu("final"), x)
            x = mark_level(first_level + index, x, parts)
        return x


def _imagenet_constructor(depth: int, blocks: tuple[int, ...], growth: int = 32) -> Constructor:
    @application()
    def construct(
        *,
        growth_rate: int = growth,
        bottleneck: bool = True,
        compression: float = 0.5,
        dropout: float = 0.0,
        bn_momentum: float = TORCH_BN_MOMENTUM,
        bn_epsilon: float = TORCH_BN_EPSILON,
        memory_efficient: bool = False,
    ) -> DenseNetConfig:
        """An ImageNet DenseNet (Huang et al. 2017). The published ones are all -BC.

        Args:
            growth_rate: Channels that each layer adds.
            bottleneck: A 1x1 convolution before each 3x3 (-B).
            compression: Share of the channels that a transition keeps; under 1 is -C.
            dropout: Rate after every convolution but the stem.
            bn_momentum: Momentum of the moving statistics.
            bn_epsilon: Added to the variance.
            memory_efficient: Recompute activations in training, on TensorFlow.
        """
        return DenseNetConfig(
            name=f"densenet{depth}",
            input=IMAGENET_INPUT,
            has_imagenet_stem=True,
            blocks=blocks,
            growth_rate=growth_rate,
            bottleneck=bottleneck,
            compression=compression,
            dropout=dropout,
            bn_momentum=bn_momentum,
            bn_epsilon=bn_epsilon,
            memory_efficient=memory_efficient,
        )

    return named(f"DenseNet{depth}", construct)


DenseNet121 = _imagenet_constructor(121, (6, 12, 24, 16))
DenseNet161 = _imagenet_constructor(161, (6, 12, 36, 24), growth=48)
DenseNet169 = _imagenet_constructor(169, (6, 12, 32, 32))
DenseNet201 = _imagenet_constructor(201, (6, 12, 48, 32))
DenseNet264 = _imagenet_constructor(264, (6, 12, 64, 48))


@application(classes=10)
def DenseNetCIFAR(
    *,
    depth: int = 40,
    growth_rate: int = 12,
    bottleneck: bool = False,
    compression: float = 1.0,
    dropout: float = 0.0,
    bn_momentum: float = TORCH_BN_MOMENTUM,
    memory_efficient: bool = False,
) -> DenseNetConfig:
    """A DenseNet for 32x32 images (Huang et al. 2017). -BC is `bottleneck=True, compression=0.5`.

    Args:
        depth: 3n+4, or 6n+4 with bottlenecks.
        growth_rate: Channels that each layer adds.
        bottleneck: A 1x1 convolution before each 3x3 (-B).
        compression: Share of the channels that a transition keeps; under 1 is -C.
        dropout: Rate after every convolution but the stem; the paper uses 0.2 without
            augmentation.
        bn_momentum: Momentum of the moving statistics.
        memory_efficient: Recompute activations in training, on TensorFlow.
    """
    require_int("depth", depth)
    step = 6 if bottleneck else 3
    num_layers, remainder = divmod(depth - 4, step)
    if remainder or num_layers < 1:
        lower = max(num_layers, 1) * step + 4
        raise UsageError(
            f"A CIFAR DenseNet with bottleneck={bottleneck} has depth {step}n+4, such as {lower} "
            f"or {lower + step}; got {depth}."
        )
    kind = ("b" if bottleneck else "") + ("" if compression == 1 else "c")
    return DenseNetConfig(
        name="_".join(filter(None, ("densenet", kind, str(depth), str(growth_rate)))),
        input=CIFAR_INPUT,
        has_imagenet_stem=False,
        blocks=(num_layers,) * 3,
        growth_rate=growth_rate,
        bottleneck=bottleneck,
        compression=compression,
        dropout=dropout,
        bn_momentum=bn_momentum,
        memory_efficient=memory_efficient,
    )
