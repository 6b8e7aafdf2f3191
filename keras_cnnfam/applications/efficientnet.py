"""EfficientNet: Tan and Le, "Rethinking Model Scaling for Convolutional Neural Networks" (2019)."""

from keras_cnnfam.applications.constructors import Constructor
from keras_cnnfam.applications.efficientnet_config import (
    EfficientNetConfig,
    Size,
    Stage,
    constructor,
    imagenet_input,
)
from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input

__all__ = ["EfficientNetB0", "EfficientNetB1", "EfficientNetB2", "EfficientNetB3"]
__all__ += ["EfficientNetB4", "EfficientNetB5", "EfficientNetB6", "EfficientNetB7"]
__all__ += ["decode_predictions", "preprocess_input"]

_STAGES = (
    Stage(1, 16, 1, 1),
    Stage(6, 24, 2, 2),
    Stage(6, 40, 2, 2, kernel_size=5),
    Stage(6, 80, 3, 2),
    Stage(6, 112, 3, 1, kernel_size=5),
    Stage(6, 192, 4, 2, kernel_size=5),
    Stage(6, 320, 1, 1),
)


def _scaled(number: int, width: float, depth: float, side: int, dropout: float) -> Constructor:
    size = Size(32, _STAGES, imagenet_input(side), dropout, width, depth)
    return constructor(f"efficientnetb{number}", f"EfficientNetB{number}", size, EfficientNetConfig)


EfficientNetB0 = _scaled(0, width=1.0, depth=1.0, side=224, dropout=0.2)
EfficientNetB1 = _scaled(1, width=1.0, depth=1.1, side=240, dropout=0.2)
EfficientNetB2 = _scaled(2, width=1.1, depth=1.2, side=260, dropout=0.3)
EfficientNetB3 = _scaled(3, width=1.2, depth=1.4, side=300, dropout=0.3)
EfficientNetB4 = _scaled(4, width=1.4, depth=1.8, side=380, dropout=0.4)
EfficientNetB5 = _scaled(5, width=1.6, depth=2.2, side=456, dropout=0.4)
EfficientNetB6 = _scaled(6, width=1.8, depth=2.6, side=528, dropout=0.5)
EfficientNetB7 = _scaled(7, width=2.0, depth=3.1, side=600, dropout=0.5)
