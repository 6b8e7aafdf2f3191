"""A backbone's feature pyramid."""

import re

import keras

from keras_cnnfam._support.errors import UsageError

_LEVEL_NAME = re.compile(r"(?:.+_)?(C\d)")


def features(model: keras.Model) -> keras.Model:
    """A model with the same weights whose outputs are `{"C1": ..., "C5": ...}`.

    `Ck` is the backbone's feature map at stride `2 ** k`. So the CIFAR networks, whose stem does
    not stride, give C0 to C2, and SqueezeNet gives C1 to C4.
    """
    levels = {}
    for layer in model.layers:
        if level := level_marked_by(layer):
            if level in levels:
                raise UsageError(f"{model.name} holds several backbones. Pass one of them.")
            levels[level] = layer.output
    if not levels:
        raise UsageError(
            f"{model.name} has no feature levels. Pass a model from keras_cnnfam.applications "
            "itself, not one that has it as a layer."
        )
    return keras.Model(model.input, dict(sorted(levels.items())), name=f"{model.name}_features")


def level_marked_by(layer: object) -> str | None:
    match = isinstance(layer, keras.layers.Identity) and _LEVEL_NAME.fullmatch(layer.name)
    return match[1] if match else None
