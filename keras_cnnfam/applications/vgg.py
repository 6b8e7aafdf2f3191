"""VGG: Simonyan and Zisserman, "Very Deep Convolutional Networks" (2015)."""

from dataclasses import dataclass, replace

from keras import KerasTensor, initializers, layers

from keras_cnnfam._support.errors import require_bool, require_choice
from keras_cnnfam.applications.constructors import Constructor, application, named
from keras_cnnfam.applications.heads import hidden_dense
from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input
from keras_cnnfam.applications.network import CAFFE_INPUT, DescribedNetwork, mark_level
from keras_cnnfam.layers.parts import TORCH_BN_MOMENTUM, Parts, chain

__all__ = ["VGG11", "VGG13", "VGG16", "VGG19", "decode_predictions", "preprocess_input"]

_WIDTHS = (64, 128, 256, 512, 512)
# The kernel sizes in each stage, by the paper's letters.
_CONFIGS = {
    "A": ((3,),) * 2 + ((3, 3),) * 3,
    "B": ((3, 3),) * 5,
    "C": ((3, 3),) * 2 + ((3, 3, 1),) * 3,
    "D": ((3, 3),) * 2 + ((3, 3, 3),) * 3,
    "E": ((3, 3),) * 2 + ((3, 3, 3, 3),) * 3,
}


@dataclass(kw_only=True)
class VGGConfig(DescribedNetwork):
    kernels: tuple[tuple[int, ...], ...]
    batch_norm: bool
    dropout: float

    def __post_init__(self) -> None:
        super().__post_init__()
        require_bool("batch_norm", self.batch_norm)

    def parts(self, prefix: str) -> Parts:
        glorot = initializers.GlorotUniform
        return replace(super().parts(prefix), initializer=glorot, batch_norm=self.batch_norm)

    def top_needs_size(self) -> bool:
        return True

    def body(self, x: KerasTensor, parts: Parts) -> KerasTensor:
        for level, (width, kernels) in enumerate(zip(_WIDTHS, self.kernels, strict=True)):
            for number, size in enumerate(kernels, 1):
                name = f"block{level + 1}_{number}"
                x = chain(parts.conv_bn_act(name, width, size), x)
            pool = parts.spatial(layers.MaxPooling2D, f"block{level + 1}_pool", 2)
            x = pool(mark_level(level, x, parts))
        return mark_level(len(_WIDTHS), x, parts)

    def head(self, x: KerasTensor, classes: int, parts: Parts) -> KerasTensor:
        steps = [
            parts.spatial(layers.Flatten, "flatten"),
            *hidden_dense("fc1", 4096, self.dropout, parts),
            *hidden_dense("fc2", 4096, self.dropout, parts),
            parts.dense("logits", classes),
        ]
        return chain(steps, x)


def _constructor(depth: int, *letters: str) -> Constructor:
    @application()
    def construct(
        *,
        config: str = letters[0],
        batch_norm: bool = False,
        dropout: float = 0.5,
        bn_momentum: float = TORCH_BN_MOMENTUM,
    ) -> VGGConfig:
        """VGG (Simonyan and Zisserman 2015).

        Args:
            config: The paper's letter. Only VGG-16 has a choice: "D", or "C" with its three 1x1
                convolutions.
            batch_norm: Put BN after every convolution, as torchvision's `_bn` nets do.
            dropout: Rate after the two hidden dense layers.
            bn_momentum: Momentum of the moving statistics.
        """
        require_choice("config", config, letters)
        return VGGConfig(
            name=f"vgg{depth}{'_c' if config == 'C' else ''}{'_bn' if batch_norm else ''}",
            input=CAFFE_INPUT,
            kernels=_CONFIGS[config],
            batch_norm=batch_norm,
            dropout=dropout,
            bn_momentum=bn_momentum,
        )

    return named(f"VGG{depth}", construct)


VGG11 = _constructor(11, "A")
VGG13 = _constructor(13, "B")
VGG16 = _constructor(16, "D", "C")
VGG19 = _constructor(19, "E")
