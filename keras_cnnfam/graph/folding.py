"""Batch normalisation folded into the layer before it, or into a scale and a shift."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from keras_cnnfam.graph.tracing import Step, Trace
from keras_cnnfam.layers import batch_norm, grouped_conv

Operation = Callable[[tf.Tensor], tf.Tensor]

_CONVOLUTIONS = (layers.Conv2D, layers.DepthwiseConv2D)
# The exact classes, since a subclass may compute something else.
_LINEAR_MAPS = (*_CONVOLUTIONS, grouped_conv.Conv2D, layers.Dense)
_NORMS = (layers.BatchNormalization, batch_norm.BatchNormalization)


def fold(trace: Trace, bundle_groups: bool = False) -> Trace:
    """The same outputs with no BN. Every convolution becomes a plain op on constant weights.

    That also frees grouped ones of XLA, which Keras wraps them in and ONNX cannot hold.
    `bundle_groups` turns them into a few ordinary ones, for TensorFlow on a CPU.
    """
    uses = Counter(value for step in trace.steps for value in step.inputs())
    uses.update(keras.tree.flatten(trace.output))
    norm_after = {step.inputs()[0]: step for step in trace.steps if _is_norm(step)}
    steps, folded = [], set()
    for step in trace.steps:
        layer: keras.Layer = step.operation
        if step in folded:
            continue
        if _is_norm(step):
            step = _with_operation(step, _affine(*_scale_and_shift(layer)))
        elif _is_linear_map(layer):
            norm = norm_after.get(step.output)
            if norm and uses[step.output] == 1 and layer.activation is keras.activations.linear:
                operation = _linear_map(layer, *_scale_and_shift(norm.operation), bundle_groups)
                step = replace(_with_operation(step, operation), output=norm.output)
                folded.add(norm)
            elif isinstance(layer, _CONVOLUTIONS):
                operation = _linear_map(layer, np.ones(1), np.zeros(1), bundle_groups)
                step = _with_operation(step, operation)
        steps.append(step)
    return replace(trace, steps=tuple(steps))


def _with_operation(step: Step, operation: Operation) -> Step:
    return Step(operation, (step.inputs()[0],), {}, step.output)


def _is_norm(step: Step) -> bool:
    layer: keras.Layer = step.operation
    is_fixed = type(layer) in _NORMS and not step.kwargs.get("training")
    return is_fixed and layer.axis in (-1, len(step.output.shape) - 1)


def _is_linear_map(layer: keras.Layer) -> bool:
    is_known = type(layer) in _LINEAR_MAPS and layer.quantization_mode is None
    return is_known and getattr(layer, "data_format", "channels_last") == "channels_last"


def _scale_and_shift(norm: keras.Layer) -> tuple[np.ndarray, np.ndarray]:
    gamma, beta = norm.gamma.numpy() if norm.scale else 1, norm.beta.numpy() if norm.center else 0
    scale = gamma / np.sqrt(norm.moving_variance.numpy().astype(np.float64) + norm.epsilon)
    return scale, beta - scale * norm.moving_mean.numpy()


def _affine(scale: np.ndarray, shift: np.ndarray) -> Operation:
    return lambda x: tf.cast(x, tf.float32) * scale.astype(np.float32) + shift.astype(np.float32)


def _linear_map(
    layer: keras.Layer, scale: np.ndarray, shift: np.ndarray, bundle_groups: bool
) -> Operation:
    kernel, is_depthwise = np.asarray(layer.kernel), isinstance(layer, layers.DepthwiseConv2D)
    # A depthwise kernel's outputs run over its last two axes.
    by_output = kernel.reshape(*kernel.shape[:2], -1) if is_depthwise else kernel
    kernel = (by_output * scale).reshape(kernel.shape).astype(np.float32)
    bias = layer.bias.numpy() if layer.use_bias else np.zeros(by_output.shape[-1])
    bias = (bias * scale + shift).astype(np.float32)

    def convolve(x: tf.Tensor, kernel: np.ndarray) -> tf.Tensor:
        op = tf.nn.depthwise_conv2d if is_depthwise else tf.nn.conv2d
        strides, padding = (1, *layer.strides, 1), layer.padding.upper()
        return op(x, kernel, strides, padding, dilations=layer.dilation_rate)

    def apply(x: tf.Tensor) -> tf.Tensor:
        x = tf.cast(x, tf.float32)
        if isinstance(layer, layers.Dense):
            return layer.activation(tf.matmul(x, kernel) + bias)
        if is_depthwise or layer.groups == 1:
            x = convolve(x, kernel)
            return layer.activation(tf.nn.bias_add(x, bias) if bias.any() else x)
        if bundle_groups:
            x = grouped_conv.convolve_in_bundles(convolve, x, kernel, layer.groups)
        else:
            x = convolve(x, kernel)
        # Without oneDNN, TensorFlow fuses a BiasAdd into a kernel that refuses groups.
        return layer.activation(x + bias)

    return apply
