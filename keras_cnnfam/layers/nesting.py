"""The layers inside a model, through its nested models and blocks."""

from collections.abc import Iterator

import keras

from keras_cnnfam.layers.block import Block


def all_layers(layer: keras.Layer) -> Iterator[keras.Layer]:
    """Yield `layer` and everything in it, also inside the user's own layers."""
    yield layer
    for child in _children(layer) or _held_layers(layer):
        yield from all_layers(child)


def leaf_layers(model: keras.Layer) -> list[keras.Layer]:
    """Return the layers that are neither models nor blocks, each once."""
    inner = (leaf for child in _children(model) for leaf in leaf_layers(child))
    return list(dict.fromkeys(inner)) or [model]


def batch_norms(model: keras.Model) -> list[keras.layers.BatchNormalization]:
    layers = dict.fromkeys(all_layers(model))
    return [layer for layer in layers if isinstance(layer, keras.layers.BatchNormalization)]


def _children(layer: keras.Layer) -> list[keras.Layer]:
    if isinstance(layer, Block):
        return layer.sublayers()
    return layer.layers if isinstance(layer, keras.Model) else []


def _held_layers(layer: keras.Layer) -> list[keras.Layer]:
    values = vars(layer).values()
    held = (x for each in values for x in (each if isinstance(each, list | tuple) else [each]))
    return list(dict.fromkeys(x for x in held if isinstance(x, keras.Layer)))
