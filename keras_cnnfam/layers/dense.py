"""DenseNet's dense block and transition (Huang et al. 2017)."""

import functools
from typing import Any

import keras
from keras import KerasTensor, layers

from keras_cnnfam._support.errors import require_bool, require_int, require_number
from keras_cnnfam.layers.block import Block, serializable
from keras_cnnfam.layers.parts import TORCH_BN_EPSILON, TORCH_BN_MOMENTUM, Parts, chain
from keras_cnnfam.layers.recomputing import recomputed

# A layer's BN, ReLU and first convolution, which read all the channels before it.
_WIDE_STEPS = 3


@serializable
class DenseBlock(Block):
    """DenseNet's block: layers that each read all the channels before them, and append theirs.

    Args:
        num_layers: How many layers.
        growth_rate: Channels that each one appends.
        bottleneck: Put a 1x1 convolution of `4 * growth_rate` before each 3x3 (DenseNet-B).
        dropout: Rate after every convolution.
        bn_momentum: Momentum of the moving statistics.
        bn_epsilon: Added to the variance.
        memory_efficient: In training on TensorFlow, recompute each layer's concatenation, BN and
            ReLU for the gradient, rather than keep them. For the nested form only.
        **kwargs: `activation`, which is a Keras name, a function or a layer; and those of any
            layer.

    Example:
        maps = keras.Input((8, 8, 16))
        outputs = cf.layers.DenseBlock(num_layers=2, growth_rate=12)(maps)
    """

    def __init__(
        self,
        num_layers: int,
        growth_rate: int,
        *,
        bottleneck: bool = True,
        dropout: float = 0.0,
        bn_momentum: float = TORCH_BN_MOMENTUM,
        bn_epsilon: float = TORCH_BN_EPSILON,
        memory_efficient: bool = False,
        **kwargs: Any,
    ) -> None:
        require_bool("memory_efficient", memory_efficient)
        require_int("num_layers", num_layers)
        require_int("growth_rate", growth_rate)
        require_bool("bottleneck", bottleneck)
        require_number("dropout", dropout, at_least=0, below=1)
        super().__init__(bn_momentum, bn_epsilon, **kwargs)
        self.num_layers, self.growth_rate = num_layers, growth_rate
        self.bottleneck, self.dropout = bottleneck, dropout
        self.memory_efficient = memory_efficient
        if memory_efficient:  # XLA would merge the second computation with the first.
            self.supports_jit = False

    def _create(self, parts: Parts, channels: int) -> None:
        branches, joins = [], []
        for number in range(1, self.num_layers + 1):
            name, branch = f"layer{number}", []
            if self.bottleneck:
                branch += _activated_conv(
                    parts, f"{name}_1x1", 4 * self.growth_rate, 1, self.dropout
                )
            branch += _activated_conv(parts, f"{name}_3x3", self.growth_rate, 3, self.dropout)
            branches.append(branch)
            joins.append(parts.make(layers.Concatenate, f"{name}_concat"))
        self.branches, self.joins = branches, joins

    def _wire(self, x: KerasTensor) -> KerasTensor:
        for branch, join in zip(self.branches, self.joins, strict=True):
            x = join([x, chain(branch, x)])
        return x

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        if not (self.memory_efficient and training and keras.config.backend() == "tensorflow"):
            return self._wire(inputs)

        # Each layer's input is the first channels of the block's output, which is kept anyway.
        def first_channels(count: int) -> Any:
            return x[..., :count]

        x = inputs
        for branch, join in zip(self.branches, self.joins, strict=True):
            fetch = functools.partial(first_channels, x.shape[-1])
            x = join([x, chain(branch[_WIDE_STEPS:], recomputed(branch[:_WIDE_STEPS], x, fetch))])
        return x


@serializable
class Transition(Block):
    """DenseNet's step between blocks: BN, ReLU, a 1x1 convolution and a 2x2 average pool.

    Args:
        compression: Share of the channels that is kept, rounded down.
        dropout: Rate after the convolution.
        bn_momentum: Momentum of the moving statistics.
        bn_epsilon: Added to the variance.
        **kwargs: `activation`, which is a Keras name, a function or a layer; and those of any
            layer.

    Example:
        maps = keras.Input((8, 8, 16))
        outputs = cf.layers.Transition(compression=0.5)(maps)
    """

    def __init__(
        self,
        compression: float = 0.5,
        *,
        dropout: float = 0.0,
        bn_momentum: float = TORCH_BN_MOMENTUM,
        bn_epsilon: float = TORCH_BN_EPSILON,
        **kwargs: Any,
    ) -> None:
        require_number("compression", compression, above=0, at_most=1)
        require_number("dropout", dropout, at_least=0, below=1)
        super().__init__(bn_momentum, bn_epsilon, **kwargs)
        self.compression, self.dropout = compression, dropout

    def _create(self, parts: Parts, channels: int) -> None:
        # Rounded first, or 0.29 * 100 would floor to 28.
        filters = max(1, int(round(self.compression * channels, 6)))
        self.steps = [
            *_activated_conv(parts, "1x1", filters, 1, self.dropout),
            parts.spatial(layers.AveragePooling2D, "pool", 2),
        ]

    def _wire(self, x: KerasTensor) -> KerasTensor:
        return chain(self.steps, x)


def _activated_conv(
    parts: Parts, name: str, filters: int, kernel_size: int, dropout: float
) -> list[layers.Layer]:
    return [
        *parts.bn_act(name),
        *parts.conv(name, filters, kernel_size),
        *parts.dropout(name, dropout),
    ]
