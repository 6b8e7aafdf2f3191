"""Convolutions in the forms that a CPU runs fastest."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_cnnfam.layers.stand_in import stand_in

# Narrower bundles leave vector units idle, and wider ones multiply more zeros.
_BUNDLE_CHANNELS = 32
# With less, Winograd's transforms cost more than they save.
WINOGRAD_CHANNELS, _WINOGRAD_SIDE, _WINOGRAD_PIXELS = 96, 4, 600
_USUAL_LENGTH = 16  # of an axis that is not known


@stand_in
class Conv2D(keras.layers.Conv2D):
    """`keras.layers.Conv2D`, faster on a CPU.

    Groups run without XLA, which Keras uses for them. Wide 3x3 kernels train by Winograd's method.
    The stock code runs on other backends, and wherever TensorFlow sees an accelerator.
    """

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        # In training alone, so that what the user exports stays an ordinary convolution.
        is_possible = training and self.compute_dtype == "float32" and is_tensorflow_on_cpu()
        if not (is_possible and suits_winograd(self, inputs.shape)):
            return super().call(inputs)
        from keras_cnnfam.layers import winograd  # which needs TensorFlow

        outputs = winograd.convolve(inputs, self.kernel)
        return self.activation(outputs + self.bias if self.use_bias else outputs)

    def convolution_op(self, inputs: Any, kernel: Any) -> Any:
        convolve = super().convolution_op
        if self.groups > 1 and self.data_format == "channels_last" and is_tensorflow_on_cpu():
            return convolve_in_bundles(convolve, inputs, kernel, self.groups)
        return convolve(inputs, kernel)


def suits_winograd(layer: keras.Layer, shape: Sequence[int | None]) -> bool:
    """Return whether Winograd's method computes this layer, and pays on inputs of this shape."""
    if not isinstance(layer, keras.layers.Conv2D):
        return False
    geometry = layer.kernel_size, layer.strides, layer.dilation_rate, layer.padding, layer.groups
    images, height, width, channels = (_USUAL_LENGTH if x is None else x for x in shape)
    return (
        geometry == ((3, 3), (1, 1), (1, 1), "same", 1)
        and layer.data_format == "channels_last"
        and min(channels, layer.filters) >= WINOGRAD_CHANNELS
        and min(height, width) >= _WINOGRAD_SIDE
        and images * height * width >= _WINOGRAD_PIXELS
    )


def convolve_in_bundles(
    convolve: Callable[[Any, Any], Any], inputs: Any, kernel: Any, groups: int
) -> Any:
    """Convolve in groups, with neighbouring groups sharing one block-diagonal kernel."""
    group_inputs, filters = kernel.shape[2:]
    most = max(1, _BUNDLE_CHANNELS // group_inputs)
    joined = max(count for count in range(1, most + 1) if groups % count == 0)
    bundles = groups // joined
    if joined > 1:
        blocks = np.kron(np.eye(joined), np.ones((group_inputs, filters // groups)))
        kernel = ops.tile(kernel, (1, 1, joined, 1))
        kernel *= ops.convert_to_tensor(np.tile(blocks, bundles), kernel.dtype)
    pairs = zip(ops.split(inputs, bundles, -1), ops.split(kernel, bundles, -1), strict=True)
    return ops.concatenate([convolve(*pair) for pair in pairs], -1)


def is_tensorflow_on_cpu() -> bool:
    if keras.config.backend() != "tensorflow":
        return False
    import tensorflow as tf

    return all(device.device_type == "CPU" for device in tf.config.list_logical_devices())
