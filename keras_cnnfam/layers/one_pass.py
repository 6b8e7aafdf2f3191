"""Activations and layer normalisation whose gradients take one pass over the maps, on TensorFlow.

Op by op, each takes five to fifteen passes, and a CPU spends its time moving memory. XLA joins the
ops. It compiles only these small functions, since its convolutions are slow on a CPU.
"""

import math
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

Function = Callable[[tf.Tensor], tf.Tensor]

_compiled = tf.function(jit_compile=True, autograph=False)


def _floats(tensor: tf.Tensor) -> tf.Tensor:
    return tf.cast(tensor, tf.float32)


def _joined(function: Function) -> Function:
    return _compiled(lambda x: tf.cast(function(_floats(x)), x.dtype))


def _with_slope(function: Function, slope: Function) -> Function:
    backward = _compiled(lambda x, given: tf.cast(_floats(given) * slope(_floats(x)), x.dtype))
    return tf.custom_gradient(lambda x: (function(x), lambda upstream: backward(x, upstream)))


def _normal_below(x: tf.Tensor) -> tf.Tensor:
    return 0.5 + 0.5 * tf.math.erf(x * math.sqrt(0.5))


def _gelu_slope(x: tf.Tensor) -> tf.Tensor:
    return _normal_below(x) + x * tf.exp(-0.5 * x * x) * (2 * math.pi) ** -0.5


def _swish_slope(x: tf.Tensor) -> tf.Tensor:
    sigmoid = 0.5 + 0.5 * tf.tanh(0.5 * x)  # XLA's tanh is faster than its sigmoid.
    return sigmoid * (1 + x * (1 - sigmoid))


def _hard_swish_slope(x: tf.Tensor) -> tf.Tensor:
    return tf.where(x <= -3, 0.0, tf.where(x >= 3, 1.0, x / 3 + 0.5))


ACTIVATIONS: dict[Any, Function] = {
    keras.activations.gelu: _with_slope(_joined(lambda x: x * _normal_below(x)), _gelu_slope),
    # oneDNN has a kernel for this product, which is faster than XLA's.
    keras.activations.swish: _with_slope(lambda x: x * tf.sigmoid(x), _swish_slope),
    keras.activations.hard_swish: _with_slope(
        _joined(lambda x: x * tf.clip_by_value(x / 6 + 0.5, 0, 1)), _hard_swish_slope
    ),
}


def normalize_channels(maps: tf.Tensor, gamma: Any, beta: Any, epsilon: float) -> tf.Tensor:
    """Return the layer normalisation of each pixel, computed in float32."""

    @tf.custom_gradient
    def normalize(maps: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor) -> Any:
        outputs, mean, scale = _normalized(maps, gamma, beta, epsilon)
        return outputs, lambda upstream: _normalizing_gradients(maps, gamma, mean, scale, upstream)

    return normalize(maps, tf.convert_to_tensor(gamma), tf.convert_to_tensor(beta))


@_compiled
def _normalized(maps: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor, epsilon: float) -> Any:
    x = _floats(maps)
    mean = tf.reduce_mean(x, -1, keepdims=True)
    scale = tf.math.rsqrt(tf.reduce_mean(tf.square(x - mean), -1, keepdims=True) + epsilon)
    return tf.cast((x - mean) * scale * gamma + beta, maps.dtype), mean, scale


@_compiled
def _normalizing_gradients(
    maps: tf.Tensor, gamma: tf.Tensor, mean: tf.Tensor, scale: tf.Tensor, upstream: tf.Tensor
) -> Any:
    standard, given = (_floats(maps) - mean) * scale, _floats(upstream)
    scaled, pixels = given * gamma, (0, 1, 2)
    along = tf.reduce_mean(scaled * standard, -1, keepdims=True)
    of_maps = scale * (scaled - tf.reduce_mean(scaled, -1, keepdims=True) - standard * along)
    of_gamma, of_beta = tf.reduce_sum(given * standard, pixels), tf.reduce_sum(given, pixels)
    return tf.cast(of_maps, maps.dtype), of_gamma, of_beta
