"""Grouped convolution as a few ordinary ones, which a CPU runs far faster."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_cnnfam.layers.stand_in import stand_in

# Narrower bundles leave vector units idle, and wider ones multiply more zeros.
_BUNDLE_CHANNELS = 32


@stand_in
class Conv2D(keras.layers.Conv2D):
    """`keras.layers.Conv2D` without XLA, which Keras uses for groups and is slow on a CPU.

    The stock code runs on other backends, and wherever TensorFlow sees an accelerator.
    """

    def convolution_op(self, inputs: Any, kernel: Any) -> Any:
        convolve = super().convolution_op
        if self.groups > 1 and self.data_format == "channels_last" and is_tensorflow_on_cpu():
            return convolve_in_bundles(convolve, inputs, kernel, self.groups)
        return convolve(inputs, kernel)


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
