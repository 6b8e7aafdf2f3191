"""A convolution or dense layer as plain TensorFlow ops on fixed weights."""

import functools
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from keras_cnnfam.layers import winograd
from keras_cnnfam.layers.cpu_conv import convolve_in_bundles, suits_winograd

CONVOLUTIONS = (layers.Conv2D, layers.DepthwiseConv2D)


@dataclass(frozen=True, eq=False)
class LinearMap:
    """Computes what `layer` does, with these weights.

    `strides` replaces the layer's own. Each output is then centred on its pixel, from the first.
    """

    layer: keras.Layer
    kernel: Any
    bias: np.ndarray
    is_for_cpu: bool
    strides: int | None = None

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        layer, x = self.layer, tf.cast(x, tf.float32)
        if isinstance(layer, layers.Dense) and len(x.shape) == 4:
            # As a convolution, which converters keep whole whatever the batch's size.
            x = tf.nn.conv2d(x, self.kernel[None, None], 1, "VALID")
            return layer.activation(tf.nn.bias_add(x, self.bias))
        if isinstance(layer, layers.Dense):
            return layer.activation(tf.matmul(x, self.kernel) + self.bias)
        if self.strides and any(borders := [side // 2 for side in layer.kernel_size]):
            x = tf.pad(x, [(0, 0), *zip(borders, borders, strict=True), (0, 0)])
        if getattr(layer, "groups", 1) == 1:
            if self.is_for_cpu and not self.strides and suits_winograd(layer, x.shape):
                x = winograd.convolve_with(x, self._for_winograd)
            else:
                x = self._convolve(x, self.kernel)
            return layer.activation(tf.nn.bias_add(x, self.bias) if self.bias.any() else x)
        if self.is_for_cpu:
            x = convolve_in_bundles(self._convolve, x, self.kernel, layer.groups)
        else:
            x = self._convolve(x, self.kernel)
        # Without oneDNN, TensorFlow fuses a BiasAdd into a kernel that refuses groups.
        return layer.activation(x + self.bias)

    @functools.cached_property
    def _for_winograd(self) -> tf.Tensor:
        with tf.init_scope():
            return winograd.prepared(self.kernel)

    def _convolve(self, x: tf.Tensor, kernel: Any) -> tf.Tensor:
        layer = self.layer
        op = tf.nn.depthwise_conv2d if isinstance(layer, layers.DepthwiseConv2D) else tf.nn.conv2d
        strides = (self.strides, self.strides) if self.strides else layer.strides
        padding = "VALID" if self.strides else layer.padding.upper()
        return op(x, kernel, (1, *strides, 1), padding, dilations=layer.dilation_rate)
