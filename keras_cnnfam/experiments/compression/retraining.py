"""Training on with the zeros held, and with shared weights moving as one."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_cnnfam.experiments.compression.kernels import Kernels, kernel_variables
from keras_cnnfam.experiments.given import GivenModel
from keras_cnnfam.formats.card import Card
from keras_cnnfam.recipes import get_recipe, list_recipes
from keras_cnnfam.recipes.general import general_recipe
from keras_cnnfam.recipes.schema import GIVEN_MODEL, Recipe, Schedule, Transfer
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.framed_model import FramedModel

# Peak rates, relative to the size of the weights. A centroid carries many, so it moves slowly.
PRUNING_RATE, SHARING_RATE = 0.01, 0.001
_LARGEST_THUMBNAIL = 64


def retraining_recipe(task: Task, data: str, stored: Mapping[str, Any]) -> Recipe:
    """Return a recipe to retrain by, with the model's own augmentation, smoothing and hold-out."""
    view, card = FramedModel.of(task.model).view, Card.of(task.model)
    size, is_detector = view.size, task.targets == "boxes"
    recipe = general_recipe("compress", GIVEN_MODEL, data, size, task.augmentation)
    if is_detector:
        sides: Any = {"image_width": view.width or 0, "longest_side": view.longest or 0}
        recipe = replace(recipe, data=replace(recipe.data, **sides))
    elif view.width or view.pads:
        shape: Any = {"image_width": view.width or 0, "framing": view.framing}
        recipe = replace(recipe, data=replace(recipe.data, **shape))
    if not stored and card and card.recipe in list_recipes():
        stored = vars(get_recipe(card.recipe or "").data)
    kept = ["augmentation", "padding", "holdout", "label_smoothing", "class_weights"]
    kept += ["interpolation"]
    settings = {key: stored[key] for key in kept if key in stored}
    if card and card.recipe == "finetune" and not is_detector:
        # Its own run checked its crops and mirrors on a head that is gone.
        settings |= {"augmentation": "whole", "framing": view.framing}
    return replace(
        recipe,
        data=replace(recipe.data, columns=card.columns if card else (), **settings),
        # Decay would pull the centroids to zero, with no time to recover.
        optimizer=replace(recipe.optimizer, weight_decay=0.0),
        schedule=Schedule("cosine", warmup_fraction=0.05),
        transfer=Transfer(body_lr=PRUNING_RATE, freeze_bn=is_detector),
        batch_size=4 if is_detector else 64 if size <= _LARGEST_THUMBNAIL else 16,
        keep="last",
    )


class HeldWeights(GivenModel):
    """Holds every kernel's zeros. In the `tied` ones, equal weights stay equal.

    Each member of a cluster gets the sum of the members' gradients, and so the same update.
    """

    def __init__(self, task: Task, model: keras.Model, tied: Collection[str]) -> None:
        super().__init__(task, model)
        self._tied = tied

    def build_model(self, **inputs: Any) -> keras.Model:
        model, self._masks, self._clusters = super().build_model(), {}, {}
        # As tensors, since a traced step would copy arrays into its graph.
        for name, variable in kernel_variables(model).items():
            if not (kernel := variable.numpy()).all():
                self._masks[id(variable)] = ops.convert_to_tensor(kernel != 0)
            if name in self._tied:
                numbers = _cluster_numbers(kernel).ravel().astype(np.int32)
                self._clusters[id(variable)] = ops.convert_to_tensor(numbers)
        return model

    def adjust_gradients(self, gradients: list[Any], weights: Sequence[Any]) -> list[Any]:
        return list(map(self._hold, self.task.adjust_gradients(gradients, weights), weights))

    def _hold(self, gradient: Any, weight: keras.Variable) -> Any:
        if (clusters := self._clusters.get(id(weight))) is not None:
            sums = ops.segment_sum(ops.ravel(gradient), clusters, 256)
            gradient = ops.reshape(ops.take(sums, clusters), weight.shape)
        mask = self._masks.get(id(weight))
        return gradient if mask is None else ops.where(mask, gradient, 0.0)


def with_tuned_centroids(before: Kernels, after: Kernels, tied: Collection[str]) -> Kernels:
    """Give each cluster of weights its tuned value.

    One member speaks for each cluster, since vector units may round its members differently.
    """
    tuned = dict(after)
    for name in tied:
        _, firsts = np.unique(before[name], return_index=True)
        tuned[name] = after[name].ravel()[firsts][_cluster_numbers(before[name])]
    return tuned


def _cluster_numbers(kernel: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.unique(kernel), kernel)
