"""ResNet's units (He et al. 2015), in the original and the pre-activation order (2016)."""

from typing import Any

from keras import KerasTensor, layers

from keras_cnnfam.errors import UsageError, require_choice, require_int
from keras_cnnfam.layers.block import Block, serializable
from keras_cnnfam.layers.parts import TORCH_BN_EPSILON, TORCH_BN_MOMENTUM, Parts, chain

SHORTCUTS = ("A", "B", "C", "none")
STRIDE_POSITIONS = ("1x1", "3x3")
BOTTLENECK_EXPANSION = 4


class _ResidualUnit(Block):
    def __init__(
        self,
        filters: int,
        strides: int = 1,
        *,
        shortcut: str = "B",
        ordering: str = "original",
        entry: str = "auto",
        bn_momentum: float = TORCH_BN_MOMENTUM,
        bn_epsilon: float = TORCH_BN_EPSILON,
        **kwargs: Any,
    ) -> None:
        require_int("filters", filters)
        require_int("strides", strides)
        require_choice("shortcut", shortcut, SHORTCUTS)
        require_choice("ordering", ordering, ("original", "preactivation"))
        require_choice("entry", entry, ("auto", "shared", "activated"))
        settings = {
            "filters": filters,
            "strides": strides,
            "shortcut": shortcut,
            "ordering": ordering,
            "entry": entry,
            "bn_momentum": bn_momentum,
            "bn_epsilon": bn_epsilon,
        }
        super().__init__(settings, **kwargs)
        self._use_batch_norm(bn_momentum, bn_epsilon)
        self.filters, self.strides = filters, strides
        self.shortcut, self.ordering, self.entry = shortcut, ordering, entry

    def _convolutions(self) -> list[tuple[int, int, int]]:
        """Filters, kernel size and stride of each convolution in the branch."""
        raise NotImplementedError

    def _create(self, parts: Parts, channels: int) -> None:
        convolutions = self._convolutions()
        width = convolutions[-1][0]
        changes_shape = self.strides > 1 or channels != width
        is_original = self.ordering == "original"

        shared, branch = [], []
        if not is_original and self.entry != "activated":
            if changes_shape or self.entry == "shared":
                shared = parts.bn_relu("preact")
            else:
                branch = parts.bn_relu("preact")
        for number, convolution in enumerate(convolutions, 1):
            branch += parts.conv(str(number), *convolution)
            if number < len(convolutions):
                branch += parts.bn_relu(str(number))
            elif is_original:
                branch.append(parts.bn(str(number)))
        self.shared, self.branch = shared, branch

        if self.shortcut == "C" or (self.shortcut == "B" and changes_shape):
            projection = parts.conv("shortcut", width, 1, self.strides)
            self.bypass = [*projection, parts.bn("shortcut")] if is_original else projection
        elif self.shortcut == "A":
            self.bypass = self._subsample_and_pad(parts, channels, width)
        else:
            self.bypass = []
        self.merge = None if self.shortcut == "none" else parts.make(layers.Add, "add")
        self.after = [parts.relu("out")] if is_original else []

    def _subsample_and_pad(self, parts: Parts, channels: int, width: int) -> list[layers.Layer]:
        if width < channels:
            raise UsageError(
                f"Shortcut 'A' can only add channels, and {self.name} goes from {channels} to "
                f"{width}. Use shortcut='B'."
            )
        steps = []
        if self.strides > 1:
            steps.append(parts.spatial(layers.MaxPooling2D, "shortcut_pool", 1, self.strides))
        if width > channels:
            # Told that the data is channels-first, this stock layer pads our channel axis.
            border = ((0, 0), (0, width - channels))
            steps.append(parts.make(layers.ZeroPadding2D, "shortcut_pad", border, "channels_first"))
        return steps

    def _wire(self, x: KerasTensor) -> KerasTensor:
        x = chain(self.shared, x)
        y = chain(self.branch, x)
        if self.merge is not None:
            y = self.merge([chain(self.bypass, x), y])
        return chain(self.after, y)


@serializable
class ResidualBlock(_ResidualUnit):
    """Two 3x3 convolutions and a shortcut.

    Args:
        filters: Width of both convolutions.
        strides: Stride of the first convolution and of the shortcut.
        shortcut: Where the shape changes, "A" subsamples and appends zero channels and "B"
            projects. "C" always projects. "none" is the plain twin, without a sum.
        ordering: "original" (conv, BN, ReLU) or "preactivation" (BN, ReLU, conv).
        entry: What a pre-activation unit's first BN-ReLU feeds. "auto": the branch, and the
            shortcut too where the shape changes. "shared": always both. "activated": the input
            has already been through one, so it is left out.
        bn_momentum: Momentum of the moving statistics.
        bn_epsilon: Added to the variance.
    """

    def _convolutions(self) -> list[tuple[int, int, int]]:
        return [(self.filters, 3, self.strides), (self.filters, 3, 1)]


@serializable
class BottleneckBlock(_ResidualUnit):
    """1x1, 3x3 and 1x1 convolutions and a shortcut. The output has `4 * filters` channels.

    Args:
        stride_in: The convolution that strides: the first "1x1" (the paper) or the "3x3"
            (known as v1.5). The other arguments are those of `ResidualBlock`.
    """

    def __init__(
        self, filters: int, strides: int = 1, *, stride_in: str = "1x1", **kwargs: Any
    ) -> None:
        require_choice("stride_in", stride_in, STRIDE_POSITIONS)
        super().__init__(filters, strides, **kwargs)
        self.stride_in = stride_in

    def _convolutions(self) -> list[tuple[int, int, int]]:
        first, second = (self.strides, 1) if self.stride_in == "1x1" else (1, self.strides)
        width = BOTTLENECK_EXPANSION * self.filters
        return [(self.filters, 1, first), (self.filters, 3, second), (width, 1, 1)]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"stride_in": self.stride_in}
