"""A depthwise convolution whose gradients avoid oneDNN's slow paths, on TensorFlow and a CPU.

oneDNN is fast at the convolution itself, so where it pays a gradient is written as another one.
"""

from typing import Any

import tensorflow as tf

from keras_cnnfam._support import onednn

_ONE = (1, 1, 1, 1)


def convolve(maps: Any, kernel: Any, stride: int, padding: str) -> tf.Tensor:
    """Return `tf.nn.depthwise_conv2d`, for a square kernel of odd size and one filter a channel."""
    geometry = {"strides": (1, stride, stride, 1), "padding": padding.upper()}
    keeps_size, is_small = (stride, padding) == (1, "same"), kernel.shape[0] == 3

    @tf.custom_gradient
    def convolution(maps: tf.Tensor, kernel: tf.Tensor) -> Any:
        def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            if keeps_size:
                of_maps = tf.nn.depthwise_conv2d(upstream, kernel[::-1, ::-1], _ONE, "SAME")
            else:  # In bfloat16 this takes ten to twenty times as long.
                of_maps = tf.nn.depthwise_conv2d_backprop_input(
                    tf.shape(maps), _floats(kernel), _floats(upstream), **geometry
                )
            if keeps_size and not is_small and onednn.has_avx512():
                of_kernel = _by_correlation(maps, upstream, kernel.shape[0])
            else:
                x, given = (maps, upstream) if is_small else (_floats(maps), _floats(upstream))
                of_kernel = tf.nn.depthwise_conv2d_backprop_filter(
                    x, kernel.shape, given, **geometry
                )
            of_maps = tf.ensure_shape(of_maps, maps.shape)
            return tf.cast(of_maps, maps.dtype), tf.cast(of_kernel, kernel.dtype)

        return tf.nn.depthwise_conv2d(maps, kernel, **geometry), gradients

    return convolution(tf.convert_to_tensor(maps), tf.convert_to_tensor(kernel))


def _by_correlation(maps: tf.Tensor, upstream: tf.Tensor, size: int) -> tf.Tensor:
    """Return the kernel's gradient, by sliding each channel of `upstream` over that of `maps`."""
    _, height, width, channels = maps.shape

    def images_as_channels(batch: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.transpose(batch, (1, 2, 0, 3)), (height, width, -1))

    border = [(size // 2, size // 2)] * 2
    padded = tf.pad(images_as_channels(maps), [*border, (0, 0)])
    by_image = tf.nn.depthwise_conv2d(
        padded[None], images_as_channels(upstream)[..., None], _ONE, "VALID"
    )
    return tf.reduce_sum(_floats(tf.reshape(by_image, (size, size, -1, channels))), 2)[..., None]


def _floats(tensor: tf.Tensor) -> tf.Tensor:
    return tf.cast(tensor, tf.float32)
