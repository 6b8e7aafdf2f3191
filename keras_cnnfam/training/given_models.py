"""A model of the user's, or their function that builds one, in place of a recipe's."""

import hashlib
import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeAlias

import keras
import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.formats.card import Card
from keras_cnnfam.formats.describing import adopt_card, describe, with_inputs
from keras_cnnfam.graph.copying import float32_copy
from keras_cnnfam.graph.wiring import image_shape, without_auxiliary_heads
from keras_cnnfam.layers.detection.detector import detections_layer
from keras_cnnfam.layers.nesting import batch_norms
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.zoo.variants import VARIANTS, register_model

ModelOrBuilder: TypeAlias = keras.Model | Callable[..., keras.Model]

_SHORT_RUN_MOMENTUM = 0.9


def plain_copy(model: keras.Model) -> keras.Model:
    """Return a copy with its card: in float32, uncompiled and without auxiliary heads."""
    copy, card = float32_copy(without_auxiliary_heads(model)), describe(model)
    adopt_card(copy, card and replace(card, auxiliary_weights=()))
    return copy


def copy_for_training(model: keras.Model) -> keras.Model:
    copy = plain_copy(model)
    for layer in batch_norms(copy):
        layer.momentum = min(layer.momentum, _SHORT_RUN_MOMENTUM)
    return copy


def fingerprint(model: keras.Model) -> str:
    digest = hashlib.sha256()
    for weight in model.weights:
        digest.update(weight.numpy().tobytes())
    return digest.hexdigest()[:16]


@contextmanager
def registered(model: ModelOrBuilder) -> Iterator[str]:
    """Yield a name for it, which lasts for one run. A model is trained as a copy."""
    if isinstance(model, keras.Model):
        model = with_inputs(model)
        name, build = "your-model", lambda: copy_for_training(model)
        options: Any = {"input_size": image_shape(model)[0] or 224}
    elif callable(model):
        name, build, options = f"from-{getattr(model, '__name__', 'builder')}", model, {}
    else:
        raise UsageError(f"model must be a name, a keras.Model or a function; got {model!r:.60}.")
    name = re.sub(r"[^\w-]", "", name).lower()
    register_model(name, build, **options)
    try:
        yield name
    finally:
        del VARIANTS[name]


def with_model(recipe: Recipe, name: str, model: ModelOrBuilder) -> Recipe:
    """Return the recipe for the model under `name`."""
    return apply_overrides(replace(recipe, model=name, model_args={}), settings_of(model))


def settings_of(model: ModelOrBuilder) -> dict[str, Any]:
    """Return what a user's model fixes: its size, and its own normalisation."""
    if not isinstance(model, keras.Model):
        takes_a_mean = "mean" in inspect.signature(model).parameters
        return {} if takes_a_mean else {"data.normalization": "model"}
    settings: dict[str, Any] = {"data.normalization": "model"}
    height, width, _ = image_shape(model)
    if detections_layer(model):
        view = FramedModel.of(model).view
        height, width = view.size, view.width
        settings["data.longest_side"] = view.longest or 0
    if height:
        settings["data.image_size"] = height
        settings["data.image_width"] = 0 if width in (height, None) else width
    return settings


def has_learnt(model: keras.Model) -> bool:
    has_statistics = any(np.any(layer.moving_mean.numpy()) for layer in batch_norms(model))
    return has_statistics or bool(getattr(Card.of(model), "weights", None))
