"""A recipe bound to its data: the splits, their statistics, and a model that fits them."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from keras_cnnfam import data
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.applications.by_name import create_model
from keras_cnnfam.data.split import Source, Split, steps_per_epoch
from keras_cnnfam.data.statistics import CONTRAST_EPSILON, measure_pixels, measure_whitening
from keras_cnnfam.formats.card import Card, View, attach_card, card_of
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.classification.scores import Scores, score
from keras_cnnfam.training.engine import Engine
from keras_cnnfam.training.replicas import batch_norms
from keras_cnnfam.training.selection import Row, last_clear_gain, most_accurate


def hold_out(source: Source, fraction: float) -> tuple[Split, Split | None]:
    """The training and validation sets."""
    if source.validation is None and fraction:
        return source.train.divide(fraction)
    return source.train, source.validation


class Task:
    """Classifying. A subclass may bring its own model, step and scores."""

    # The step's figures that the history keeps, and the score that it shows beside the loss.
    training_figures: tuple[str, ...] = ("loss", "accuracy")
    measure = "accuracy"
    ends_in_export = True
    # On TensorFlow, what to call in place of `TrainStep`.
    make_step: Callable[..., Any] | None = None

    def __init__(self, recipe: Recipe, engine: Engine, source: Source | None = None) -> None:
        self.recipe, settings = recipe, recipe.data
        source = source or data.load(
            settings.source,
            classes=settings.classes,
            tfds_train_split=settings.tfds_train_split,
            skip_unreadable=settings.skip_unreadable,
        )
        self.class_names, self.test = source.class_names, source.test
        self.view, self.fed_size = self._choose_view(), settings.image_size
        train, self.validation = hold_out(source, settings.holdout)
        # The user's own validation set is never learnt from.
        self.held_out = self.validation if source.validation is None else None
        self.train = train.for_resizing_to(self.view.resize)
        if self.validation is None and (recipe.keep == "best" or recipe.schedule.name == "plateau"):
            raise UsageError(
                "keep=best and plateau drops need images other than the test set to judge by. "
                "Set data.holdout above 0, or keep=last and another schedule."
            )
        self.steps_per_epoch = steps_per_epoch(self.train, recipe.batch_size)
        self.total_steps = recipe.total_steps(self.steps_per_epoch)
        self._statistics: dict[str, np.ndarray] = {}
        if settings.normalization != "model":
            sample = engine.sample(self.train, self.view)
            mean, std = measure_pixels(sample, settings.normalization == "pixel")
            self._statistics = {"mean": mean, "std": std}
        self._whitening = None
        if settings.normalization == "zca":
            length = self.view.size**2 * self.train.channels
            self._whitening = measure_whitening(engine.sample(self.train, self.view), length)

    def _choose_view(self) -> View:
        return data.view_for(self.recipe.data.augmentation, self.recipe.data.image_size)

    def make_scorer(
        self, model: keras.Model, split: Split, engine: Engine, is_weighted: bool = False
    ) -> Callable[[], Scores]:
        """Wired once, to be run whenever the weights have changed."""
        predict = engine.make_predictor(model, split, self.part_size)
        return lambda: score(predict, self.class_weights(split) if is_weighted else None)

    @property
    def part_size(self) -> int:
        return self.recipe.batch_size // self.recipe.accumulation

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

    def class_weights(self, split: Split) -> np.ndarray | None:
        """Each class gets the same total, and the average image a weight of 1."""
        if not self.recipe.data.class_weights:
            return None
        counts = split.class_counts()
        return counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)

    def best_row(self, history: Sequence[Row]) -> Row | None:
        if self.recipe.transfer.head_fraction and self.validation is not None:
            return last_clear_gain(history, len(self.validation))
        return most_accurate(history)

    def build_model(self) -> keras.Model:
        shape = (self.view.size, self.view.size, self.train.channels)
        entry: dict[str, Any] = {"input_shape": shape, **self._statistics}
        if self._whitening:
            whitened = _whiten(keras.Input(shape), *self._whitening)
            entry = {"input_tensor": whitened, "include_preprocessing": False}
        model = self._create_model(entry)
        card = replace(
            card_of(model) or Card(self.view),
            view=self.view,
            class_names=self.class_names or None,
            recipe=self.recipe.name,
            test_set=self.test.fingerprint(),
        )
        attach_card(model, card)
        norms = batch_norms(model)
        if self.recipe.transfer.freeze_bn:
            # Such a layer uses its moving statistics in training too, and is saved that way.
            for layer in norms:
                layer.trainable = False
        else:
            self._warn_of_stale_statistics(norms)
        return model

    def _create_model(self, entry: dict[str, Any]) -> keras.Model:
        """`entry` holds the constructor arguments that describe the input."""
        recipe = self.recipe
        return create_model(
            recipe.model, classes=len(self.class_names), **entry, **recipe.model_args
        )

    def pixel_mean(self, model: keras.Model) -> np.ndarray:
        """What the model subtracts, and so what augmentation fills with."""
        if "mean" in self._statistics:
            return self._statistics["mean"]
        ours = [layer for layer in model.layers if layer.name == "normalization"]
        return np.asarray((ours[0].get_config().get("mean") if ours else None) or 0.0)

    def _warn_of_stale_statistics(self, norms: list[keras.Layer]) -> None:
        momentum = max((layer.momentum for layer in norms), default=0.0)
        updates = self.total_steps * self.recipe.accumulation
        if momentum**updates > 0.01:
            warnings.warn(
                f"At momentum {momentum}, {updates} steps are too few for BN's moving statistics "
                "to settle, and the model will test poorly. Set a lower model_args.bn_momentum.",
                stacklevel=2,
            )


def _whiten(images: keras.KerasTensor, kernel: np.ndarray, bias: np.ndarray) -> keras.KerasTensor:
    contrast = keras.layers.LayerNormalization(
        center=False, scale=False, epsilon=CONTRAST_EPSILON, name="whitening_contrast"
    )
    whitening = keras.layers.Dense(len(bias), trainable=False, name="whitening")
    flat = whitening(contrast(keras.layers.Flatten("channels_last", name="whitening_flat")(images)))
    whitening.set_weights([kernel, bias])
    return keras.layers.Reshape(images.shape[1:], name="whitening_image")(flat)
