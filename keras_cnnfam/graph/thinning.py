"""Leaving out the pixels that nothing reads.

The original ResNet enters a stage by 1x1 convolutions of stride 2, so the unit before computes
four times the pixels that are needed. That is a tenth of ResNet-50's work.
"""

from dataclasses import replace

import keras
import tensorflow as tf
from keras import layers

from keras_cnnfam.graph.linear_map import LinearMap
from keras_cnnfam.graph.tracing import Step, Trace, Value

_PIXEL_BY_PIXEL = (layers.ReLU, layers.Identity, layers.Add)


def thin(trace: Trace) -> Trace:
    """Return a folded trace with the same outputs, and its strides as early as they can be."""
    thinned, steps = _thinned_values(trace), []
    for step in trace.steps:
        operation, is_thinned = step.operation, _made(step) <= thinned
        if is_thinned and isinstance(operation, LinearMap):
            strides = 1 if step.inputs()[0] in thinned else 2
            step = replace(step, operation=replace(operation, strides=strides))
        elif is_thinned:
            parts = {x: Value(x.shape) for x in step.inputs() if x not in thinned}
            steps += [Step(_every_second_pixel, (x,), {}, part) for x, part in parts.items()]
            args = keras.tree.map_structure(lambda x, parts=parts: parts.get(x, x), step.args)
            step = replace(step, args=args)
        elif _skips_pixels(step) and step.inputs()[0] in thinned:
            assert isinstance(operation, LinearMap)
            step = replace(step, operation=replace(operation, strides=1))
        steps.append(step)
    return replace(trace, steps=tuple(steps))


def _every_second_pixel(maps: tf.Tensor) -> tf.Tensor:
    return tf.nn.max_pool2d(maps, 1, 2, "VALID")  # ten times as fast as a strided slice


def _thinned_values(trace: Trace) -> set[Value]:
    """Return the maps of which only every second row and column is read, and need be computed."""
    read_whole, thinned = set(keras.tree.flatten(trace.output)), set[Value]()
    for step in reversed(trace.steps):
        is_local = _is_pixel_by_pixel(step)
        is_thinned = not _made(step) & read_whole and (is_local or _can_stride(step))
        if is_thinned:
            thinned.add(step.output)
        if not (is_thinned and is_local) and not _skips_pixels(step):
            read_whole.update(step.inputs())
    return thinned


def _made(step: Step) -> set[Value]:
    return set(keras.tree.flatten(step.output))


def _plain_convolution(step: Step) -> keras.Layer | None:
    if not isinstance(step.operation, LinearMap):
        return None
    layer = step.operation.layer
    is_plain = isinstance(layer, layers.Conv2D) and layer.dilation_rate == (1, 1)
    return layer if is_plain and layer.activation is keras.activations.linear else None


def _skips_pixels(step: Step) -> bool:
    layer = _plain_convolution(step)
    return layer is not None and (layer.kernel_size, layer.strides) == ((1, 1), (2, 2))


def _can_stride(step: Step) -> bool:
    if (layer := _plain_convolution(step)) is None or layer.strides != (1, 1):
        return False
    is_centred = layer.padding == "same" and all(side % 2 for side in layer.kernel_size)
    return is_centred or layer.kernel_size == (1, 1)


def _is_pixel_by_pixel(step: Step) -> bool:
    if type(step.operation) in _PIXEL_BY_PIXEL and isinstance(step.output, Value):
        shape = step.output.shape
        is_positional = not any(isinstance(x, Value) for x in keras.tree.flatten(step.kwargs))
        return is_positional and len(shape) == 4 and all(x.shape == shape for x in step.inputs())
    layer = _plain_convolution(step)
    return layer is not None and (layer.kernel_size, layer.strides) == ((1, 1), (1, 1))
