"""Inception v2, as TF-slim builds it: Ioffe and Szegedy, "Batch Normalization" (2015)."""

from dataclasses import dataclass

from keras import KerasTensor, layers

from keras_cnnfam.applications.constructors import application, named
from keras_cnnfam.applications.heads import pooled_head
from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input
from keras_cnnfam.applications.network import SLIM_INPUT, NormalizedNetwork, mark_level
from keras_cnnfam.layers.inception import InceptionModule, style_parts
from keras_cnnfam.layers.parts import SLIM_BN_EPSILON, TORCH_BN_MOMENTUM, Parts, chain

__all__ = ["InceptionV2", "decode_predictions", "preprocess_input"]

# Filters of the 1x1; before and in the 3x3; before and in the pair of 3x3s; after the pool.
_MODULES = {
    "3b": (64, 64, 64, 64, 96, 32),
    "3c": (64, 64, 96, 64, 96, 64),
    "4a": (0, 128, 160, 64, 96, 0),
    "4b": (224, 64, 96, 96, 128, 128),
    "4c": (192, 96, 128, 96, 128, 128),
    "4d": (160, 128, 160, 128, 160, 96),
    "4e": (96, 128, 192, 160, 192, 96),
    "5a": (0, 128, 192, 192, 256, 0),
    "5b": (352, 192, 320, 160, 224, 128),
    "5c": (352, 192, 320, 192, 224, 128),
}


@dataclass(kw_only=True)
class InceptionV2Config(NormalizedNetwork):
    """Inception v2, or BN-Inception (Ioffe and Szegedy 2015), in TF-slim's form.

    Args:
        dropout: Rate before the classifier.
        bn_momentum: Momentum of the moving statistics. Long recipes use the released 0.9997.
    """

    dropout: float = 0.2
    bn_momentum: float = TORCH_BN_MOMENTUM

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name, self.input, self.bn_epsilon = "inception_v2", SLIM_INPUT, SLIM_BN_EPSILON

    def parts(self, prefix: str) -> Parts:
        parts = style_parts(super().parts(prefix), batch_norm=True)
        parts.bn_scale = False
        return parts

    def body(self, x: KerasTensor, parts: Parts) -> KerasTensor:
        def pool(name: str) -> layers.Layer:
            return parts.spatial(layers.MaxPooling2D, name, 3, 2, "same")

        stem = [
            parts.depthwise("stem_depthwise", 7, 2, depth_multiplier=8),
            *parts.conv("stem_pointwise", 64, 1, use_bias=True),
            parts.act("stem"),
        ]
        x = pool("pool1")(mark_level(1, chain(stem, x), parts))
        x = chain([*parts.conv_bn_act("conv2", 64, 1), *parts.conv_bn_act("conv3", 192, 3)], x)
        x = pool("pool2")(mark_level(2, x, parts))
        for name, widths in _MODULES.items():
            x = mark_level(int(name[0]) - 1, x, parts) if name.endswith("a") else x
            options = self.block_options(f"mixed{name}", parts)
            x = InceptionModule(_branches(name, *widths), **options).inline(x)
        return mark_level(5, x, parts)

    def head(self, x: KerasTensor, classes: int, parts: Parts) -> KerasTensor:
        return pooled_head(x, classes, self.dropout, parts)


def _branches(name: str, *widths: int) -> list[str]:
    direct, before_one, one, before_pair, pair, after_pool = widths
    last = "3x3/2" if name.endswith("a") else "3x3"
    convolutions = [
        f"1x1 {before_one}, {last} {one} same",
        f"1x1 {before_pair}, 3x3 {pair}, {last} {pair} same",
    ]
    if name.endswith("a"):
        return [*convolutions, "max/2 same"]
    return [f"1x1 {direct}", *convolutions, f"{'max' if name == '5c' else 'avg'}, 1x1 {after_pool}"]


InceptionV2 = named("InceptionV2", application()(InceptionV2Config))
