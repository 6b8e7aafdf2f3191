"""A backbone with dilation in place of its last strides, as in DeepLab (Chen et al. 2017).

Every window keeps the pixels that it read, and starts where it did. So the strided network's maps
are every second or fourth pixel of the dilated one's, from the first.
"""

from typing import Any

import keras
from keras import KerasTensor, layers

from keras_cnnfam.graph.copying import fresh_layer
from keras_cnnfam.graph.strides import map_strides, stride_of
from keras_cnnfam.graph.tracing import Step, Value, trace
from keras_cnnfam.layers.dilated_pooling import DilatedPooling
from keras_cnnfam.layers.parts import chain

Border = tuple[tuple[int, int], ...]  # before and after, down and across

_CONVOLUTIONS = (layers.Conv2D, layers.DepthwiseConv2D)
_POOLS = (layers.MaxPooling2D, layers.AveragePooling2D)
_NO_BORDER = ((0, 0), (0, 0))


def dilated(body: keras.Model, images: KerasTensor, output_stride: int) -> KerasTensor:
    """Lay new copies of the body's layers onto `images`, with no map past `output_stride`."""
    traced = trace(body)
    strides, tensors = map_strides(traced), {traced.input: images}
    makers = {step.output: step.operation for step in traced.steps}
    for step in traced.steps:
        args, kwargs = keras.tree.map_structure(
            lambda x: tensors[x] if isinstance(x, Value) else x, (step.args, step.kwargs)
        )
        if not isinstance(step.operation, keras.Layer):
            operation: Any = step.operation
            fresh = type(operation).from_config(operation.get_config())
            tensors[step.output] = fresh(*args, **kwargs)
        elif strides.get(step.output, 1) > output_stride:
            source = step.inputs()[0]
            rate = max(1, strides.get(source, 1) // output_stride)
            tensors[step.output] = chain(_spread(step, rate, makers.get(source)), args[0])
        else:
            tensors[step.output] = fresh_layer(step.operation, {})(*args, **kwargs)
    return tensors[traced.output]


def _spread(step: Step, rate: int, before: Any) -> list[keras.Layer]:
    """Return a layer without its stride, for a map with `rate` times the pixels to a side."""
    layer: Any = step.operation
    if isinstance(layer, layers.ZeroPadding2D) and layer.data_format == "channels_last":
        return [fresh_layer(layer, {"padding": _times(layer.padding, rate)})]
    if isinstance(layer, layers.Cropping2D):
        return [fresh_layer(layer, {"cropping": _times(layer.cropping, rate)})]
    if not isinstance(layer, (*_CONVOLUTIONS, *_POOLS)):
        return [fresh_layer(layer, {})]

    window = layer.pool_size if isinstance(layer, _POOLS) else layer.kernel_size
    border = _times(_border(step, window, before), rate)
    if window == (1, 1):
        return [fresh_layer(layer, {"strides": 1})]
    if isinstance(layer, _POOLS):
        kind = "max" if isinstance(layer, layers.MaxPooling2D) else "average"
        return [DilatedPooling(kind, window, rate, border, name=layer.name)]
    is_centred = all(x == y == rate * (k - 1) / 2 for (x, y), k in zip(border, window, strict=True))
    changes = {"strides": 1, "dilation_rate": rate, "padding": "same" if is_centred else "valid"}
    if is_centred or border == _NO_BORDER:
        return [fresh_layer(layer, changes)]
    pad = layers.ZeroPadding2D(border, "channels_last", name=f"{layer.name}_border")
    return [pad, fresh_layer(layer, changes)]


def _border(step: Step, window: tuple[int, ...], before: Any) -> Border:
    """Return the padding that a window needs at stride 1, beyond any from the layer `before`."""
    layer: Any = step.operation
    stride, sides, border = stride_of(step), step.inputs()[0].shape[1:3], []
    padded = before.padding if isinstance(before, layers.ZeroPadding2D) else _NO_BORDER
    for size, side, given in zip(window, sides, padded, strict=True):
        if layer.padding == "same":
            # As TensorFlow does. A side that is not known is taken to be even.
            first = max(size - ((side or 0) % stride or stride), 0) // 2
            border.append((first, size - 1 - first))
        elif any(given) or size == stride:  # It halved the map exactly, so now it keeps its size.
            border.append((0, max(0, size - 1 - sum(given))))
        else:
            border.append((0, 0))
    return tuple(border)


def _times(border: Border, rate: int) -> Border:
    return tuple((first * rate, last * rate) for first, last in border)
