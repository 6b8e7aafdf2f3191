"""Batch normalisation and layer scales folded into the layer before, or kept as arithmetic."""

import gc
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from keras_cnnfam.graph.linear_map import CONVOLUTIONS, LinearMap
from keras_cnnfam.graph.thinning import thin
from keras_cnnfam.graph.tracing import Step, Trace
from keras_cnnfam.layers import batch_norm, convnext, cpu_conv

Operation = Callable[[tf.Tensor], tf.Tensor]

# The exact classes, since a subclass may compute something else.
_LINEAR_MAPS = (*CONVOLUTIONS, cpu_conv.Conv2D, cpu_conv.DepthwiseConv2D, layers.Dense)
_NORMS = (layers.BatchNormalization, batch_norm.BatchNormalization)
# oneDNN rearranges a constant kernel once, and any other at every call. But TensorFlow keeps
# some 18 copies of a graph's constants, so only the smaller kernels of small networks are such.
_MOST_CONSTANT_WEIGHTS, _LARGEST_CONSTANT_KERNEL = 5_000_000, 1_000_000


def fold(trace: Trace, for_cpu: bool = False) -> Trace:
    """Return a trace with the same outputs, no BN, and plain ops on fixed weights as convolutions.

    That also frees grouped ones of XLA, which Keras wraps them in and ONNX cannot hold.
    `for_cpu` picks the forms that are faster in TensorFlow on a CPU, and slower elsewhere.
    """
    uses = Counter(value for step in trace.steps for value in step.inputs())
    uses.update(keras.tree.flatten(trace.output))
    norm_after = {step.inputs()[0]: step for step in trace.steps if _is_norm(step)}
    maps: list[keras.Layer] = [x.operation for x in trace.steps if _is_linear_map(x.operation)]
    weights = sum(layer.count_params() for layer in maps)
    if weights > _MOST_CONSTANT_WEIGHTS:
        gc.collect()  # an earlier fold's copies stay in its graph's cycles, and would pile up

    def linear_map(layer: keras.Layer, scale: np.ndarray, shift: np.ndarray) -> LinearMap:
        kernel, bias = _scaled_weights(layer, scale, shift)
        is_small = weights <= _MOST_CONSTANT_WEIGHTS and kernel.size <= _LARGEST_CONSTANT_KERNEL
        with tf.init_scope():
            held = kernel if is_small else tf.constant(kernel)
        return LinearMap(layer, held, bias, for_cpu)

    steps, folded = [], set()
    for step in trace.steps:
        layer: keras.Layer = step.operation
        if step in folded:
            continue
        if _is_norm(step):
            step = _with_operation(step, _affine(*_scale_and_shift(layer)))
        elif _treats_channels_alike(layer):
            step = _with_operation(step, _in_scalars(layer))
        elif _is_linear_map(layer):
            norm = norm_after.get(step.output)
            if norm and uses[step.output] == 1 and layer.activation is keras.activations.linear:
                operation = linear_map(layer, *_scale_and_shift(norm.operation))
                step = replace(_with_operation(step, operation), output=norm.output)
                folded.add(norm)
            elif len(step.output.shape) == 4:
                step = _with_operation(step, linear_map(layer, np.ones(1), np.zeros(1)))
        steps.append(step)
    return thin(replace(trace, steps=tuple(steps)))


def _with_operation(step: Step, operation: Operation) -> Step:
    return Step(operation, (step.inputs()[0],), {}, step.output)


def _is_norm(step: Step) -> bool:
    layer: keras.Layer = step.operation
    if type(layer) is convnext.EinsumDense:
        return True
    is_fixed = type(layer) in _NORMS and not step.kwargs.get("training")
    return is_fixed and layer.axis in (-1, len(step.output.shape) - 1)


def _is_linear_map(layer: keras.Layer) -> bool:
    is_known = type(layer) in _LINEAR_MAPS and layer.quantization_mode is None
    return is_known and getattr(layer, "data_format", "channels_last") == "channels_last"


def _treats_channels_alike(layer: keras.Layer) -> bool:
    is_plain = type(layer) is layers.Normalization and not layer.invert
    return is_plain and not (np.ptp(layer.mean) or np.ptp(layer.variance))


def _in_scalars(normalization: keras.Layer) -> Operation:
    """Return the normalisation without a broadcast over three channels, which is slow."""
    mean, variance = float(np.max(normalization.mean)), float(np.max(normalization.variance))
    scale = 1 / max(variance**0.5, keras.config.epsilon())
    return lambda x: (tf.cast(x, tf.float32) - mean) * scale


def _scale_and_shift(norm: keras.Layer) -> tuple[np.ndarray, np.ndarray]:
    if type(norm) is convnext.EinsumDense:
        return norm.kernel.numpy(), np.zeros(1)
    gamma, beta = norm.gamma.numpy() if norm.scale else 1, norm.beta.numpy() if norm.center else 0
    scale = gamma / np.sqrt(norm.moving_variance.numpy().astype(np.float64) + norm.epsilon)
    return scale, beta - scale * norm.moving_mean.numpy()


def _affine(scale: np.ndarray, shift: np.ndarray) -> Operation:
    return lambda x: tf.cast(x, tf.float32) * scale.astype(np.float32) + shift.astype(np.float32)


def _scaled_weights(
    layer: keras.Layer, scale: np.ndarray, shift: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    kernel, is_depthwise = np.asarray(layer.kernel), isinstance(layer, layers.DepthwiseConv2D)
    # A depthwise kernel's outputs run over its last two axes.
    by_output = kernel.reshape(*kernel.shape[:2], -1) if is_depthwise else kernel
    bias = layer.bias.numpy() if layer.use_bias else np.zeros(by_output.shape[-1])
    kernel = (by_output * scale).reshape(kernel.shape)
    return kernel.astype(np.float32), (bias * scale + shift).astype(np.float32)
