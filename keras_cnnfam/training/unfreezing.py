"""Which weights of a pretrained network train, and at what rate."""

from collections.abc import Sequence
from dataclasses import replace

import keras
import numpy as np

from keras_cnnfam.graph.features import features
from keras_cnnfam.recipes.schema import Recipe


def last_stages(model: keras.Model, count: int | None) -> list[keras.Variable]:
    """Return the trainable weights of the head and of the `count` coarsest resolutions."""
    if count is None:
        return model.trainable_weights
    pyramid = features(model)
    maps = list(pyramid.output.values())[:-count]
    early = set(map(id, keras.Model(pyramid.input, maps[-1]).weights)) if maps else set()
    return [weight for weight in model.trainable_weights if id(weight) not in early]


def with_absolute_rate(recipe: Recipe, weights: Sequence[keras.Variable]) -> Recipe:
    """Turn a rate that is relative to the size of these weights into the optimiser's own."""
    if recipe.transfer.body_lr is None:
        return recipe
    sizes = [np.std(weight.numpy()) for weight in weights if len(weight.shape) > 1]
    rate = recipe.transfer.body_lr * float(np.median(sizes))
    return replace(recipe, optimizer=replace(recipe.optimizer, lr=rate))
