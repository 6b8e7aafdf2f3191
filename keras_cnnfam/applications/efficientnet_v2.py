"""EfficientNetV2: Tan and Le, "Smaller Models and Faster Training" (2021)."""

from collections.abc import Mapping
from typing import ClassVar

from keras_cnnfam.applications.constructors import Constructor
from keras_cnnfam.applications.efficientnet_config import (
    EfficientNetConfig,
    Size,
    Stage,
    constructor,
    imagenet_input,
)
from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input
from keras_cnnfam.applications.network import InputSpec
from keras_cnnfam.formats.card import View

__all__ = ["EfficientNetV2B0", "EfficientNetV2B1", "EfficientNetV2B2", "EfficientNetV2B3"]
__all__ += ["EfficientNetV2L", "EfficientNetV2M", "EfficientNetV2S"]
__all__ += ["decode_predictions", "preprocess_input"]

_EXPANSIONS, _STRIDES, _FUSED_STAGES = (1, 4, 4, 4, 6, 6, 6), (1, 2, 2, 2, 1, 2, 1), 3
_LEADING = """
    include_top weights input_tensor input_shape pooling classes classifier_activation
    include_preprocessing
"""


class _Config(EfficientNetConfig):
    least_share = 0.0
    block_layer_names: ClassVar[Mapping[str, str]] = {
        **EfficientNetConfig.block_layer_names,
        "depthwise_conv": "dwconv2",
    }


def _stages(widths: tuple[int, ...], blocks: tuple[int, ...]) -> tuple[Stage, ...]:
    rows = zip(_EXPANSIONS, widths, blocks, _STRIDES, strict=False)
    return tuple(Stage(*row, fused=index < _FUSED_STAGES) for index, row in enumerate(rows))


def _whole(side: int) -> InputSpec:
    view = View(side, interpolation="bicubic")
    return InputSpec(view, (128.0,) * 3, (128.0,) * 3, min_size=32)


def _of_size(label: str, size: Size) -> Constructor:
    name = f"efficientnetv2-{label.lower()}"
    return constructor(name, f"EfficientNetV2{label}", size, _Config, _LEADING)


_BASE = _stages((16, 32, 48, 96, 112, 192), (1, 2, 2, 3, 5, 8))
_S = _stages((24, 48, 64, 128, 160, 256), (2, 4, 4, 6, 9, 15))
_M = _stages((24, 48, 80, 160, 176, 304, 512), (3, 5, 5, 7, 14, 18, 5))
_L = _stages((32, 64, 96, 192, 224, 384, 640), (4, 7, 7, 10, 19, 25, 7))

EfficientNetV2B0 = _of_size("B0", Size(32, _BASE, imagenet_input(224), dropout=0.2))
EfficientNetV2B1 = _of_size("B1", Size(32, _BASE, imagenet_input(240), 0.2, depth=1.1))
EfficientNetV2B2 = _of_size("B2", Size(32, _BASE, imagenet_input(260), 0.3, width=1.1, depth=1.2))
EfficientNetV2B3 = _of_size("B3", Size(32, _BASE, imagenet_input(300), 0.3, width=1.2, depth=1.4))
EfficientNetV2S = _of_size("S", Size(24, _S, _whole(384), dropout=0.2))
EfficientNetV2M = _of_size("M", Size(24, _M, _whole(480), dropout=0.3))
EfficientNetV2L = _of_size("L", Size(32, _L, _whole(480), dropout=0.4))
