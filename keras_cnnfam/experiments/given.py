"""A model of the user's, which an experiment trains as it is."""

from typing import Any

import keras

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.formats.card import View
from keras_cnnfam.layers.detection.detector import detections_layer
from keras_cnnfam.recipes.schema import Data
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.tasks.wrappers import Wrapper
from keras_cnnfam.training.given_models import copy_for_training


class GivenModel(Wrapper):
    """Trains a copy of `model` at a task, in place of the recipe's, and framed as it is."""

    def __init__(self, task: Task, model: keras.Model) -> None:
        super().__init__(task)
        self._given = model

    def view(self) -> View:
        return FramedModel.of(self._given).view

    def build_model(self, **inputs: Any) -> keras.Model:
        require_fit(self._given, self.recipe.data, self.data.train.channels)
        return copy_for_training(self._given)


def require_fit(model: keras.Model, data: Data, channels: int) -> None:
    shape = FramedModel.of(model).shape
    fed = (data.image_size, data.image_width or data.image_size, channels)
    if shape != fed and detections_layer(model) is None:
        raise UsageError(
            f"{model.name} takes images of shape {shape}, and training would give it {fed}."
        )
