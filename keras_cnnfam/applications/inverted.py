"""What the networks of inverted residuals share: a stem, a list of blocks, and a wide 1x1."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

from keras import KerasTensor, initializers

from keras_cnnfam._support.errors import require_choice, require_number
from keras_cnnfam.applications.heads import pooled_head
from keras_cnnfam.applications.network import NormalizedNetwork, mark_level
from keras_cnnfam.layers.inverted_residual import PADDINGS, InvertedResidual
from keras_cnnfam.layers.parts import Parts, chain


class Unit(NamedTuple):
    """One block. `options` are further arguments of `InvertedResidual`."""

    name: str
    filters: int
    strides: int
    options: Mapping[str, Any]


class InvertedNetwork(NormalizedNetwork):
    """A subclass lists its `units`.

    Attributes:
        activation: Of the stem, the last convolution, and any block that does not name its own.
        layer_names: What keras.applications calls the layers outside the blocks.
        block_layer_names: What it calls those inside.
    """

    activation: str
    padding: str
    drop_path: float
    layer_names: ClassVar[Mapping[str, str]] = {}
    block_layer_names: ClassVar[Mapping[str, str]] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("padding", self.padding, PADDINGS)
        require_number("drop_path", self.drop_path, at_least=0, below=1)

    @abstractmethod
    def units(self) -> Iterator[Unit]: ...

    @abstractmethod
    def end_widths(self) -> tuple[int, int]:
        """Return the filters of the stem, and of the last convolution."""

    def parts(self, prefix: str) -> Parts:
        own = super().parts(prefix)
        return replace(own, activation=self.activation, renamed=self.layer_names)

    def body(self, x: KerasTensor, parts: Parts) -> KerasTensor:
        (first, last), units = self.end_widths(), list(self.units())
        x, level = chain(parts.conv_bn_act("stem", first, 3, 2, self.padding), x), 1
        for index, unit in enumerate(units):
            if unit.strides > 1:
                x, level = mark_level(level, x, parts), level + 1
            shared = self.block_options(unit.name, parts) | {
                "activation": self.activation,
                "padding": self.padding,
                "drop_path": self.drop_path * index / len(units),
                "layer_names": self.block_layer_names,
            }
            x = InvertedResidual(unit.filters, unit.strides, **{**shared, **unit.options}).inline(x)
        return mark_level(level, chain(parts.conv_bn_act("top", last, 1), x), parts)

    def head(self, x: KerasTensor, classes: int, parts: Parts) -> KerasTensor:
        return pooled_head(x, classes, self.dropout, replace(parts, initializer=classifier_uniform))


def classifier_uniform() -> initializers.Initializer:
    """Return EfficientNet's initialiser for its classifier: uniform within 1 / sqrt(classes).

    With few classes that would be wide, so no classifier starts wider than ImageNet's.
    """
    return initializers.RandomUniform(-(1000**-0.5), 1000**-0.5)
