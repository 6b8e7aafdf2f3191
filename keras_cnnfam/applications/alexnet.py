"""AlexNet: Krizhevsky, Sutskever and Hinton, "ImageNet Classification with Deep CNNs" (2012)."""

from dataclasses import dataclass, replace

from keras import KerasTensor, layers

from keras_cnnfam._support.errors import require_choice, require_number
from keras_cnnfam.applications.constructors import application, named
from keras_cnnfam.applications.heads import hidden_dense
from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input
from keras_cnnfam.applications.network import CAFFE_INPUT, IMAGENET_INPUT, Network, mark_level
from keras_cnnfam.formats.card import View
from keras_cnnfam.layers.local_response import LocalResponseNormalization
from keras_cnnfam.layers.parts import Parts, chain, small_normal

__all__ = ["AlexNet", "decode_predictions", "preprocess_input"]

_KERNELS = (11, 5, 3, 3, 3)
_WIDTHS = {"paper": (96, 256, 384, 384, 256), "torchvision": (64, 192, 384, 256, 256)}
_INPUTS = {
    "paper": replace(CAFFE_INPUT, view=View(227, 227 / 256), min_size=39),
    "torchvision": replace(IMAGENET_INPUT, min_size=63),
}
# The paper's two GPUs each held half of these convolutions, which also start with a bias.
_SPLIT = (2, 4, 5)
_LEVEL_AFTER = {1: 2, 2: 3, 5: 4}


@dataclass(kw_only=True)
class AlexNetConfig(Network):
    """AlexNet (Krizhevsky et al. 2012), for 227x227 images by default.

    Args:
        layout: "paper", with two groups and local response normalisation, or "torchvision": a
            later net with neither, other widths, and a 224 input.
        dropout: Rate after the two hidden dense layers.
        initial_bias: Of convolutions 2, 4 and 5 and the hidden dense layers. The paper's 1
            stalled the Caffe replica, which uses 0.1.
    """

    layout: str = "paper"
    dropout: float = 0.5
    initial_bias: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("layout", self.layout, _WIDTHS)
        self.name, self.input = "alexnet", _INPUTS[self.layout]
        require_number("initial_bias", self.initial_bias, at_least=0)

    def parts(self, prefix: str) -> Parts:
        return Parts(prefix, small_normal, batch_norm=False)

    def top_needs_size(self) -> bool:
        return True

    def body(self, x: KerasTensor, parts: Parts) -> KerasTensor:
        is_paper = self.layout == "paper"
        if not is_paper:
            x = parts.spatial(layers.ZeroPadding2D, "conv1_pad", 2)(x)
        for number, (filters, size) in enumerate(
            zip(_WIDTHS[self.layout], _KERNELS, strict=True), 1
        ):
            own = replace(parts, initial_bias=self.initial_bias) if number in _SPLIT else parts
            geometry = (4, "valid") if number == 1 else (1, "same")
            groups = 2 if is_paper and number in _SPLIT else 1
            x = chain(own.conv_bn_act(f"conv{number}", filters, size, *geometry, groups=groups), x)
            if is_paper and number <= 2:
                x = LocalResponseNormalization(name=f"{parts.prefix}norm{number}").inline(x)
            if number in _LEVEL_AFTER:
                x = chain(self._pool(number, parts), mark_level(_LEVEL_AFTER[number], x, parts))
        return mark_level(5, x, parts)

    def head(self, x: KerasTensor, classes: int, parts: Parts) -> KerasTensor:
        biased = replace(parts, initial_bias=self.initial_bias)
        steps = [
            parts.spatial(layers.Flatten, "flatten"),
            *hidden_dense("fc1", 4096, self.dropout, biased),
            *hidden_dense("fc2", 4096, self.dropout, biased),
            parts.dense("logits", classes),
        ]
        return chain(steps, x)

    def _pool(self, number: int, parts: Parts) -> list[layers.Layer]:
        if self.layout == "paper":
            return parts.max_pool(f"pool{number}", "caffe")
        return [parts.spatial(layers.MaxPooling2D, f"pool{number}", 3, 2)]


AlexNet = named("AlexNet", application()(AlexNetConfig))
