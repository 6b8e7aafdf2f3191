"""All-CNN: Springenberg et al., "Striving for Simplicity" (2015)."""

from dataclasses import dataclass, replace

from keras import KerasTensor, layers

from keras_cnnfam._support.errors import require_bool, require_choice, require_number
from keras_cnnfam.applications.constructors import application, named
from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input
from keras_cnnfam.applications.network import CIFAR_INPUT, Network, mark_level
from keras_cnnfam.layers import reviving_relu
from keras_cnnfam.layers.parts import Parts, chain

__all__ = ["AllCNN", "decode_predictions", "preprocess_input"]

# The strides of a stage's convolutions, and whether a max pool follows them.
_VARIANTS = {
    "all": ((1, 1, 2), False),
    "strided": ((1, 2), False),
    "base": ((1, 1), True),
    "convpool": ((1, 1, 1), True),
}


@dataclass(kw_only=True)
class AllCNNConfig(Network):
    """All-CNN-C and its controls (Springenberg et al. 2015), for 32x32 images.

    Args:
        variant: "all" downsamples with a strided convolution. "strided" drops that and strides
            the one before; "base" has a max pool in its place; "convpool" keeps it unstrided
            and adds the pool.
        input_dropout: Rate on the image.
        dropout: Rate after each downsampling.
        pad_last: Pad the last 3x3 convolution, for a final map of 8x8 rather than 6x6.
        revive_classes: As for `SqueezeNet`, whose scores also pass through a ReLU.
    """

    variant: str = "all"
    input_dropout: float = 0.2
    dropout: float = 0.5
    pad_last: bool = False
    revive_classes: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name = "allcnn" if self.variant == "all" else f"allcnn_{self.variant}"
        self.input = replace(CIFAR_INPUT, min_size=12)
        require_choice("variant", self.variant, _VARIANTS)
        require_number("input_dropout", self.input_dropout, at_least=0, below=1)
        require_bool("pad_last", self.pad_last)
        require_bool("revive_classes", self.revive_classes)

    def parts(self, prefix: str) -> Parts:
        return Parts(prefix, batch_norm=False)

    def body(self, x: KerasTensor, parts: Parts) -> KerasTensor:
        strides, has_pool = _VARIANTS[self.variant]
        x = chain(parts.dropout("input", self.input_dropout), x)
        for level, width in enumerate((96, 192)):
            stage = f"block{level + 1}"
            for number, stride in enumerate(strides, 1):
                x = mark_level(level, x, parts) if stride > 1 else x
                x = chain(parts.conv_bn_act(f"{stage}_{number}", width, 3, stride), x)
            if has_pool:
                x = chain(parts.max_pool(f"{stage}_pool", "caffe"), mark_level(level, x, parts))
            x = chain(parts.dropout(stage, self.dropout), x)
        padding = "same" if self.pad_last else "valid"
        x = chain(parts.conv_bn_act("block3_1", 192, 3, padding=padding), x)
        return mark_level(2, chain(parts.conv_bn_act("block3_2", 192, 1), x), parts)

    def head(self, x: KerasTensor, classes: int, parts: Parts) -> KerasTensor:
        steps = [
            # By fan-out, a few classes would start with huge scores.
            *parts.conv("classes", classes, 1, kernel_initializer="glorot_uniform"),
            parts.make(reviving_relu.ReLU if self.revive_classes else layers.ReLU, "classes_relu"),
            parts.spatial(layers.GlobalAveragePooling2D, "logits"),
        ]
        return chain(steps, x)


AllCNN = named("AllCNN", application(classes=10)(AllCNNConfig))
