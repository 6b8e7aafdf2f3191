"""A factory for the stock layers that blocks, stems and heads are made of."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import keras
from keras import KerasTensor, initializers, layers, ops

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.layers import cpu_conv, cpu_elementwise
from keras_cnnfam.layers.batch_norm import BatchNormalization
from keras_cnnfam.layers.drop_path import PER_EXAMPLE

TORCH_BN_MOMENTUM = 0.9
TORCH_BN_EPSILON = 1e-5
SLIM_BN_EPSILON = 1e-3

# Functions, since one initializer object gives every kernel of a shape the same values.
InitializerFactory = Callable[[], initializers.Initializer]
Activation = str | Callable[..., Any]

_RELU_CEILINGS: dict[Activation, float | None] = {"relu": None, "relu6": 6.0}
_SET_BY_BLOCK = ("name", "dtype", "trainable")


def read_activation(given: Any) -> Activation:
    """Check a Keras activation: a name, a function, a layer, or the saved form of one."""
    try:
        found = keras.activations.get(given)
    except (TypeError, ValueError) as error:
        raise UsageError(f"The activation {given!r} is not a Keras one.") from error
    return given if isinstance(given, str) else found


def he_fan_out() -> initializers.Initializer:
    """Return Torch's He initialiser. Keras's `he_normal` differs: it is truncated and fan-in."""
    return initializers.VarianceScaling(2.0, "fan_out", "untruncated_normal")


def torch_linear() -> initializers.Initializer:
    """Return Torch's initialiser for a dense layer: uniform within 1 / sqrt(fan_in)."""
    return initializers.VarianceScaling(1 / 3, "fan_in", "uniform")


def caffe_xavier() -> initializers.Initializer:
    """Return Caffe's "xavier" filler.

    It counts the fan-in alone, so it is LeCun's and not Glorot's.
    """
    return initializers.LecunUniform()


def small_normal() -> initializers.Initializer:
    return initializers.RandomNormal(stddev=0.01)


def slim_truncated_normal() -> initializers.Initializer:
    return initializers.TruncatedNormal(stddev=0.09)


def chain(sequence: Iterable[layers.Layer], x: KerasTensor) -> KerasTensor:
    for layer in sequence:
        x = layer(x)
    return x


@dataclass
class Parts:
    """Makes layers that share a name prefix, an initialiser and BN constants.

    With `batch_norm=False`, BN layers are left out and convolutions get biases in their place.
    `renamed` gives some layers other names, such as those of keras.applications.
    """

    prefix: str = ""
    initializer: InitializerFactory = he_fan_out
    initial_bias: float = 0.0
    activation: Activation = "relu"
    batch_norm: bool = True
    bn_scale: bool = True
    bn_momentum: float = TORCH_BN_MOMENTUM
    bn_epsilon: float = TORCH_BN_EPSILON
    layer_options: dict[str, Any] = field(default_factory=dict)
    renamed: Mapping[str, str] = field(default_factory=dict)
    made: list[layers.Layer] = field(default_factory=list)
    taps: list[KerasTensor] = field(default_factory=list)  # where auxiliary heads may attach
    first_conv_fixes: list[Any] = field(default_factory=list)  # the images, and a border's kernel

    def make(self, layer_class: type, name: str, *args: Any, **kwargs: Any) -> keras.Layer:
        name = self.prefix + self.renamed.get(name, name)
        layer = layer_class(*args, name=name, **(self.layer_options | kwargs))
        self.made.append(layer)
        return layer

    def spatial(self, layer_class: type, name: str, *args: Any, **kwargs: Any) -> keras.Layer:
        """Make a channels-last layer, which would otherwise follow Keras's global data format."""
        return self.make(layer_class, name, *args, data_format="channels_last", **kwargs)

    def conv(
        self,
        name: str,
        filters: int,
        kernel_size: int | tuple[int, int],
        strides: int = 1,
        padding: str = "symmetric",
        use_bias: bool = False,
        **kwargs: Any,
    ) -> list[layers.Layer]:
        """Make a convolution.

        "symmetric" pads `kernel_size // 2` on every side, as Caffe and Torch do. Keras's "same" is
        that only at stride 1: when strided, it pads more at the bottom right.
        """
        pad = []
        if padding == "symmetric":
            padding = "same" if strides == 1 else "valid"
            if strides > 1 and isinstance(kernel_size, int) and kernel_size > 1:
                pad = [self.spatial(layers.ZeroPadding2D, f"{name}_pad", kernel_size // 2)]
        conv = self.spatial(
            cpu_conv.Conv2D,
            f"{name}_conv",
            filters,
            kernel_size,
            strides=strides,
            padding=padding,
            use_bias=use_bias or not self.batch_norm,
            **(self._initializers() | kwargs),
        )
        return [*pad, conv, *(self._border_fix(name, conv) if self.first_conv_fixes else [])]

    def _border_fix(self, name: str, conv: layers.Layer) -> list[Any]:
        """Take back what a constant image would add through `kernel`, where it is only padding."""
        images, kernel = self.first_conv_fixes.pop()
        inside = ops.ones_like(images, "float32")
        pads = [x.padding for x in self.made if isinstance(x, layers.ZeroPadding2D)]
        if not pads and conv.padding == "valid":
            return []
        inside = ops.pad(inside, ((0, 0), *pads[0], (0, 0))) if pads else inside
        reached = ops.conv(inside, kernel, conv.strides, conv.padding, "channels_last")
        add = self.make(layers.Add, f"{name}_border")
        return [lambda x: add([x, reached - kernel.sum(axis=(0, 1, 2))])]

    def depthwise(self, name: str, kernel_size: int, strides: int, **kwargs: Any) -> layers.Layer:
        options = {
            "padding": "same",
            "use_bias": False,
            "depthwise_initializer": self.initializer(),
        }
        return self.spatial(
            cpu_conv.DepthwiseConv2D, f"{name}_conv", kernel_size, strides, **(options | kwargs)
        )

    def dense(self, name: str, units: int, **kwargs: Any) -> layers.Layer:
        return self.make(layers.Dense, name, units, **(self._initializers() | kwargs))

    def bn(self, name: str) -> list[layers.Layer]:
        options = {"momentum": self.bn_momentum, "epsilon": self.bn_epsilon, "scale": self.bn_scale}
        return [self.make(BatchNormalization, f"{name}_bn", **options)] if self.batch_norm else []

    def act(self, name: str) -> layers.Layer:
        """Make the activation, as a layer of its own."""
        if self.activation in _RELU_CEILINGS:
            return self.make(layers.ReLU, f"{name}_relu", _RELU_CEILINGS[self.activation])
        if not isinstance(self.activation, keras.Layer):
            return self.make(cpu_elementwise.Activation, f"{name}_activation", self.activation)
        # A copy for each place, since it may have weights.
        own = {k: v for k, v in self.activation.get_config().items() if k not in _SET_BY_BLOCK}
        return self.make(type(self.activation), f"{name}_activation", **own)

    def bn_act(self, name: str) -> list[layers.Layer]:
        return [*self.bn(name), self.act(name)]

    def conv_bn_act(self, name: str, *args: Any, **kwargs: Any) -> list[layers.Layer]:
        return [*self.conv(name, *args, **kwargs), *self.bn_act(name)]

    def scale(self, name: str, factor: float) -> list[layers.Layer]:
        return [] if factor == 1 else [self.make(layers.Rescaling, f"{name}_scale", factor)]

    def subsample(self, name: str, strides: int) -> list[layers.Layer]:
        """Make the layers that keep every `strides`-th pixel, from the first."""
        return [self.spatial(layers.MaxPooling2D, name, 1, strides)] if strides > 1 else []

    def pad_channels(self, name: str, before: int, after: int) -> layers.Layer:
        # Told that the data is channels-first, this stock layer pads our channel axis.
        return self.make(layers.ZeroPadding2D, name, ((0, 0), (before, after)), "channels_first")

    def dropout(self, name: str, rate: float) -> list[layers.Layer]:
        return [self.make(layers.Dropout, f"{name}_dropout", rate)] if rate else []

    def drop_path(self, rate: float) -> list[layers.Layer]:
        """Make the layer that drops a whole residual branch, for each image by itself."""
        return [self.make(layers.Dropout, "drop", rate, noise_shape=PER_EXAMPLE)] if rate else []

    def max_pool(self, name: str, style: str) -> list[layers.Layer]:
        """Return the layers of a 3x3 max pool of stride 2, padded as Torch or Caffe does.

        Torch pads every side. Caffe rounds the output size up, which one more row and column
        reproduce for even, odd and unknown sizes alike. The border is zeros, so the maps must
        not be negative.
        """
        border = {"torch": 1, "caffe": ((0, 1), (0, 1))}[style]
        return [
            self.spatial(layers.ZeroPadding2D, f"{name}_pad", border),
            self.spatial(layers.MaxPooling2D, name, 3, strides=2),
        ]

    def _initializers(self) -> dict[str, Any]:
        bias = initializers.Constant(self.initial_bias) if self.initial_bias else "zeros"
        return {"kernel_initializer": self.initializer(), "bias_initializer": bias}
