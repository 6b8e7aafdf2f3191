"""A 3x3 convolution in a quarter of the multiplications (Lavin and Gray 2016), on TensorFlow.

Each 6x6 tile of the input and each kernel is turned into 36 values of a polynomial. Their
products, one matrix product for each of the 36, are turned into 4x4 outputs.
"""

from typing import Any

import numpy as np
import tensorflow as tf
from keras import ops

_OUTPUTS, _TAPS = 4, 3
_TILE = _OUTPUTS + _TAPS - 1
# Where the polynomials are evaluated, besides infinity. These round less than 0, ±1 and ±2.
_POINTS = (0.0, 1.0, -1.0, 0.5, -2.0)


def _evaluation(coefficients: int) -> np.ndarray:
    """Return the matrix from a polynomial's coefficients to its values at the points."""
    return np.vstack([np.vander(_POINTS, coefficients, increasing=True), np.eye(coefficients)[-1]])


def _along_both_axes(matrix: np.ndarray) -> np.ndarray:
    return np.kron(matrix, matrix).astype(np.float32)


_OF_INPUTS = _along_both_axes(np.linalg.inv(_evaluation(_TILE)).T)
_OF_KERNELS = _along_both_axes(_evaluation(_TAPS))
_OF_OUTPUTS = _along_both_axes(_evaluation(_OUTPUTS))


def convolve(maps: Any, kernel: Any) -> tf.Tensor:
    """Return what `tf.nn.conv2d(maps, kernel, 1, "SAME")` does, to about 1e-5 of its size."""
    return _convolve(tf.convert_to_tensor(maps), tf.convert_to_tensor(kernel))


@tf.custom_gradient
def _convolve(maps: tf.Tensor, kernel: tf.Tensor) -> Any:
    def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        turned = tf.transpose(tf.reverse(kernel, (0, 1)), (0, 1, 3, 2))
        inputs = _mixed(_OF_INPUTS, _tiles(maps, _TILE))
        outputs = _mixed(_OF_OUTPUTS, _tiles(upstream, _OUTPUTS))
        of_kernel = _mixed(_OF_KERNELS.T, tf.matmul(inputs, outputs, transpose_a=True))
        return convolve_with(upstream, prepared(turned)), tf.reshape(of_kernel, kernel.shape)

    return convolve_with(maps, prepared(kernel)), gradients


def prepared(kernel: Any) -> tf.Tensor:
    """Return a kernel as `convolve_with` takes it, which is four times as large."""
    return _mixed(_OF_KERNELS, tf.reshape(kernel, (_TAPS**2, *kernel.shape[2:])))


def convolve_with(maps: tf.Tensor, prepared_kernel: tf.Tensor) -> tf.Tensor:
    products = tf.matmul(_mixed(_OF_INPUTS, _tiles(maps, _TILE)), prepared_kernel)
    outputs, filters = _mixed(_OF_OUTPUTS.T, products), prepared_kernel.shape[-1]
    images, height, width, _ = ops.shape(maps)
    down, across = _tile_count(height), _tile_count(width)
    image, y, x = tf.range(images)[:, None, None], tf.range(height)[:, None], tf.range(width)
    place = y % _OUTPUTS * _OUTPUTS + x % _OUTPUTS
    rows = ((place * images + image) * down + y // _OUTPUTS) * across + x // _OUTPUTS
    found = tf.gather(tf.reshape(outputs, (-1, filters)), rows)
    return tf.ensure_shape(found, (*maps.shape[:3], filters))


def _tile_count(length: Any) -> Any:
    return (length + _OUTPUTS - 1) // _OUTPUTS


def _tiles(maps: tf.Tensor, side: int) -> tf.Tensor:
    """Return a square around each block of outputs, as (places in one, squares, channels)."""
    (images, height, width, _), border = ops.shape(maps), (side - _OUTPUTS) // 2
    down, across, channels = _tile_count(height), _tile_count(width), maps.shape[-1]
    bottom, right = down * _OUTPUTS + border - height, across * _OUTPUTS + border - width
    padded = tf.pad(maps, [(0, 0), (border, bottom), (border, right), (0, 0)])
    height, width = border + height + bottom, border + width + right
    tops = tf.range(images)[:, None] * height + tf.range(down) * _OUTPUTS
    corners = tops[..., None] * width + tf.range(across) * _OUTPUTS
    places = tf.range(side)[:, None] * width + tf.range(side)
    rows = tf.reshape(places, (side**2, 1)) + tf.reshape(corners, (1, -1))
    return tf.gather(tf.reshape(padded, (-1, channels)), rows)


def _mixed(matrix: np.ndarray, values: tf.Tensor) -> tf.Tensor:
    """Multiply by a matrix along the first of three axes."""
    product = tf.matmul(matrix, tf.reshape(values, (matrix.shape[1], -1)))
    return tf.reshape(product, (len(matrix), *ops.shape(values)[1:]))
