"""Convolutions in the forms that a CPU runs fastest."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_cnnfam._support import onednn
from keras_cnnfam.layers.stand_in import stand_in

Convolution = Callable[[Any, Any], Any]  # of maps and a kernel

# Narrower bundles leave vector units idle, and wider ones multiply more zeros.
_BUNDLE_CHANNELS = 32
# With less, Winograd's transforms cost more than they save.
_WINOGRAD_CHANNELS, _WINOGRAD_SIDE, _WINOGRAD_PIXELS = 96, 4, 600
# oneDNN on AVX2 takes some 30 times too long over a kernel's gradient on these.
_TINY_SIDES = {1, 2}
# In bfloat16, oneDNN works through a row at a time. With these, a row of images is a better length.
_ROW_OF_IMAGES = 16
_SHORT_ROW, _WEIGHTS_A_TAP = 14, 16384
_AMX_SHORT_ROW, _AMX_WEIGHTS_A_TAP = 14, 8192
# In bfloat16 without AMX, a 1x1 kernel is faster as a product only on a small, wide map.
_PRODUCT_ROW, _PRODUCT_CHANNELS = 28, 128
# With fewer, oneDNN 3.14 corrupts memory over a strided 1x1 kernel's gradient (its issue 6035).
_SAFE_STRIDED_CHANNELS = 16
_USUAL_LENGTH = 16  # of an axis that is not known


@stand_in
class Conv2D(keras.layers.Conv2D):
    """`keras.layers.Conv2D`, faster on a CPU.

    Groups run without XLA, which Keras uses for them. Wide 3x3 kernels train by Winograd's method,
    and 1x1 kernels and tiny maps as one matrix product. In bfloat16, small maps have forms of their
    own. The stock code runs on other backends, and wherever TensorFlow sees an accelerator.
    """

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        # In training alone, so that what the user exports stays an ordinary convolution.
        if not (training and is_tensorflow_on_cpu() and self.data_format == "channels_last"):
            return super().call(inputs)
        return _trained_as(self, self._form_for(inputs.shape), inputs)

    def _form_for(self, shape: Sequence[int | None]) -> Convolution:
        import tensorflow as tf

        from keras_cnnfam.layers import bfloat16_conv, winograd  # which need TensorFlow

        if _is_plain_3x3(self) and set(shape[1:3]) <= _TINY_SIDES:
            return convolve_tiny_map
        if self.compute_dtype == "float32" and suits_winograd(self, shape):
            # Op by op, its many small steps cost more than they save.
            return self.convolution_op if tf.config.functions_run_eagerly() else winograd.convolve
        if _suits_a_product(self, shape):
            return convolve_pointwise
        if _suits_a_halved_product(self, shape):
            return lambda maps, kernel: convolve_pointwise(bfloat16_conv.halved(maps), kernel)
        if _is_plain_bfloat16(self) and _has_short_rows(self, shape):
            if not onednn.has_amx():
                return bfloat16_conv.convolve_by_patches
            geometry = {"strides": self.strides, "padding": self.padding}
            return partial(bfloat16_conv.convolve_short_rows, **geometry)
        return self.convolution_op

    def convolution_op(self, inputs: Any, kernel: Any) -> Any:
        convolve = super().convolution_op
        if self.data_format != "channels_last" or not is_tensorflow_on_cpu():
            return convolve(inputs, kernel)
        if self.groups > 1:
            return convolve_in_bundles(convolve, inputs, kernel, self.groups)
        is_strided_1x1 = self.kernel_size == (1, 1) != self.strides
        if is_strided_1x1 and kernel.shape[2] < _SAFE_STRIDED_CHANNELS:
            kept = inputs[:, :: self.strides[0], :: self.strides[1]]
            return ops.conv(kept, kernel, data_format=self.data_format)
        if self.compute_dtype == "bfloat16" and inputs.shape[2] == 1 < self.strides[1]:
            # oneDNN 3.14 gets the kernel's gradient wrong on one column, unless in float32.
            outputs = convolve(ops.cast(inputs, "float32"), ops.cast(kernel, "float32"))
            return ops.cast(outputs, "bfloat16")
        return convolve(inputs, kernel)


@stand_in
class DepthwiseConv2D(keras.layers.DepthwiseConv2D):
    """`keras.layers.DepthwiseConv2D`, with faster gradients on a CPU.

    Where those do not apply, all but a 3x3 kernel of stride 1 leave bfloat16: oneDNN takes 2 to 20
    times as long over their gradients as in float32.
    """

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        if training and _suits_own_gradients(self, inputs.shape):
            from keras_cnnfam.layers import depthwise_gradients  # which needs TensorFlow

            geometry = {"stride": self.strides[0], "padding": self.padding}
            return _trained_as(self, partial(depthwise_gradients.convolve, **geometry), inputs)
        is_slow = self.compute_dtype == "bfloat16" and self.data_format == "channels_last"
        is_slow &= (self.kernel_size, self.strides) != ((3, 3), (1, 1))
        if not (is_slow and is_tensorflow_on_cpu()):
            return super().call(inputs)
        layout = self.strides, self.padding, self.data_format, self.dilation_rate
        maps, kernel = ops.cast(inputs, "float32"), ops.cast(self.kernel, "float32")
        outputs = ops.cast(ops.depthwise_conv(maps, kernel, *layout), self.compute_dtype)
        return self.activation(outputs + self.bias if self.use_bias else outputs)


def calls_onednn_itself(layer: keras.Layer) -> bool:
    """Return whether a layer is to train by `onednn_kernels`."""
    if not (onednn.is_off_by_default() and is_tensorflow_on_cpu()):
        return False
    from keras_cnnfam.layers import onednn_kernels  # which needs TensorFlow

    return layer.compute_dtype == "float32" and onednn_kernels.can_run()


def _trained_as(layer: keras.Layer, form: Convolution, maps: Any) -> Any:
    """Return a layer's outputs in training, with its convolution in this form."""
    if calls_onednn_itself(layer):
        from keras_cnnfam.layers import onednn_kernels  # which needs TensorFlow

        form = partial(onednn_kernels.convolve, form)
    outputs = form(maps, layer.kernel)
    if layer.use_bias:
        outputs = ops.add(outputs, ops.reshape(layer.bias, (1, 1, 1, -1)))
    return layer.activation(outputs)


def take_over(layers: Iterable[keras.Layer]) -> None:
    """Give stock convolutions the forms that oneDNN computes rightly. They save as they did."""
    for layer in layers:
        if type(layer) is keras.layers.Conv2D and is_tensorflow_on_cpu() and onednn.may_be_on():
            layer.__class__ = Conv2D


def is_corrupted(operation: Any) -> bool:
    """Return whether an op of a graph is the gradient that oneDNN gets wrong."""
    if operation.type != "Conv2DBackpropFilter" or max(operation.get_attr("strides")) == 1:
        return False
    height, width, channels, _ = operation.outputs[0].shape
    return (height, width) == (1, 1) and channels < _SAFE_STRIDED_CHANNELS


def is_slow_in_bfloat16(layer: keras.Layer) -> bool:
    """Return whether this is a depthwise convolution that is not ours."""
    is_depthwise = isinstance(layer, keras.layers.DepthwiseConv2D)
    return is_depthwise and not isinstance(layer, DepthwiseConv2D)


def suits_winograd(layer: keras.Layer, shape: Sequence[int | None]) -> bool:
    """Return whether Winograd's method computes this layer, and pays on inputs of this shape."""
    if not _is_plain_3x3(layer):
        return False
    images, height, width, channels = (_USUAL_LENGTH if x is None else x for x in shape)
    return (
        min(channels, layer.filters) >= _WINOGRAD_CHANNELS
        and min(height, width) >= _WINOGRAD_SIDE
        and images * height * width >= _WINOGRAD_PIXELS
    )


def _suits_own_gradients(layer: DepthwiseConv2D, shape: Sequence[int | None]) -> bool:
    (size, across), is_fixed = layer.kernel_size, None not in tuple(shape[1:])
    is_plain = layer.data_format == "channels_last" and layer.depth_multiplier == 1
    is_plain &= layer.dilation_rate == (1, 1) and size == across and size in (3, 5, 7)
    is_fast = layer.compute_dtype == "float32" or onednn.has_fast_bfloat16()
    is_fast &= layer.compute_dtype in ("float32", "bfloat16")
    has_onednn = onednn.may_be_on() or calls_onednn_itself(layer)
    return is_fixed and is_plain and is_fast and has_onednn and is_tensorflow_on_cpu()


def _is_plain_3x3(layer: keras.Layer) -> bool:
    if not isinstance(layer, keras.layers.Conv2D) or layer.data_format != "channels_last":
        return False
    geometry = layer.kernel_size, layer.strides, layer.dilation_rate, layer.padding, layer.groups
    return geometry == ((3, 3), (1, 1), (1, 1), "same", 1)


def _is_plain_bfloat16(layer: Conv2D) -> bool:
    is_plain = layer.data_format == "channels_last" and layer.dilation_rate == (1, 1)
    is_plain &= layer.groups == 1
    return is_plain and layer.compute_dtype == "bfloat16" and onednn.has_fast_bfloat16()


def _suits_a_product(layer: Conv2D, shape: Sequence[int | None]) -> bool:
    if not (layer.kernel_size == layer.strides == (1, 1) and layer.groups == 1):
        return False
    if not _is_plain_bfloat16(layer):
        return layer.compute_dtype == "float32"
    is_small = (shape[2] or _USUAL_LENGTH) <= _PRODUCT_ROW
    is_wide = min(shape[3] or 0, layer.filters) >= _PRODUCT_CHANNELS
    return onednn.has_amx() or (is_small and is_wide)


def _suits_a_halved_product(layer: Conv2D, shape: Sequence[int | None]) -> bool:
    if (layer.kernel_size, layer.strides) != ((1, 1), (2, 2)) or not _is_plain_bfloat16(layer):
        return False
    is_even = all(side and side % 2 == 0 for side in shape[1:3])
    return is_even and min(shape[3] or 0, layer.filters) >= _PRODUCT_CHANNELS


def _has_short_rows(layer: Conv2D, shape: Sequence[int | None]) -> bool:
    images, height, width, channels = (_USUAL_LENGTH if x is None else x for x in shape)
    # oneDNN 3.14 gets this form's gradient wrong on a map that is smaller than the kernel.
    may_be_smaller = None in tuple(shape[1:3]) or min(height, width) < max(layer.kernel_size)
    if may_be_smaller or images < _ROW_OF_IMAGES:
        return False
    row, weights = width // layer.strides[1], channels * layer.filters
    if onednn.has_amx():
        return row <= _AMX_SHORT_ROW and weights >= _AMX_WEIGHTS_A_TAP
    return row <= _SHORT_ROW and weights >= _WEIGHTS_A_TAP and _is_plain_3x3(layer)


def convolve_pointwise(inputs: Any, kernel: Any) -> Any:
    """Return a 1x1 convolution as one matrix product over all pixels."""
    channels, filters = kernel.shape[2:]
    product = ops.reshape(inputs, (-1, channels)) @ ops.reshape(kernel, (channels, filters))
    return ops.reshape(product, (*ops.shape(inputs)[:3], filters))


def convolve_tiny_map(inputs: Any, kernel: Any) -> Any:
    """Convolve a map so small that every output sees every input, as a dense layer would."""
    (height, width, channels), filters = inputs.shape[1:], kernel.shape[-1]
    places = list(np.ndindex(height, width))
    taps = ops.unstack(ops.reshape(kernel, (9, channels, filters)))
    blocks = [[taps[3 * (y - i + 1) + x - j + 1] for i, j in places] for y, x in places]
    matrix = ops.concatenate([ops.concatenate(row, 1) for row in blocks])
    outputs = ops.reshape(inputs, (-1, len(places) * channels)) @ matrix
    return ops.reshape(outputs, (-1, height, width, filters))


def convolve_in_bundles(convolve: Convolution, inputs: Any, kernel: Any, groups: int) -> Any:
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
    """Return whether the forms that suit a CPU are to be used."""
    if keras.config.backend() != "tensorflow" or onednn.is_stock():
        return False
    import tensorflow as tf

    return all(device.device_type == "CPU" for device in tf.config.list_logical_devices())
