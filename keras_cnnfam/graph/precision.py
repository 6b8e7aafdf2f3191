"""The number format that a model computes in."""

import keras

from keras_cnnfam.graph.wiring import output_layers
from keras_cnnfam.layers.detection.base import BoxLayer
from keras_cnnfam.layers.nesting import all_layers


def set_precision(model: keras.Model, precision: str) -> None:
    """Change how a built model computes, leaving Keras's global policy alone."""
    full_precision = (keras.layers.InputLayer, keras.layers.Normalization, BoxLayer)
    ends = output_layers(model)
    for outer in model.layers:
        if not isinstance(outer, full_precision) and outer not in ends:
            for layer in all_layers(outer):
                layer.dtype_policy = precision
