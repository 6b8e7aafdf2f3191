"""A recipe bound to its data: the splits, the batches, and a model that fits them."""

import warnings
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_cnnfam import data
from keras_cnnfam.card import Card, attach_card
from keras_cnnfam.data.batches import steps_per_epoch
from keras_cnnfam.data.statistics import measure_pixels
from keras_cnnfam.errors import UsageError
from keras_cnnfam.graphs import leaf_layers
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.registry import create_model


class Task:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe, settings = recipe, recipe.data
        source = data.load(
            settings.source, classes=settings.classes, tfds_train_split=settings.tfds_train_split
        )
        self.class_names, self.test = source.class_names, source.test
        self.train, self.validation = source.train, source.validation
        if self.validation is None and settings.holdout:
            self.train, self.validation = self.train.divide(settings.holdout)
        if self.validation is None and (recipe.keep == "best" or recipe.schedule.name == "plateau"):
            raise UsageError(
                "keep=best and plateau drops need images other than the test set to judge by. "
                "Set data.holdout above 0, or keep=last and another schedule."
            )
        self.steps_per_epoch = steps_per_epoch(self.train, recipe.batch_size)
        self.total_steps = recipe.total_steps(self.steps_per_epoch)
        self.view = data.view_for(settings.augmentation, settings.image_size)
        self._statistics: dict[str, np.ndarray] = {}
        if settings.normalization != "model":
            mean, std = measure_pixels(self.train, self.view, settings.normalization == "pixel")
            self._statistics = {"mean": mean, "std": std}

    def describe_data(self) -> dict[str, Any]:
        splits = {"train": self.train, "validation": self.validation, "test": self.test}
        return {
            "class_names": list(self.class_names),
            **{
                role: {"images": len(split), "fingerprint": split.fingerprint()}
                for role, split in splits.items()
                if split is not None
            },
        }

    def build_model(self) -> keras.Model:
        model = create_model(
            self.recipe.model,
            input_shape=(self.view.size, self.view.size, self.train.channels),
            classes=len(self.class_names),
            **self._statistics,
            **self.recipe.model_args,
        )
        attach_card(model, Card(self.view, self.class_names, self.recipe.name))
        self._warn_of_stale_statistics(model)
        return model

    def batches(self, model: keras.Model, epoch: int) -> tf.data.Dataset:
        settings = self.recipe.data
        mean = model.get_layer("normalization").get_config()["mean"]
        ops = data.augmentation(
            settings.augmentation, settings.image_size, padding=settings.padding, mean=mean
        )
        if settings.cutout:
            ops.append(data.ops.cutout(settings.cutout, fill=mean))
        return data.training_batches(
            self.train,
            ops,
            self.recipe.batch_size,
            seed=self.recipe.seed,
            epoch=epoch,
            mixup=settings.mixup,
            cutmix=settings.cutmix,
            label_smoothing=settings.label_smoothing,
        )

    def _warn_of_stale_statistics(self, model: keras.Model) -> None:
        norms = (x for x in leaf_layers(model) if isinstance(x, keras.layers.BatchNormalization))
        momentum = max((layer.momentum for layer in norms), default=0.0)
        updates = self.total_steps * self.recipe.accumulation
        if momentum**updates > 0.01:
            warnings.warn(
                f"At momentum {momentum}, {updates} steps are too few for BN's moving statistics "
                "to settle, and the model will test poorly. Set a lower model_args.bn_momentum.",
                stacklevel=2,
            )
