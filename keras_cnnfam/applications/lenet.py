"""LeNet-5: LeCun et al., "Gradient-Based Learning Applied to Document Recognition" (1998)."""

from dataclasses import dataclass

import numpy as np
from keras import KerasTensor, initializers, layers, ops

from keras_cnnfam._support.errors import require_bool
from keras_cnnfam.applications.constructors import application, named
from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input
from keras_cnnfam.applications.network import InputSpec, Network, mark_level
from keras_cnnfam.formats.card import View
from keras_cnnfam.layers.parts import Parts, chain

__all__ = ["LeNet5", "decode_predictions", "preprocess_input"]

# The maps of S2 that each map of C3 reads.
_C3_INPUTS = (
    *(sorted((start + i) % 6 for i in range(run)) for run in (3, 4) for start in range(6)),
    *([0, 1, 3, 4], [1, 2, 4, 5], [0, 2, 3, 5], [0, 1, 2, 3, 4, 5]),
)
# Our own drawing: the paper's bitmaps were not released.
_DIGITS = """
..###.. ...##.. .#####. .#####. ....##. ####### ..####. ####### .#####. .#####.
.##.##. ..###.. ##...## ##...## ...###. ##..... .##.... .....## ##...## ##...##
##...## .####.. .....## .....## ..####. ##..... ##..... .....## ##...## ##...##
##...## ...##.. .....## .....## .##.##. ##..... ##..... ....##. ##...## ##...##
##...## ...##.. ....##. ....##. ##..##. ######. ##..... ....##. .##.##. ##...##
##...## ...##.. ...##.. ..###.. ##..##. .....## ######. ...##.. ..###.. .######
##...## ...##.. ..##... ....##. ####### .....## ##...## ...##.. .##.##. .....##
##...## ...##.. .##.... .....## ....##. .....## ##...## ..##... ##...## .....##
##...## ...##.. ##..... .....## ....##. .....## ##...## ..##... ##...## .....##
##...## ...##.. ##..... .....## ....##. .....## ##...## ..##... ##...## .....##
.##.##. ...##.. ##..... ##...## ....##. ##...## ##...## ..##... ##...## ....##.
..###.. .###### ####### .#####. ....##. .#####. .#####. ..##... .#####. .####..
"""
_CODE_LENGTH = 7 * 12


@dataclass(kw_only=True)
class LeNetConfig(Network):
    """LeNet-5 (LeCun et al. 1998), for 28x28 grey digits padded to 32x32.

    Args:
        simplified: The textbook form, with a fully connected C3, plain average pooling and a
            dense classifier. The paper's has a sparse C3, learned subsampling, and distances to
            fixed codes for its scores.
    """

    simplified: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_bool("simplified", self.simplified)
        # Background at -0.1, ink at 1.175.
        self.name, self.input = "lenet5", InputSpec(View(32, 32 / 28), (20.0,), (200.0,), 32)

    def top_needs_size(self) -> bool:
        return True

    def parts(self, prefix: str) -> Parts:
        return Parts(prefix, batch_norm=False)

    def body(self, x: KerasTensor, parts: Parts) -> KerasTensor:
        x = mark_level(0, chain(_squash("c1", parts), self._conv("c1", x, 6, parts)), parts)
        x = chain(self._subsample("s2", parts), x)
        if self.simplified:
            x = self._conv("c3", x, 16, parts)
        else:
            maps = [
                self._conv(f"c3_map{number}", ops.take(x, inputs, axis=-1), 1, parts)
                for number, inputs in enumerate(_C3_INPUTS, 1)
            ]
            x = parts.make(layers.Concatenate, "c3_concat")(maps)
        x = mark_level(1, chain(_squash("c3", parts), x), parts)
        x = self._conv("c5", chain(self._subsample("s4", parts), x), 120, parts)
        return mark_level(2, chain(_squash("c5", parts), x), parts)

    def head(self, x: KerasTensor, classes: int, parts: Parts) -> KerasTensor:
        x = parts.spatial(layers.Flatten, "flatten")(x)
        x = parts.dense("f6", _CODE_LENGTH, kernel_initializer=_uniform(x.shape[-1]))(x)
        x = chain(_squash("f6", parts), x)
        if self.simplified:
            return parts.dense("logits", classes, kernel_initializer=_uniform(_CODE_LENGTH))(x)
        # Minus the squared distance to each code. In a layer's config, the codes stay fixed.
        x = parts.make(layers.RepeatVector, "rbf_repeat", classes)(x)
        x = parts.make(layers.Rescaling, "rbf_gap", 1.0, (-_codes(classes)).tolist())(x)
        x = parts.make(layers.Multiply, "rbf_square")([x, x])
        x = parts.make(layers.GlobalAveragePooling1D, "rbf_mean", "channels_first")(x)
        return parts.make(layers.Rescaling, "logits", -float(_CODE_LENGTH))(x)

    def _conv(self, name: str, x: KerasTensor, filters: int, parts: Parts) -> KerasTensor:
        start = _uniform(25 * x.shape[-1])
        return chain(parts.conv(name, filters, 5, padding="valid", kernel_initializer=start), x)

    def _subsample(self, name: str, parts: Parts) -> list[layers.Layer]:
        pool = parts.spatial(layers.AveragePooling2D, f"{name}_pool", 2)
        if self.simplified:
            return [pool]
        # The learned scale starts at a quarter, which makes the sum an average.
        quarter = initializers.Constant(0.25)
        affine = parts.spatial(
            layers.DepthwiseConv2D, f"{name}_conv", 1, depthwise_initializer=quarter
        )
        return [pool, *parts.scale(f"{name}_sum", 4.0), affine, *_squash(name, parts)]


def _squash(name: str, parts: Parts) -> list[layers.Layer]:
    tanh = parts.make(layers.Activation, f"{name}_tanh", "tanh")
    return [*parts.scale(f"{name}_in", 2 / 3), tanh, *parts.scale(f"{name}_out", 1.7159)]


def _uniform(fan_in: int) -> initializers.Initializer:
    return initializers.RandomUniform(-2.4 / fan_in, 2.4 / fan_in)


def _codes(classes: int) -> np.ndarray:
    """Return a row of 1 and -1 for each class: the digits, then fixed random ones."""
    rows = [line.split() for line in _DIGITS.strip().splitlines()]
    digits = np.array([list("".join(glyph)) for glyph in zip(*rows, strict=True)]) == "#"
    others = np.random.RandomState(0).rand(classes, _CODE_LENGTH) < 0.5
    return np.where(np.concatenate([digits, others])[:classes], 1.0, -1.0)


LeNet5 = named("LeNet5", application(classes=10)(LeNetConfig))
