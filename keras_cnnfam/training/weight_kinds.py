"""Picking the weights that decay."""

from collections.abc import Collection

import keras

from keras_cnnfam._support.errors import require_choice
from keras_cnnfam.layers.nesting import leaf_layers
from keras_cnnfam.recipes.schema import WEIGHT_KINDS


def select_weights(model: keras.Model, kinds: Collection[str]) -> list[keras.Variable]:
    """Pick a model's trainable weights by kind, to say which ones decay.

    Args:
        model: Any Keras model.
        kinds: Any of the kernels ("conv", "depthwise", "dense"), "bias", and "norm" for BN's scale
            and offset.

    Returns:
        The weights, for an optimiser's `decayed` argument.

    Example:
        model = cf.create_model("resnet8")
        kernels = cf.training.select_weights(model, ["conv", "dense"])
        optimizer = cf.training.SGD(0.1, coupled_decay=5e-4, decayed=kernels)
    """
    kinds = [kinds] if isinstance(kinds, str) else kinds
    for kind in kinds:
        require_choice("A weight kind", kind, WEIGHT_KINDS)
    return [
        weight
        for layer in leaf_layers(model)
        for weight in layer.trainable_weights
        if _kind(layer, weight) in kinds
    ]


def _kind(layer: keras.Layer, weight: keras.Variable) -> str:
    if len(weight.shape) <= 1:
        return "bias" if weight.name == "bias" else "norm"
    if isinstance(layer, keras.layers.DepthwiseConv2D) or weight.name == "depthwise_kernel":
        return "depthwise"
    return "dense" if len(weight.shape) == 2 else "conv"
