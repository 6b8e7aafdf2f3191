"""The layers inside a model, through its nested models and blocks."""

import keras

from keras_cnnfam.layers.block import Block


def all_layers(outermost: keras.Layer) -> list[keras.Layer]:
    """Return the layer and everything in it, each once, also inside the user's own layers."""
    found, waiting = dict[keras.Layer, None](), [outermost]
    while waiting:
        if (layer := waiting.pop()) not in found:
            found[layer] = None
            waiting += reversed(_children(layer) or _held_layers(layer))
    return list(found)


def leaf_layers(model: keras.Layer) -> list[keras.Layer]:
    """Return the layers that are neither models nor blocks, each once."""
    inner = (leaf for child in _children(model) for leaf in leaf_layers(child))
    return list(dict.fromkeys(inner)) or [model]


def batch_norms(model: keras.Model) -> list[keras.layers.BatchNormalization]:
    return [x for x in all_layers(model) if isinstance(x, keras.layers.BatchNormalization)]


def _children(layer: keras.Layer) -> list[keras.Layer]:
    if isinstance(layer, Block):
        return layer.sublayers()
    return layer.layers if isinstance(layer, keras.Model) else []


def _held_layers(layer: keras.Layer) -> list[keras.Layer]:
    values = vars(layer).values()
    held = (x for each in values for x in (each if isinstance(each, list | tuple) else [each]))
    return [x for x in held if isinstance(x, keras.Layer)]
