"""How much of the image each unit of a layer can see, and how far apart the units look."""

import math
from typing import NamedTuple

import keras
from keras import layers

from keras_cnnfam.graph.tracing import Step, Trace, Value

_WHOLE_MAP_LAYERS = (layers.GlobalAveragePooling2D, layers.GlobalMaxPooling2D, layers.Flatten)
_SHIFTING_LAYERS = (layers.ZeroPadding2D, layers.Cropping2D)
_RESIZING_LAYERS = (layers.UpSampling2D, layers.Resizing)


class Reach(NamedTuple):
    """Along one side, in pixels of the image. Padding counts, so a field may pass its size."""

    field: float
    stride: float


def reaches(traced: Trace) -> dict[Value, tuple[Reach, ...]]:
    """Return each tensor's reach down and across. Those past an unknown resizing are left out."""
    made = {value for step in traced.steps for value in keras.tree.flatten(step.output)}
    entries = (x for step in traced.steps for x in step.inputs() if x not in made)
    found: dict[Value, tuple[Reach, ...]] = {x: (Reach(1, 1),) * 2 for x in entries if _is_map(x)}
    for step in traced.steps:
        inputs, (output, *others) = step.inputs(), keras.tree.flatten(step.output)
        if inputs and not others and all(value in found for value in inputs):
            widest = max(inputs, key=lambda value: math.prod(_sides(value)))
            merged = (
                Reach(max(found[value][axis].field for value in inputs), own.stride)
                for axis, own in enumerate(found[widest])
            )
            sides = enumerate(zip(merged, _sides(widest), _sides(output), strict=True))
            if len(after := tuple(filter(None, (_after(step, at, *x) for at, x in sides)))) == 2:
                found[output] = after
    return found


def _after(step: Step, axis: int, reach: Reach, before: int, after: int) -> Reach | None:
    layer, (field, stride) = step.operation, reach
    if isinstance(layer, _WHOLE_MAP_LAYERS):
        return Reach(field + (before - 1) * stride, stride * before)
    window = getattr(layer, "kernel_size", None) or getattr(layer, "pool_size", None)
    if isinstance(window, tuple) and len(window) == 2:
        size = 1 + (window[axis] - 1) * getattr(layer, "dilation_rate", (1, 1))[axis]
        jump = getattr(layer, "strides", (1, 1))[axis]
        if isinstance(layer, layers.Conv2DTranspose):
            return Reach(field + (math.ceil(size / jump) - 1) * stride, stride / jump)
        return Reach(field + (size - 1) * stride, stride * jump)
    if isinstance(layer, _RESIZING_LAYERS) and before != after:
        neighbours = layer.interpolation != "nearest"
        return Reach(field + neighbours * stride, stride * before / after)
    return reach if before == after or isinstance(layer, _SHIFTING_LAYERS) else None


def _is_map(value: Value) -> bool:
    return len(value.shape) == 4


def _sides(value: Value) -> tuple[int, int]:
    return (value.shape[1] or 1, value.shape[2] or 1) if _is_map(value) else (1, 1)
