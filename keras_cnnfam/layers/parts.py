"""A factory for the stock layers that blocks, stems and heads are made of."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import keras
from keras import KerasTensor, initializers, layers

from keras_cnnfam.layers.batch_norm import BatchNormalization

TORCH_BN_MOMENTUM = 0.9
TORCH_BN_EPSILON = 1e-5
SLIM_BN_MOMENTUM = 0.9997
SLIM_BN_EPSILON = 1e-3

# Functions, since one initializer object gives every kernel of a shape the same values.
InitializerFactory = Callable[[], initializers.Initializer]


def he_fan_out() -> initializers.Initializer:
    """He initialisation as the Torch releases have it; `he_normal` is truncated and fan-in."""
    return initializers.VarianceScaling(2.0, "fan_out", "untruncated_normal")


def torch_linear() -> initializers.Initializer:
    """Uniform within 1 / sqrt(fan_in)."""
    return initializers.VarianceScaling(1 / 3, "fan_in", "uniform")


def caffe_xavier() -> initializers.Initializer:
    """Caffe's "xavier" filler counts the fan-in alone, so it is LeCun's and not Glorot's."""
    return initializers.LecunUniform()


def slim_truncated_normal() -> initializers.Initializer:
    return initializers.TruncatedNormal(stddev=0.09)


def chain(sequence: Iterable[layers.Layer], x: KerasTensor) -> KerasTensor:
    for layer in sequence:
        x = layer(x)
    return x


@dataclass
class Parts:
    """Makes layers that share a name prefix, an initialiser and BN constants."""

    prefix: str = ""
    initializer: InitializerFactory = he_fan_out
    bn_momentum: float = TORCH_BN_MOMENTUM
    bn_epsilon: float = TORCH_BN_EPSILON
    layer_options: dict[str, Any] = field(default_factory=dict)
    made: list[layers.Layer] = field(default_factory=list)

    def make(self, layer_class: type, name: str, *args: Any, **kwargs: Any) -> keras.Layer:
        layer = layer_class(*args, name=self.prefix + name, **(self.layer_options | kwargs))
        self.made.append(layer)
        return layer

    def spatial(self, layer_class: type, name: str, *args: Any, **kwargs: Any) -> keras.Layer:
        """Like `make`, for a layer that would otherwise follow Keras's global data format."""
        return self.make(layer_class, name, *args, data_format="channels_last", **kwargs)

    def conv(
        self,
        name: str,
        filters: int,
        kernel_size: int,
        strides: int = 1,
        padding: str = "symmetric",
        use_bias: bool = False,
    ) -> list[layers.Layer]:
        """A convolution. "symmetric" pads `kernel_size // 2` on every side, as Caffe and Torch do.

        Keras's "same" is that only at stride 1: when strided, it pads more at the bottom right.
        """
        pad = []
        if padding == "symmetric":
            padding = "same" if strides == 1 else "valid"
            if strides > 1 and kernel_size > 1:
                pad = [self.spatial(layers.ZeroPadding2D, f"{name}_pad", kernel_size // 2)]
        conv = self.spatial(
            layers.Conv2D,
            f"{name}_conv",
            filters,
            kernel_size,
            strides=strides,
            padding=padding,
            use_bias=use_bias,
            kernel_initializer=self.initializer(),
        )
        return [*pad, conv]

    def bn(self, name: str) -> layers.Layer:
        return self.make(
            BatchNormalization, f"{name}_bn", momentum=self.bn_momentum, epsilon=self.bn_epsilon
        )

    def relu(self, name: str, max_value: float | None = None) -> layers.Layer:
        return self.make(layers.ReLU, f"{name}_relu", max_value=max_value)

    def bn_relu(self, name: str, max_value: float | None = None) -> list[layers.Layer]:
        return [self.bn(name), self.relu(name, max_value)]

    def dropout(self, name: str, rate: float) -> list[layers.Layer]:
        return [self.make(layers.Dropout, f"{name}_dropout", rate)] if rate else []

    def max_pool(self, name: str, style: str) -> list[layers.Layer]:
        """3x3/2 max pooling of non-negative maps, for which zeros are as good a border as -inf.

        Torch pads every side. Caffe rounds the output size up, which one more row and column
        reproduce for even, odd and unknown sizes alike.
        """
        border = {"torch": 1, "caffe": ((0, 1), (0, 1))}[style]
        return [
            self.spatial(layers.ZeroPadding2D, f"{name}_pad", border),
            self.spatial(layers.MaxPooling2D, name, 3, strides=2),
        ]
