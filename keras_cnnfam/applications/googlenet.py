"""GoogLeNet: Szegedy et al., "Going Deeper with Convolutions" (2015)."""

from dataclasses import dataclass

from keras import KerasTensor, layers

from keras_cnnfam._support.errors import require_choice
from keras_cnnfam.applications.constructors import application, named
from keras_cnnfam.applications.heads import auxiliary_entry, hidden_dense, pooled_head
from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input
from keras_cnnfam.applications.network import CAFFE_INPUT, NormalizedNetwork, mark_level
from keras_cnnfam.layers.inception import InceptionModule, style_parts
from keras_cnnfam.layers.local_response import LocalResponseNormalization
from keras_cnnfam.layers.parts import SLIM_BN_EPSILON, TORCH_BN_MOMENTUM, Parts, chain

__all__ = ["GoogLeNet", "decode_predictions", "preprocess_input"]

# Filters of the 1x1; before and in the 3x3; before and in the 5x5; after the pool.
_STAGES = {
    3: {"a": (64, 96, 128, 16, 32, 32), "b": (128, 128, 192, 32, 96, 64)},
    4: {
        "a": (192, 96, 208, 16, 48, 64),
        "b": (160, 112, 224, 24, 64, 64),
        "c": (128, 128, 256, 24, 64, 64),
        "d": (112, 144, 288, 32, 64, 64),
        "e": (256, 160, 320, 32, 128, 128),
    },
    5: {"a": (256, 160, 320, 32, 128, 128), "b": (384, 192, 384, 48, 128, 128)},
}
_TAPPED = ("inception4a", "inception4d")


@dataclass(kw_only=True)
class GoogLeNetConfig(NormalizedNetwork):
    """GoogLeNet, the first Inception network (Szegedy et al. 2015).

    Args:
        aux_heads: Add the two auxiliary classifiers as further outputs, for training.
        aux_weight: The weight of each in the loss.
        dropout: Rate before the classifier.
        layout: "paper", or "torchvision": BN, no local response normalisation, 3x3 kernels in
            place of the 5x5, and a 2x2 last pool.
        bn_momentum: Momentum of the moving statistics, in torchvision's layout.
    """

    aux_heads: bool = False
    aux_weight: float = 0.3
    dropout: float = 0.4
    layout: str = "paper"
    bn_momentum: float = TORCH_BN_MOMENTUM

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("layout", self.layout, ("paper", "torchvision"))
        self.name, self.input, self.bn_epsilon = "googlenet", CAFFE_INPUT, SLIM_BN_EPSILON
        self.is_paper = self.layout == "paper"

    def parts(self, prefix: str) -> Parts:
        return style_parts(super().parts(prefix), batch_norm=not self.is_paper)

    def body(self, x: KerasTensor, parts: Parts) -> KerasTensor:
        x = mark_level(1, chain(parts.conv_bn_act("conv1", 64, 7, 2), x), parts)
        x = self._normalize("norm1", chain(parts.max_pool("pool1", "caffe"), x), parts)
        x = chain([*parts.conv_bn_act("conv2", 64, 1), *parts.conv_bn_act("conv3", 192, 3)], x)
        x = mark_level(2, self._normalize("norm2", x, parts), parts)
        for stage, modules in _STAGES.items():
            if stage == 5 and not self.is_paper:
                x = parts.spatial(layers.MaxPooling2D, "pool4", 2, padding="same")(x)
            else:
                x = chain(parts.max_pool(f"pool{stage - 1}", "caffe"), x)
            for letter, widths in modules.items():
                x = self._module(f"inception{stage}{letter}", widths, parts).inline(x)
                if f"inception{stage}{letter}" in _TAPPED:
                    parts.taps.append(x)
            x = mark_level(stage, x, parts)
        return x

    def head(self, x: KerasTensor, classes: int, parts: Parts) -> KerasTensor:
        return pooled_head(x, classes, self.dropout, parts)

    def auxiliary_head(self, x: KerasTensor, classes: int, parts: Parts) -> KerasTensor:
        steps = [
            parts.spatial(layers.Flatten, "flatten"),
            *hidden_dense("fc", 1024, 0.7, parts),
            parts.dense("logits", classes),
        ]
        return chain(steps, auxiliary_entry(x, parts))

    def _normalize(self, name: str, x: KerasTensor, parts: Parts) -> KerasTensor:
        if not self.is_paper:
            return x
        return LocalResponseNormalization(k=1.0, alpha=2e-5, name=parts.prefix + name).inline(x)

    def _module(self, name: str, widths: tuple[int, ...], parts: Parts) -> InceptionModule:
        direct, before_3x3, in_3x3, before_5x5, in_5x5, after_pool = widths
        branches = (
            f"1x1 {direct}",
            f"1x1 {before_3x3}, 3x3 {in_3x3}",
            f"1x1 {before_5x5}, {'5x5' if self.is_paper else '3x3'} {in_5x5}",
            f"max, 1x1 {after_pool}",
        )
        options = self.block_options(name, parts)
        return InceptionModule(branches, batch_norm=not self.is_paper, bn_scale=True, **options)


GoogLeNet = named("GoogLeNet", application()(GoogLeNetConfig))
