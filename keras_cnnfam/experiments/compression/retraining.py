"""Training on with the zeros held, and with shared weights moving as one."""

import functools
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_cnnfam.data.split import Source
from keras_cnnfam.experiments.compression.kernels import Kernels, kernel_variables
from keras_cnnfam.experiments.given import GivenModelTask
from keras_cnnfam.formats.card import card_of
from keras_cnnfam.recipes import get_recipe, list_recipes
from keras_cnnfam.recipes.general import general_recipe
from keras_cnnfam.recipes.schema import GIVEN_MODEL, Recipe, Schedule, Transfer
from keras_cnnfam.tasks.framed_model import Classifier
from keras_cnnfam.training.engine import Engine
from keras_cnnfam.training.on_tensorflow.step import TrainStep

# Peak rates, relative to the size of the weights. A centroid carries many, so it moves slowly.
PRUNING_RATE, SHARING_RATE = 0.01, 0.001
_LARGEST_THUMBNAIL = 64


def retraining_recipe(model: keras.Model, data: str, stored: Mapping[str, Any]) -> Recipe:
    """With the augmentation, smoothing and hold-out of the run or recipe that made the model."""
    size, card = Classifier.of(model).view.size, card_of(model)
    recipe = general_recipe("compress", GIVEN_MODEL, data, size)
    if not stored and card and card.recipe in list_recipes():
        stored = vars(get_recipe(card.recipe or "").data)
    kept = ("augmentation", "padding", "holdout", "label_smoothing", "class_weights")
    return replace(
        recipe,
        data=replace(recipe.data, **{key: stored[key] for key in kept if key in stored}),
        # Decay would pull the centroids to zero, with no time to recover.
        optimizer=replace(recipe.optimizer, weight_decay=0.0),
        schedule=Schedule("cosine", warmup_fraction=0.05),
        transfer=Transfer(body_lr=PRUNING_RATE),
        batch_size=64 if size <= _LARGEST_THUMBNAIL else 16,
        keep="last",
    )


class RetrainingTask(GivenModelTask):
    """Holds every kernel's zeros. In the `tied` ones, equal weights stay equal."""

    def __init__(
        self,
        model: keras.Model,
        tied: Collection[str],
        recipe: Recipe,
        engine: Engine,
        source: Source | None,
    ) -> None:
        super().__init__(model, recipe, engine, source)
        self.make_step = functools.partial(TiedStep, tied)


class TiedStep(TrainStep):
    """Each member of a cluster gets the sum of the members' gradients, and so the same update."""

    def __init__(
        self, tied: Collection[str], model: keras.Model, optimizer: keras.Optimizer, **options: Any
    ) -> None:
        self._masks, self._clusters = {}, {}
        for name, variable in kernel_variables(model).items():
            kernel = variable.numpy()
            if not kernel.all():
                self._masks[id(variable)] = tf.constant(kernel != 0)
            if name in tied:
                self._clusters[id(variable)] = tf.constant(_cluster_numbers(kernel), tf.int32)
        super().__init__(model, optimizer, **options)

    def _replica_descend(self, gradients: list[tf.Tensor]) -> None:
        super()._replica_descend(list(map(self._tie, gradients, self._weights)))

    def _tie(self, gradient: tf.Tensor, weight: keras.Variable) -> tf.Tensor:
        if (clusters := self._clusters.get(id(weight))) is not None:
            gradient = tf.gather(tf.math.unsorted_segment_sum(gradient, clusters, 256), clusters)
        mask = self._masks.get(id(weight))
        return gradient if mask is None else tf.where(mask, gradient, 0)


def with_tuned_centroids(before: Kernels, after: Kernels, tied: Collection[str]) -> Kernels:
    """One member speaks for each cluster, since vector units may round its members differently."""
    tuned = dict(after)
    for name in tied:
        _, firsts = np.unique(before[name], return_index=True)
        tuned[name] = after[name].ravel()[firsts][_cluster_numbers(before[name])]
    return tuned


def _cluster_numbers(kernel: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.unique(kernel), kernel)
