"""How many pixels of the image lie between neighbours in each feature map."""

import keras
from keras import layers

from keras_cnnfam.graph.tracing import Step, Trace, Value

_WHOLE_MAP_LAYERS = (layers.GlobalAveragePooling2D, layers.GlobalMaxPooling2D, layers.Flatten)


def stride_of(step: Step) -> int:
    strides = getattr(step.operation, "strides", None)
    return strides[0] if isinstance(strides, tuple) else 1


def map_strides(traced: Trace) -> dict[Value, int]:
    """Return each map's stride. What comes only from a whole map's pooling has none."""
    strides = {traced.input: 1}
    for step in traced.steps:
        known = [strides[value] for value in step.inputs() if value in strides]
        if known and not isinstance(step.operation, _WHOLE_MAP_LAYERS):
            maps = [value for value in keras.tree.flatten(step.output) if len(value.shape) == 4]
            strides |= dict.fromkeys(maps, max(known) * stride_of(step))
    return strides
