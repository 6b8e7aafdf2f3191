"""SqueezeNet's Fire module (Iandola et al. 2016)."""

from typing import Any

from keras import KerasTensor, layers

from keras_cnnfam._support.errors import UsageError, require_choice, require_int
from keras_cnnfam.layers.block import Block, serializable
from keras_cnnfam.layers.parts import Parts, caffe_xavier, chain

BYPASSES = (None, "simple", "complex")


@serializable
class Fire(Block):
    """SqueezeNet's module: a narrow 1x1 convolution, then 1x1 and 3x3 ones side by side.

    Args:
        squeeze: Filters of the squeeze convolution.
        expand_1x1: Filters of the 1x1 expand convolution; they come first in the output.
        expand_3x3: Filters of the 3x3 expand convolution. One of the two counts may be 0.
        bypass: "simple" adds the input to the output; "complex" adds a 1x1 convolution of it.
        **kwargs: `activation`, which is a Keras name, a function or a layer; and those of any
            layer.

    Example:
        maps = keras.Input((8, 8, 16))
        outputs = cf.layers.Fire(4, 8, 8, bypass="simple")(maps)
    """

    def __init__(
        self,
        squeeze: int,
        expand_1x1: int,
        expand_3x3: int,
        *,
        bypass: str | None = None,
        **kwargs: Any,
    ) -> None:
        require_int("squeeze", squeeze)
        require_int("expand_1x1", expand_1x1, minimum=0)
        require_int("expand_3x3", expand_3x3, minimum=0)
        require_int("expand_1x1 + expand_3x3", expand_1x1 + expand_3x3)
        require_choice("bypass", bypass, BYPASSES)
        super().__init__(**kwargs)
        self._parts.initializer = caffe_xavier
        self.squeeze, self.expand_1x1, self.expand_3x3 = squeeze, expand_1x1, expand_3x3
        self.bypass = bypass

    def _create(self, parts: Parts, channels: int) -> None:
        width = self.expand_1x1 + self.expand_3x3
        if self.bypass == "simple" and channels != width:
            raise UsageError(
                f"A simple bypass needs equal widths, and {self.name} goes from {channels} to "
                f"{width} channels. Use bypass='complex', or widths that match."
            )

        def conv_act(name: str, filters: int, kernel_size: int) -> list[layers.Layer]:
            return [*parts.conv(name, filters, kernel_size, use_bias=True), parts.act(name)]

        self.narrow = conv_act("squeeze", self.squeeze, 1)
        self.branches = [
            conv_act(f"expand{size}x{size}", filters, size)
            for size, filters in ((1, self.expand_1x1), (3, self.expand_3x3))
            if filters
        ]
        self.join = parts.make(layers.Concatenate, "concat") if len(self.branches) > 1 else None
        self.projection = conv_act("bypass", width, 1) if self.bypass == "complex" else []
        self.merge = parts.make(layers.Add, "add") if self.bypass else None

    def _wire(self, x: KerasTensor) -> KerasTensor:
        squeezed = chain(self.narrow, x)
        expanded = [chain(branch, squeezed) for branch in self.branches]
        y = expanded[0] if self.join is None else self.join(expanded)
        return y if self.merge is None else self.merge([chain(self.projection, x), y])
