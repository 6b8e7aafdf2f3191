"""Convolutions whose kernel's gradient is fast in bfloat16, on TensorFlow and a CPU.

oneDNN sums that gradient along one row of a map at a time, and pads a short row with zeros. On a
3x3 map, Intel's matrix unit (AMX) then takes 8 times as long as over the convolution itself.
"""

from typing import Any

import tensorflow as tf


def halved(maps: Any) -> tf.Tensor:
    """Return `maps[:, ::2, ::2]`, for even sides. That slice's gradient is several times slower."""
    _, height, width, channels = maps.shape
    squares = tf.reshape(maps, (-1, 2, width // 2, 2 * channels))
    corners = tf.slice(squares, (0, 0, 0, 0), (-1, 1, -1, channels))
    return tf.reshape(corners, (-1, height // 2, width // 2, channels))


def convolve_by_patches(maps: Any, kernel: Any) -> tf.Tensor:
    """Return a 3x3 convolution that keeps the size, whose kernel's gradient is one product."""
    (_, height, width, channels), filters = maps.shape, kernel.shape[-1]

    @tf.custom_gradient
    def convolve(maps: tf.Tensor, kernel: tf.Tensor) -> Any:
        def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            of_maps = tf.nn.conv2d_transpose(upstream, kernel, tf.shape(maps), 1)
            padded = tf.pad(maps, [(0, 0), (1, 1), (1, 1), (0, 0)])
            shifted = [padded[:, y : y + height, x : x + width] for y in range(3) for x in range(3)]
            patches = tf.reshape(tf.concat(shifted, -1), (-1, 9 * channels))
            of_kernel = tf.matmul(patches, tf.reshape(upstream, (-1, filters)), transpose_a=True)
            return of_maps, tf.reshape(of_kernel, kernel.shape)

        return tf.nn.conv2d(maps, kernel, 1, "SAME"), gradients

    return convolve(tf.convert_to_tensor(maps), tf.convert_to_tensor(kernel))


def convolve_short_rows(maps: Any, kernel: Any, strides: tuple[int, int], padding: str) -> Any:
    """Return `tf.nn.conv2d`, whose kernel's gradient is summed along the batch instead."""
    steps, padding = (1, *strides, 1), padding.upper()

    @tf.custom_gradient
    def convolve(maps: tf.Tensor, kernel: tf.Tensor) -> Any:
        def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            of_maps = tf.raw_ops.Conv2DBackpropInput(
                input_sizes=tf.shape(maps),
                filter=kernel,
                out_backprop=upstream,
                strides=steps,
                padding=padding,
            )
            of_kernel = tf.raw_ops.Conv3DBackpropFilterV2(
                input=_as_volume(maps),
                filter_sizes=(*kernel.shape[:2], 1, *kernel.shape[2:]),
                out_backprop=_as_volume(upstream),
                strides=(*steps, 1),
                padding=padding,
            )
            return of_maps, tf.reshape(of_kernel, kernel.shape)

        return tf.nn.conv2d(maps, kernel, steps, padding), gradients

    return convolve(tf.convert_to_tensor(maps), tf.convert_to_tensor(kernel))


def _as_volume(maps: tf.Tensor) -> tf.Tensor:
    """Return a batch as one volume, in which the images lie along the last spatial axis."""
    return tf.transpose(maps, (1, 2, 0, 3))[None]
