"""DenseNet: Huang et al., "Densely Connected Convolutional Networks" (2017)."""

from dataclasses import dataclass, replace

import keras
from keras import KerasTensor, layers

from keras_cnnfam._support.errors import require_bool, require_int, require_number
from keras_cnnfam.applications.constructors import Constructor, application, named
from keras_cnnfam.applications.heads import pooled_head
from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input
from keras_cnnfam.applications.network import (
    CIFAR_INPUT,
    IMAGENET_INPUT,
    NormalizedNetwork,
    apply_block,
    is_flat,
    mark_level,
    units_a_stage,
)
from keras_cnnfam.formats.flat_weights import FlatWeightsModel
from keras_cnnfam.layers.dense import DenseBlock, Transition
from keras_cnnfam.layers.parts import (
    TORCH_BN_EPSILON,
    TORCH_BN_MOMENTUM,
    Parts,
    chain,
    torch_linear,
)

__all__ = ["DenseNet121", "DenseNet161", "DenseNet169", "DenseNet201", "DenseNet264"]
__all__ += ["DenseNetCIFAR", "decode_predictions", "preprocess_input"]


class DenseNetConfig(NormalizedNetwork):
    blocks: tuple[int, ...]
    growth_rate: int
    bottleneck: bool
    compression: float
    has_imagenet_stem: bool
    memory_efficient: bool
    stem_pool: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_int("growth_rate", self.growth_rate)
        require_bool("bottleneck", self.bottleneck)
        require_number("compression", self.compression, above=0, at_most=1)

    def head(self, x: KerasTensor, classes: int, parts: Parts) -> KerasTensor:
        return pooled_head(x, classes, 0.0, replace(parts, initializer=torch_linear))

    def model_class(self) -> type[keras.Model]:
        is_flat_otherwise = is_flat(self._longest_path())
        return FlatWeightsModel if self.memory_efficient and is_flat_otherwise else keras.Model

    def _longest_path(self) -> int:
        convolutions = 2 if self.bottleneck else 1
        return sum(self.blocks) * (convolutions * (4 if self.dropout else 3) + 1) + 25

    def body(self, x: KerasTensor, parts: Parts) -> KerasTensor:
        if self.has_imagenet_stem:
            x = chain(parts.conv_bn_act("stem", 2 * self.growth_rate, 7, strides=2), x)
            x = chain(parts.max_pool("stem_pool", "torch"), mark_level(1, x, parts))
        else:
            # The released code always takes 2k; the paper's 16 gives the paper's counts.
            is_bc = self.bottleneck and self.compression < 1
            x = chain(parts.conv("stem", 2 * self.growth_rate if is_bc else 16, 3), x)
            if self.stem_pool:
                x = parts.spatial(layers.MaxPooling2D, "stem_pool", 2, padding="same")(x)

        first_level = 2 if self.has_imagenet_stem else int(self.stem_pool)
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
                x = chain(parts.bn_act("final"), x)
            x = mark_level(first_level + index, x, parts)
        return x


def _imagenet_constructor(depth: int, sizes: tuple[int, ...], growth: int = 32) -> Constructor:
    @dataclass(kw_only=True)
    class ForImageNet(DenseNetConfig):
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

        growth_rate: int = growth
        bottleneck: bool = True
        compression: float = 0.5
        dropout: float = 0.0
        bn_momentum: float = TORCH_BN_MOMENTUM
        bn_epsilon: float = TORCH_BN_EPSILON
        memory_efficient: bool = False
        name, input, has_imagenet_stem, blocks = f"densenet{depth}", IMAGENET_INPUT, True, sizes

    return named(f"DenseNet{depth}", application()(ForImageNet))


DenseNet121 = _imagenet_constructor(121, (6, 12, 24, 16))
DenseNet161 = _imagenet_constructor(161, (6, 12, 36, 24), growth=48)
DenseNet169 = _imagenet_constructor(169, (6, 12, 32, 32))
DenseNet201 = _imagenet_constructor(201, (6, 12, 48, 32))
DenseNet264 = _imagenet_constructor(264, (6, 12, 64, 48))


@dataclass(kw_only=True)
class _ForCIFAR(DenseNetConfig):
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
        stem_pool: Halve the map after the stem, by a max pool. The paper does not; it makes the
            network four times cheaper.
    """

    depth: int = 40
    growth_rate: int = 12
    bottleneck: bool = False
    compression: float = 1.0
    dropout: float = 0.0
    bn_momentum: float = TORCH_BN_MOMENTUM
    memory_efficient: bool = False
    stem_pool: bool = False
    input, has_imagenet_stem = CIFAR_INPUT, False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_bool("stem_pool", self.stem_pool)
        if self.stem_pool:
            self.input = replace(CIFAR_INPUT, min_size=2 * CIFAR_INPUT.min_size)
        step = 6 if self.bottleneck else 3
        self.blocks = (units_a_stage("DenseNet", self.depth, self.bottleneck, step, 4),) * 3
        kind = "b" * self.bottleneck + "c" * (self.compression != 1)
        self.name = f"densenet{'_' * bool(kind)}{kind}_{self.depth}_{self.growth_rate}"


DenseNetCIFAR = named("DenseNetCIFAR", application(classes=10)(_ForCIFAR))
