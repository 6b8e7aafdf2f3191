"""A model of the user's, as an experiment takes it and the trainer trains it."""

import hashlib
import os
from dataclasses import replace
from typing import Any, TypeAlias

import keras

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.data.split import Source, hold_out
from keras_cnnfam.formats.card import Card, View, attach_card
from keras_cnnfam.formats.loading import load
from keras_cnnfam.graph.wiring import float32_copy, without_auxiliary_heads
from keras_cnnfam.layers.nesting import batch_norms
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.tasks.wrappers import Wrapper

ModelLike: TypeAlias = keras.Model | PathLike

_SHORT_RUN_MOMENTUM = 0.9


def open_model(model: ModelLike) -> keras.Model:
    if isinstance(model, str | os.PathLike):
        return load(model)
    if not isinstance(model, keras.Model):
        raise UsageError(f"Expected a keras.Model or its path; got {type(model).__name__}.")
    return model


def plain_copy(model: keras.Model) -> keras.Model:
    """Return a copy with its card: in float32, uncompiled and without auxiliary heads."""
    card = Card.of(model) or Card(FramedModel.of(model).view)
    copy = float32_copy(without_auxiliary_heads(model))
    attach_card(copy, replace(card, auxiliary_weights=()))
    return copy


def fingerprint(model: keras.Model) -> str:
    digest = hashlib.sha256()
    for weight in model.weights:
        digest.update(weight.numpy().tobytes())
    return digest.hexdigest()[:16]


def absolute(data: PathLike) -> str:
    """So that later commands find a run's data from anywhere."""
    text = os.path.expanduser(data)  # noqa: PTH111 (Path would spoil a URL)
    return os.path.abspath(text) if text and os.path.exists(text) else text  # noqa: PTH100, PTH110


def fitted_to(recipe: Recipe, source: Source) -> Recipe:
    """With the data's classes, and a batch that it can fill."""
    images = len(hold_out(source, recipe.data.holdout)[0])
    fitted = {"data.classes": max(2, len(source.class_names))}
    return apply_overrides(recipe, fitted | {"batch_size": min(recipe.batch_size, images)})


class GivenModel(Wrapper):
    """Trains a copy of `model` at a task, in place of the recipe's, and framed as it is."""

    def __init__(self, task: Task, model: keras.Model) -> None:
        super().__init__(task)
        self._given = model

    def view(self) -> View:
        return FramedModel.of(self._given).view

    def build_model(self, **inputs: Any) -> keras.Model:
        require_fit(self._given, self.recipe.data.image_size, self.data.train.channels)
        copy = plain_copy(self._given)
        for layer in batch_norms(copy):
            layer.momentum = min(layer.momentum, _SHORT_RUN_MOMENTUM)
        return copy


def require_fit(model: keras.Model, size: int, channels: int) -> None:
    if (shape := FramedModel.of(model).shape) != (size, size, channels):
        raise UsageError(
            f"{model.name} takes images of shape {shape}, and training would give it "
            f"{(size, size, channels)}. It needs a square input with the data's channels."
        )
