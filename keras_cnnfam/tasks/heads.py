"""The last layers of a network that gives a vector for each image."""

from collections.abc import Collection
from typing import Any

import keras

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.applications.by_name import create_model
from keras_cnnfam.formats.card import Card, attach_card
from keras_cnnfam.formats.describing import describe
from keras_cnnfam.graph.endings import ending
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.zoo.variants import get_variant


def pooled_dense(features: keras.KerasTensor, width: int, name: str, **options: Any) -> Any:
    pooled = keras.layers.GlobalAveragePooling2D("channels_last", name="avg_pool")(features)
    return keras.layers.Dense(width, name=name, **options)(pooled)


def own_model(recipe: Recipe, endings: Collection[str], **inputs: Any) -> keras.Model | None:
    """Return the user's model with its own head, if the recipe has one that ends as wanted."""
    if not get_variant(recipe.model).builder:
        return None
    model = create_model(recipe.model, **inputs, **recipe.model_args)
    is_a_vector = [len(output.shape) for output in model.outputs] == [2]
    return model if is_a_vector and ending(model) in endings else None


def followed_by(model: keras.Model, layer: keras.Layer) -> keras.Model:
    longer = keras.Model(model.inputs[0], layer(model.outputs[0]), name=model.name)
    attach_card(longer, describe(model))
    return longer


def loss_weights(model: keras.Model) -> list[float]:
    """Return the papers' weight for the loss of each of a model's outputs.

    Args:
        model: One of our classifiers, with auxiliary heads or without.

    Returns:
        A list for `compile`: 1, then the auxiliary heads' weights.

    Example:
        model = cf.applications.GoogLeNet(aux_heads=True)
        model.compile("sgd", ["categorical_crossentropy"] * 3, cf.training.loss_weights(model))
    """
    card = Card.of(model)
    weights = [1.0, *(card.auxiliary_weights if card else ())]
    if len(weights) != len(model.outputs):
        raise UsageError(
            f"{model.name} does not say how to weigh its {len(model.outputs)} outputs. Only models "
            "from our constructors, or saved with `save`, do."
        )
    return weights
