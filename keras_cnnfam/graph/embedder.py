"""The part of a model that gives a vector to compare images by."""

import keras

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.graph.tracing import trace
from keras_cnnfam.graph.wiring import output_layers


def before_last_kernel(model: keras.Model) -> keras.Model:
    """Return a model of what the last layer with a kernel reads, pooled if that is a map."""
    traced = trace(model)
    steps = [step for step in traced.steps if hasattr(step.operation, "kernel")]
    if not steps:
        raise UsageError(f"{model.name} has no classifier layer. Give a model of its embedding.")
    return pooled(traced.up_to(steps[-1].inputs()[0], model.name))


def pooled(model: keras.Model) -> keras.Model:
    if len(model.outputs[0].shape) != 4:
        return model
    means = keras.layers.GlobalAveragePooling2D("channels_last")(model.outputs[0])
    return keras.Model(model.inputs[0], means, name=model.name)


def gives_unit_vectors(model: keras.Model) -> bool:
    return isinstance(output_layers(model)[0], keras.layers.UnitNormalization)
