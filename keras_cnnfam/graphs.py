"""Walking and re-wiring models through Keras's public API, blind to family."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras

from keras_cnnfam.errors import UsageError
from keras_cnnfam.layers.block import Block

Shape = tuple[int | None, ...]


def all_layers(layer: keras.Layer) -> Iterator[keras.Layer]:
    """`layer` and everything in it, through nested models and blocks."""
    yield layer
    for child in _children(layer):
        yield from all_layers(child)


def leaf_layers(model: keras.Model) -> list[keras.Layer]:
    """The layers that hold no others, each once."""
    return list(dict.fromkeys(layer for layer in all_layers(model) if not _children(layer)))


def image_shape(model: keras.Model) -> Shape:
    """(height, width, channels) of a model's only input."""
    inputs = getattr(model, "inputs", None) or []
    if len(inputs) != 1 or len(inputs[0].shape) != 4:
        raise UsageError(
            "Expected a functional or built Sequential model with one input of shape "
            "(batch, height, width, channels)."
        )
    return tuple(inputs[0].shape[1:])


def functional_view(model: keras.Model) -> keras.Model:
    """The same layers as an uncompiled functional model, which `clone_model` treats uniformly."""
    if isinstance(model, keras.Sequential):
        return keras.Model(model.inputs[0], model.outputs[0], name=model.name)
    return keras.Model(model.input, model.output, name=model.name)


def replay(
    model: keras.Model, shapes: Sequence[Shape], call: Callable[..., Any] | None = None
) -> keras.Model:
    """Wire the model's own layers onto new inputs, through `call(layer, *args, **kwargs)`."""
    view = functional_view(model)
    inputs = [
        keras.Input(shape, dtype=old.dtype) for shape, old in zip(shapes, view.inputs, strict=True)
    ]
    return keras.models.clone_model(
        view,
        input_tensors=keras.tree.pack_sequence_as(view.input, inputs),
        clone_function=lambda layer: layer,
        call_function=call,
    )


def logits_model(model: keras.Model) -> keras.Model | None:
    """The model without its last layer, where that is only an activation, as in ours."""
    last = model.layers[-1]
    if len(model.outputs) != 1 or not isinstance(last, keras.layers.Activation):
        return None
    return keras.Model(model.inputs[0], last.input)


def float32_copy(model: keras.Model) -> keras.Model:
    """An independent copy that computes in float32, made in the current distribution scope."""

    def copy_layer(layer: keras.Layer) -> keras.Layer:
        if not isinstance(layer, keras.Layer):
            return layer
        return type(layer).from_config(layer.get_config() | {"dtype": "float32"})

    copy = keras.models.clone_model(
        functional_view(model), clone_function=copy_layer, recursive=True
    )
    copy.set_weights(model.get_weights())
    return copy


def _children(layer: keras.Layer) -> list[keras.Layer]:
    if isinstance(layer, Block):
        return layer.sublayers()
    return layer.layers if isinstance(layer, keras.Model) else []
