"""ConvNeXt's block (Liu et al. 2022)."""

from typing import Any

from keras import KerasTensor, initializers, layers

from keras_cnnfam._support.errors import require_int, require_number
from keras_cnnfam.layers.block import Block, serializable
from keras_cnnfam.layers.cpu_elementwise import LayerNormalization
from keras_cnnfam.layers.parts import Activation, Parts, chain
from keras_cnnfam.layers.stand_in import stand_in

_EPSILON = 1e-6
_EXPANSION = 4
_BY_CHANNEL = "nhwc,c->nhwc"


@stand_in
class EinsumDense(layers.EinsumDense):
    """A learnt factor on each channel, saved as the one stock layer that can hold it."""

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        return inputs * self.kernel

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape


def convnext_normal() -> initializers.Initializer:
    """Return the authors' initialiser. They truncate it at 2, which is a hundred deviations."""
    return initializers.RandomNormal(stddev=0.02)


def layer_norm(parts: Parts, name: str) -> layers.Layer:
    return parts.make(LayerNormalization, name, epsilon=_EPSILON)


@serializable
class ConvNeXtBlock(Block):
    """A 7x7 depthwise convolution, layer normalisation and two dense layers, added to the input.

    Args:
        kernel_size: Of the depthwise convolution.
        layer_scale: Where the learnt factor on each channel of the branch starts.
        drop_path: Chance that an image skips the branch in training.
        activation: Between the dense layers: any Keras activation.
        **kwargs: Those of any layer, such as `name`.

    Example:
        maps = keras.Input((8, 8, 16))
        outputs = cf.layers.ConvNeXtBlock(drop_path=0.1)(maps)
    """

    def __init__(
        self,
        kernel_size: int = 7,
        *,
        layer_scale: float = 1e-6,
        drop_path: float = 0.0,
        activation: Activation = "gelu",
        **kwargs: Any,
    ) -> None:
        require_int("kernel_size", kernel_size)
        require_number("layer_scale", layer_scale, at_least=0)
        require_number("drop_path", drop_path, at_least=0, below=1)
        super().__init__(activation=activation, **kwargs)
        self._parts.initializer = convnext_normal
        self._parts.renamed = {"hidden_activation": "gelu", "drop": "stochastic_depth"}
        self.kernel_size, self.layer_scale, self.drop_path = kernel_size, layer_scale, drop_path

    def _create(self, parts: Parts, channels: int) -> None:
        self.branch = [
            parts.depthwise("depthwise", self.kernel_size, 1, use_bias=True),
            layer_norm(parts, "layernorm"),
            parts.dense("pointwise_conv_1", _EXPANSION * channels),
            parts.act("hidden"),
            parts.dense("pointwise_conv_2", channels),
            parts.make(
                EinsumDense,
                "layer_scale",
                _BY_CHANNEL,
                (None, None, channels),
                kernel_initializer=initializers.Constant(self.layer_scale),
            ),
            *(parts.drop_path(self.drop_path) or [parts.make(layers.Activation, "identity", None)]),
        ]
        self.merge = parts.make(layers.Add, "add")

    def _wire(self, x: KerasTensor) -> KerasTensor:
        return self.merge([x, chain(self.branch, x)])
