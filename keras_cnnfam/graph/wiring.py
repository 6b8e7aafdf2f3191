"""Walking and re-wiring models through Keras's public API, blind to family."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import keras

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.formats.describing import with_inputs
from keras_cnnfam.layers.nesting import leaf_layers

Shape = tuple[int | None, ...]

_AUXILIARY_OUTPUT = re.compile(r"(.+_)?aux\d+_predictions")


def image_shape(model: keras.Model) -> Shape:
    """Return (height, width, channels) of a model's only input."""
    inputs = with_inputs(model).inputs
    if len(inputs) != 1 or len(inputs[0].shape) != 4:
        raise UsageError(
            f"Expected a model with one input of shape (batch, height, width, channels). "
            f"{model.name} has {len(inputs)}: {', '.join(str(each.shape) for each in inputs)}."
        )
    return tuple(inputs[0].shape[1:])


def functional_view(model: keras.Model) -> keras.Model:
    """Return the layers as an uncompiled functional model, which `clone_model` treats alike."""
    if isinstance(model := with_inputs(model), keras.Sequential):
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


def flattened_shape(model: keras.Model, layer: keras.Layer) -> tuple[int, ...] | None:
    """Return the shape of the map that a dense layer reads flattened, if it does."""
    if isinstance(layer, keras.layers.Dense):
        for other in model.layers:
            if isinstance(other, keras.layers.Flatten) and other.output is layer.input:
                return tuple(other.input.shape[1:])
    return None


def has_fixed_preprocessing(model: keras.Model) -> bool:
    """Return whether a per-pixel mean or whitening ties the model to one image size."""
    return any(
        layer.name == "whitening"
        or (isinstance(layer, keras.layers.Normalization) and len(layer.axis) > 1)
        for layer in model.layers
    )


def name_prefix(name: str | None, input_tensor: Any) -> str:
    """Return what a constructor puts before its layers' names, so that copies share a graph."""
    return f"{name}_" if name and input_tensor is not None else ""


def own_layers(model: keras.Model, name: str | None, input_tensor: Any) -> dict[str, keras.Layer]:
    """Return the layers with weights that a constructor made, by their unprefixed names."""
    earlier = []
    if input_tensor is not None and not any(input_tensor is each for each in model.inputs):
        earlier = leaf_layers(keras.Model(model.inputs, input_tensor))
    prefix = name_prefix(name, input_tensor)
    layers = (layer for layer in leaf_layers(model) if layer.weights and layer not in earlier)
    return {layer.name.removeprefix(prefix): layer for layer in layers}


def output_layers(model: keras.Model) -> list[keras.Layer]:
    """Return the layer that makes each output, where that is its first use or the last layer."""
    if len(model.outputs) == 1:
        return model.layers[-1:]
    made = {id(layer.output): layer for layer in model.layers}
    return [made[id(output)] for output in model.outputs if id(output) in made]


def without_auxiliary_heads(model: keras.Model) -> keras.Model:
    """Return the same layers, less the heads that only training uses. Their names mark them."""
    if len(getattr(model, "outputs", None) or ()) < 2:
        return model
    ends = [layer for layer in model.layers if _AUXILIARY_OUTPUT.fullmatch(layer.name)]
    if len(ends) != len(model.outputs) - 1:
        return model
    return keras.Model(model.input, model.outputs[0], name=model.name)


def logits_model(model: keras.Model) -> keras.Model | None:
    """Return the model without its last layers, where those are only activations, as in ours."""
    ends = output_layers(model)
    if sum(isinstance(layer, keras.layers.Activation) for layer in ends) != len(model.outputs):
        return None
    logits = [layer.input for layer in ends]
    shorter = keras.Model(model.inputs[0], logits if len(logits) > 1 else logits[0])
    shorter.input_spec = model.input_spec
    return shorter
