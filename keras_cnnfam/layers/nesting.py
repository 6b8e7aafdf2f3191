"""The layers inside a model, through its nested models and blocks."""

from collections.abc import Iterator

import keras

from keras_cnnfam.layers.block import Block


def all_layers(layer: keras.Layer) -> Iterator[keras.Layer]:
    """Yield `layer` and everything in it."""
    yield layer
    for child in _children(layer):
        yield from all_layers(child)


def leaf_layers(model: keras.Model) -> list[keras.Layer]:
    """Return the layers that hold no others, each once."""
    return list(dict.fromkeys(layer for layer in all_layers(model) if not _children(layer)))


def batch_norms(model: keras.Model) -> list[keras.layers.BatchNormalization]:
    return [x for x in leaf_layers(model) if isinstance(x, keras.layers.BatchNormalization)]


def _children(layer: keras.Layer) -> list[keras.Layer]:
    if isinstance(layer, Block):
        return layer.sublayers()
    return layer.layers if isinstance(layer, keras.Model) else []
