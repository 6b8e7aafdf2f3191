"""What a family tells the assembler, and the pieces that several families share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import keras
from keras import KerasTensor, layers

from keras_cnnfam._support.errors import UsageError, require_bool, require_int, require_number
from keras_cnnfam.applications.heads import pooled_head
from keras_cnnfam.formats.card import View
from keras_cnnfam.layers.block import Block
from keras_cnnfam.layers.parts import TORCH_BN_EPSILON, TORCH_BN_MOMENTUM, Parts, torch_linear

# Keras recurses once per layer on a graph's longest path, to build it and to load it. This
# leaves the caller some of Python's 1,000 frames.
_LONGEST_FLAT_PATH = 900


@dataclass(frozen=True)
class InputSpec:
    """The images that a network was designed for. Statistics are RGB, on a 0..255 scale."""

    view: View
    mean: tuple[float, ...]
    std: tuple[float, ...]
    min_size: int

    def sized(self, size: int) -> "InputSpec":
        return replace(self, view=replace(self.view, size=size))


IMAGENET_INPUT = InputSpec(
    View(224, crop_fraction=0.875), (123.675, 116.28, 103.53), (58.395, 57.12, 57.375), min_size=32
)
CAFFE_INPUT = InputSpec(
    View(224, crop_fraction=0.875), (123.68, 116.779, 103.939), (1.0, 1.0, 1.0), min_size=32
)
SLIM_INPUT = InputSpec(
    View(224, crop_fraction=0.875, keep_aspect=False), (127.5,) * 3, (127.5,) * 3, min_size=32
)
CENTRED_INPUT = replace(SLIM_INPUT, view=IMAGENET_INPUT.view)
CIFAR_INPUT = InputSpec(View(32), (125.3, 123.0, 113.9), (63.0, 62.1, 66.7), min_size=4)


class Network(ABC):
    """One variant of a family. A subclass is a dataclass, whose fields are its settings.

    `parts` arguments carry the model's name prefix.
    """

    name: str
    input: InputSpec
    aux_heads, aux_weight, dropout = False, 0.0, 0.0
    border_kernel: Any = None  # see `zoo.adapting.border_kernel`

    def __post_init__(self) -> None:
        require_bool("aux_heads", self.aux_heads)
        require_number("aux_weight", self.aux_weight, at_least=0)
        require_number("dropout", self.dropout, at_least=0, below=1)

    @abstractmethod
    def body(self, x: KerasTensor, parts: Parts) -> KerasTensor:
        """Return the last feature map of normalised images."""

    def head(self, x: KerasTensor, classes: int, parts: Parts) -> KerasTensor:
        """Return the logits, from the last feature map."""
        return pooled_head(x, classes, self.dropout, replace(parts, initializer=torch_linear))

    def finish(self, x: KerasTensor, parts: Parts) -> KerasTensor:
        """Return the output of a model without its top, from the last map or its pooling."""
        return x

    def auxiliary_head(self, x: KerasTensor, classes: int, parts: Parts) -> KerasTensor:
        """Return logits that only training uses, from a map that `body` put in `parts.taps`."""
        raise NotImplementedError

    def model_class(self) -> type[keras.Model]:
        return keras.Model

    def top_needs_size(self) -> bool:
        return self.aux_heads

    def parts(self, prefix: str) -> Parts:
        return Parts(prefix)


class NormalizedNetwork(Network):
    """A network with batch normalisation."""

    bn_momentum: float = TORCH_BN_MOMENTUM
    bn_epsilon: float = TORCH_BN_EPSILON

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("bn_momentum", self.bn_momentum, at_least=0, below=1)
        require_number("bn_epsilon", self.bn_epsilon, above=0)

    def parts(self, prefix: str) -> Parts:
        return Parts(prefix, bn_momentum=self.bn_momentum, bn_epsilon=self.bn_epsilon)

    def block_options(self, name: str, parts: Parts) -> dict[str, Any]:
        return {
            "name": parts.prefix + name,
            "bn_momentum": self.bn_momentum,
            "bn_epsilon": self.bn_epsilon,
        }


@dataclass(kw_only=True)
class DescribedNetwork(NormalizedNetwork):
    """One that several constructors share, and so is told its name and input."""

    name: str
    input: InputSpec
    bn_momentum: float = TORCH_BN_MOMENTUM
    bn_epsilon: float = TORCH_BN_EPSILON


def units_a_stage(family: str, depth: int, bottleneck: bool, step: int, rest: int) -> int:
    """Return n, for a CIFAR network whose depth is `step * n + rest`."""
    require_int("depth", depth)
    require_bool("bottleneck", bottleneck)
    if (depth - rest) % step or depth < step + rest:
        lower = max((depth - rest) // step, 1) * step + rest
        raise UsageError(
            f"A CIFAR {family} with bottleneck={bottleneck} has depth {step}n+{rest}, such as "
            f"{lower} or {lower + step}; got {depth}."
        )
    return (depth - rest) // step


def is_flat(longest_path: int) -> bool:
    return longest_path <= _LONGEST_FLAT_PATH


def apply_block(block: Block, x: KerasTensor, longest_path: int) -> KerasTensor:
    """Lay the block out flat, unless the whole network would then be too deep for Keras."""
    return block.inline(x) if is_flat(longest_path) else block(x)


def mark_level(level: int, x: KerasTensor, parts: Parts) -> KerasTensor:
    """Name `x` as the feature map at stride `2 ** level`. A layer's name survives any save."""
    return parts.make(layers.Identity, f"C{level}")(x)
