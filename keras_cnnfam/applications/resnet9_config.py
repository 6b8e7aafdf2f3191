"""ResNet-9: Page, "How to Train Your ResNet" (2018)."""

from dataclasses import dataclass, replace

from keras import KerasTensor, layers

from keras_cnnfam._support.errors import require_int
from keras_cnnfam.applications.network import CIFAR_INPUT, NormalizedNetwork, mark_level
from keras_cnnfam.layers.parts import TORCH_BN_MOMENTUM, Parts, chain, torch_linear
from keras_cnnfam.layers.residual import ResidualBlock

_STAGES, _STAGES_WITH_A_UNIT = (1, 2, 3), (1, 3)
_SCORE_SCALE = 0.125  # the maxima are large, and would make the first guesses too sure


@dataclass(kw_only=True)
class ResNet9Config(NormalizedNetwork):
    """A wide, shallow ResNet for 32x32 images (Page 2018), made to train in few epochs.

    Args:
        width: Filters in the stem. Each of the three stages doubles them.
        bn_momentum: Momentum of the moving statistics.
    """

    width: int = 64
    bn_momentum: float = TORCH_BN_MOMENTUM

    def __post_init__(self) -> None:
        super().__post_init__()
        require_int("width", self.width)
        self.name, self.input = "resnet9", replace(CIFAR_INPUT, min_size=2 ** len(_STAGES))

    def body(self, x: KerasTensor, parts: Parts) -> KerasTensor:
        x = mark_level(0, chain(parts.conv_bn_act("stem", self.width, 3), x), parts)
        for stage in _STAGES:
            name, filters = f"stage{stage}", self.width * 2**stage
            conv = parts.conv(name, filters, 3)
            pool = parts.spatial(layers.MaxPooling2D, f"{name}_pool", 2)
            x = chain([*conv, pool, *parts.bn_act(name)], x)
            if stage in _STAGES_WITH_A_UNIT:
                options = self.block_options(f"{name}_block1", parts)
                x = ResidualBlock(filters, ordering="relu_before_add", **options).inline(x)
            x = mark_level(stage, x, parts)
        return x

    def head(self, x: KerasTensor, classes: int, parts: Parts) -> KerasTensor:
        steps = [
            parts.spatial(layers.GlobalMaxPooling2D, "max_pool"),
            *parts.scale("head", _SCORE_SCALE),
            parts.dense("logits", classes, use_bias=False, kernel_initializer=torch_linear()),
        ]
        return chain(steps, x)
