"""Which weights of a pretrained network train, and at what rate."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from keras_cnnfam.graph.features import features
from keras_cnnfam.recipes.schema import Recipe


def last_stages(model: keras.Model, count: int | None) -> list[keras.Variable]:
    """Return the trainable weights of the head and of the `count` coarsest resolutions."""
    if count is None:
        return model.trainable_weights
    pyramid = features(model)
    maps = list(pyramid.output.values())[: -count or None]
    early = set(map(id, keras.Model(pyramid.input, maps[-1]).weights)) if maps else set()
    return [weight for weight in model.trainable_weights if id(weight) not in early]


def with_absolute_rate(
    recipe: Recipe, model: keras.Model, weights: Sequence[keras.Variable]
) -> Recipe:
    """Turn a rate that is relative to the size of these weights into the optimiser's own."""
    if recipe.transfer.body_lr is None:
        return recipe
    in_the_head = _after_the_backbone(model) if recipe.transfer.top_lr else set()
    kernels = [x for x in weights if len(x.shape) > 1 and id(x) not in in_the_head]
    rate = recipe.transfer.body_lr * float(np.median([np.std(x.numpy()) for x in kernels]))
    return replace(recipe, optimizer=replace(recipe.optimizer, lr=rate))


def give_the_head_its_rate(
    optimizer: keras.Optimizer, recipe: Recipe, model: keras.Model, weights: Sequence[Any]
) -> None:
    """Scale the steps of the layers after the backbone. The optimiser is built on `weights`."""
    if recipe.transfer.top_lr is None:
        return
    in_the_head, factor = _after_the_backbone(model), recipe.transfer.top_lr / recipe.optimizer.lr
    factors = [factor if id(weight) in in_the_head else 1.0 for weight in weights]
    update = optimizer.update_step

    def update_step(gradient: Any, variable: Any, learning_rate: Any) -> None:
        # Keras's own way to know a variable, which under a strategy is one replica's copy.
        own = factors[optimizer._get_variable_index(variable)]
        update(gradient, variable, own * learning_rate)

    optimizer.update_step = update_step


def _after_the_backbone(model: keras.Model) -> set[int]:
    return set(map(id, model.weights)) - set(map(id, features(model).weights))
