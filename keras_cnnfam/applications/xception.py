"""Xception: Chollet, "Deep Learning with Depthwise Separable Convolutions" (2017)."""

from dataclasses import dataclass, replace

from keras import KerasTensor, initializers, layers

from keras_cnnfam._support.errors import require_choice, require_number
from keras_cnnfam.applications.constructors import application, named
from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input
from keras_cnnfam.applications.network import CENTRED_INPUT, NormalizedNetwork, mark_level
from keras_cnnfam.layers.inverted_residual import PADDINGS
from keras_cnnfam.layers.parts import SLIM_BN_EPSILON, TORCH_BN_MOMENTUM, Parts, chain

__all__ = ["Xception", "decode_predictions", "preprocess_input"]

# The widths of the separable convolutions of blocks 2 to 13. One with two of them halves the map.
_BLOCKS = ((128, 128), (256, 256), (728, 728), *[(728, 728, 728)] * 8, (728, 1024))


@dataclass(kw_only=True)
class XceptionConfig(NormalizedNetwork):
    """Xception (Chollet 2017).

    Args:
        dropout: Rate before the classifier. The paper's recipe has 0.5.
        drop_path: Chance that an image skips a block's branch in training. It rises from 0 at the
            first block to this at the last.
        padding: Of the pools: TensorFlow's "same", or "symmetric", as in PyTorch.
        bn_momentum: Momentum of the moving statistics.
        bn_epsilon: Added to the variance.
    """

    dropout: float = 0.0
    drop_path: float = 0.0
    padding: str = "same"
    bn_momentum: float = TORCH_BN_MOMENTUM
    bn_epsilon: float = SLIM_BN_EPSILON

    name, input = "xception", replace(CENTRED_INPUT.sized(299), min_size=71)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("drop_path", self.drop_path, at_least=0, below=1)
        require_choice("padding", self.padding, PADDINGS)

    def parts(self, prefix: str) -> Parts:
        return replace(super().parts(prefix), initializer=initializers.GlorotUniform)

    def body(self, x: KerasTensor, parts: Parts) -> KerasTensor:
        for number, (filters, strides) in enumerate(((32, 2), (64, 1)), 1):
            own = _for_layer(f"block1_conv{number}", parts)
            x = chain(own.conv_bn_act("", filters, 3, strides, "valid"), x)
        level = 1
        for number, widths in enumerate(_BLOCKS, 2):
            if len(widths) == 2:
                x, level = mark_level(level, x, parts), level + 1
            x = self._block(number, widths, x, parts)
        for number, filters in enumerate((1536, 2048), 1):
            own = _for_layer(f"block14_sepconv{number}", parts)
            x = chain([*_separable(filters, own), own.act("")], x)
        return mark_level(level, x, parts)

    def _block(
        self, number: int, widths: tuple[int, ...], x: KerasTensor, parts: Parts
    ) -> KerasTensor:
        block, branch, shortcut = replace(parts, prefix=f"{parts.prefix}block{number}_"), [], []
        for index, filters in enumerate(widths, 1):
            own = _for_layer(f"sepconv{index}", block)
            if (number, index) != (2, 1):  # The stem has just ended in a ReLU.
                branch.append(own.act(""))
            branch += _separable(filters, own)
        if len(widths) == 2:
            branch += self._pool(block)
            shortcut = [*block.conv("shortcut", widths[-1], 1, 2), *block.bn("shortcut")]
        branch += block.drop_path(self.drop_path * (number - 2) / (len(_BLOCKS) - 1))
        return block.make(layers.Add, "add")([chain(shortcut, x), chain(branch, x)])

    def _pool(self, parts: Parts) -> list[layers.Layer]:
        if self.padding == "same":
            return [parts.spatial(layers.MaxPooling2D, "pool", 3, 2, "same")]
        # The maps have negative values, so a border of zeros would win some maxima.
        everywhere = parts.spatial(layers.MaxPooling2D, "pool_everywhere", 3, 1, "same")
        return [everywhere, *parts.subsample("pool", 2)]


def _for_layer(name: str, parts: Parts) -> Parts:
    """Return parts that call a convolution `name`, and its followers `name_bn` and `name_act`."""
    return replace(parts, prefix=parts.prefix + name, renamed={"_conv": "", "_relu": "_act"})


def _separable(filters: int, parts: Parts) -> list[layers.Layer]:
    return [parts.depthwise("_depthwise", 3, 1), *parts.conv("", filters, 1), *parts.bn("")]


Xception = named("Xception", application()(XceptionConfig))
