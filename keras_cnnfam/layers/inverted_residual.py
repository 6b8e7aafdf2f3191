"""The one block of MobileNetV2, V3 and V4, and of both EfficientNets."""

from collections.abc import Mapping
from typing import Any

from keras import KerasTensor, layers

from keras_cnnfam._support.errors import require_bool, require_choice, require_int, require_number
from keras_cnnfam.layers.block import Block, serializable
from keras_cnnfam.layers.parts import SLIM_BN_EPSILON, TORCH_BN_MOMENTUM, Activation, Parts, chain
from keras_cnnfam.layers.squeeze_excite import excite

PADDINGS = ("same", "symmetric")


def rounded_width(channels: float, least_share: float = 0.9) -> int:
    """Return the nearest multiple of 8, or the next if that is under `least_share` of it."""
    nearest = max(8, int(channels + 4) // 8 * 8)
    return nearest + 8 if nearest < least_share * channels else nearest


@serializable
class InvertedResidual(Block):
    """A 1x1 expansion, a depthwise convolution and a linear 1x1 projection (Sandler et al. 2018).

    The input is added to the result where their shapes agree.

    Args:
        filters: Output channels.
        strides: Stride of the depthwise convolution.
        expansion: The inner width over the input's, rounded to 8. At 1 nothing expands.
        kernel_size: Of the depthwise convolution. 0 leaves it out.
        first_kernel_size: Of MobileNetV4's other depthwise convolution, before the expansion.
        fused: One full convolution in place of the expansion and the depthwise one, as in
            EfficientNetV2. At an expansion of 1 it is the whole branch.
        excitation: Adds squeeze-and-excitation: "mobilenet" (a quarter of the inner width, ReLU
            and a hard sigmoid) or "efficientnet" (a quarter of the input's width, and a sigmoid).
        shortcut: False never adds the input.
        drop_path: Chance that an image skips the branch in training, where there is a sum.
        padding: TensorFlow's "same", or "symmetric", as in PyTorch.
        activation: Any Keras activation.
        layer_names: Other names for the layers inside, by their usual ones.
        bn_momentum: Momentum of the moving statistics.
        bn_epsilon: Added to the variance.
        **kwargs: Those of any layer, such as `name`.

    Example:
        maps = keras.Input((8, 8, 16))
        outputs = cf.layers.InvertedResidual(24, strides=2, excitation="mobilenet")(maps)
    """

    def __init__(
        self,
        filters: int,
        strides: int = 1,
        *,
        expansion: float = 6,
        kernel_size: int = 3,
        first_kernel_size: int = 0,
        fused: bool = False,
        excitation: str | None = None,
        shortcut: bool = True,
        drop_path: float = 0.0,
        padding: str = "same",
        activation: Activation = "relu6",
        layer_names: Mapping[str, str] | None = None,
        bn_momentum: float = TORCH_BN_MOMENTUM,
        bn_epsilon: float = SLIM_BN_EPSILON,
        **kwargs: Any,
    ) -> None:
        require_int("filters", filters)
        require_int("strides", strides)
        require_number("expansion", expansion, above=0)
        require_bool("fused", fused)
        require_int("kernel_size", kernel_size, minimum=1 if fused or strides > 1 else 0)
        require_int("first_kernel_size", first_kernel_size, minimum=0)
        require_choice("excitation", excitation, (None, "mobilenet", "efficientnet"))
        require_bool("shortcut", shortcut)
        require_number("drop_path", drop_path, at_least=0, below=1)
        require_choice("padding", padding, PADDINGS)
        super().__init__(bn_momentum, bn_epsilon, activation=activation, **kwargs)
        self.filters, self.strides, self.expansion = filters, strides, expansion
        self.kernel_size, self.first_kernel_size = kernel_size, first_kernel_size
        self.fused, self.excitation, self.shortcut = fused, excitation, shortcut
        self.drop_path, self.padding = drop_path, padding
        self._parts.renamed = self.layer_names = dict(layer_names or {})

    def _create(self, parts: Parts, channels: int) -> None:
        inner = channels if self.expansion == 1 else rounded_width(channels * self.expansion)
        window = self.kernel_size, self.strides, self.padding
        opening = []
        if self.first_kernel_size:
            opening += [parts.depthwise("first", self.first_kernel_size, 1), *parts.bn("first")]
        if self.expansion != 1:
            opening += parts.conv_bn_act("expand", inner, *(window if self.fused else (1,)))
        if self.kernel_size and not self.fused:
            opening += [*self._depthwise(parts), *parts.bn_act("depthwise")]
        self.opening = opening
        self.gate = self._gate(parts, channels, inner) if self.excitation else []

        if self.fused and self.expansion == 1:
            closing = parts.conv_bn_act("project", self.filters, *window)
        else:
            closing = [*parts.conv("project", self.filters, 1), *parts.bn("project")]
        has_sum = self.shortcut and self.strides == 1 and channels == self.filters
        self.closing = [*closing, *parts.drop_path(self.drop_path if has_sum else 0)]
        self.merge = parts.make(layers.Add, "add") if has_sum else None

    def _depthwise(self, parts: Parts) -> list[layers.Layer]:
        if self.padding == "same" or self.strides == 1:
            return [parts.depthwise("depthwise", self.kernel_size, self.strides)]
        return [
            parts.spatial(layers.ZeroPadding2D, "depthwise_pad", self.kernel_size // 2),
            parts.depthwise("depthwise", self.kernel_size, self.strides, padding="valid"),
        ]

    def _gate(self, parts: Parts, channels: int, inner: int) -> list[layers.Layer]:
        if self.excitation == "mobilenet":
            hidden, activation, ending = rounded_width(inner / 4), "relu", "hard_sigmoid"
        else:
            hidden, activation, ending = max(1, channels // 4), "swish", "sigmoid"
        return [
            parts.spatial(layers.GlobalAveragePooling2D, "se_squeeze", keepdims=True),
            parts.dense("se_reduce", hidden, activation=activation),
            parts.dense("se_expand", inner, activation=ending),
            parts.make(layers.Multiply, "se_excite"),
        ]

    def _wire(self, x: KerasTensor) -> KerasTensor:
        y = chain(self.opening, x)
        if self.gate:
            y = excite(self.gate, y)
        y = chain(self.closing, y)
        return y if self.merge is None else self.merge([x, y])
