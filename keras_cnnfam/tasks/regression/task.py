"""Regression as a task."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.readers.converting import with_columns
from keras_cnnfam.data.split import Example, IndexedSplit, Opened, Split, unnamed_values
from keras_cnnfam.data.splits.training import Sets
from keras_cnnfam.formats.card import Card
from keras_cnnfam.graph.wiring import output_layers
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks import heads
from keras_cnnfam.tasks.base import Task, is_training
from keras_cnnfam.tasks.head_fit import HeadFit, RidgeFit
from keras_cnnfam.tasks.imitation import Distance
from keras_cnnfam.tasks.presenter import Presenter
from keras_cnnfam.tasks.regression.answers import UNITS_LAYER, Numbers
from keras_cnnfam.tasks.regression.scores import score_values
from keras_cnnfam.tasks.scoring import Collected, Evaluator, Figures, Score


class Regression(Task):
    """The task of giving one number or several for each image, by their squared error.

    The model's last layer turns standardised numbers into the table's units. So in a subclass's
    `losses`, both `batch["target"]` and `outputs` are in those, and `scale` has each one's spread.

    Example:
        recipe = cf.get_recipe("quickstart", {"steps": 2, "batch_size": 8, "data.classes": 0})
        cf.train(recipe, None, task=cf.tasks.Regression, data="counts.csv")
    """

    name, outputs, targets = "regression", "values", "numbers"
    score = Score("mean_r2", is_fraction=True)
    optional_settings = frozenset({"transfer.head_first"})
    augmentation = "whole"  # A crop or a mirror may change a number.
    cross_validates = True

    columns: tuple[str, ...]
    offset: np.ndarray
    scale: np.ndarray

    def match(self, opened: Opened) -> Opened:
        is_unnamed = unnamed_values(len(self.columns)) in (self.columns, opened.names)
        if is_unnamed and len(opened.names) == len(self.columns):
            return replace(opened, names=self.columns)
        return with_columns(opened, self.columns)

    def record(self) -> dict[str, Any]:
        return {"task": {"task": self.name}, "class_names": list(self.data.class_names)}

    def start(self, recipe: Recipe, data: Sets) -> None:
        super().start(recipe, data)
        train = data.train
        if isinstance(train, IndexedSplit) and train.kind == self.targets:
            values = train.targets["target"][train.rows].astype(np.float64)
            self.columns, self.offset = data.class_names or self.columns, values.mean(0)
            self.scale = np.where(values.std(0) > 0, values.std(0), 1)

    def adopt(self, model: keras.Model) -> None:
        self.model, card = model, Card.of(model)
        if [len(output.shape) for output in model.outputs] != [2]:
            raise UsageError(f"{model.name} does not give one row of numbers for each image.")
        if is_training(self):
            return
        width, (last,) = model.outputs[0].shape[-1], output_layers(model)
        self.columns = (card and (card.class_names or card.columns)) or unnamed_values(width)
        if len(self.columns) != width:
            raise UsageError(f"{model.name} names {len(self.columns)} of its {width} outputs.")
        units = (last.offset, last.scale) if last.name == UNITS_LAYER else (0.0, 1.0)
        self.offset, self.scale = (np.broadcast_to(each, width) for each in units)

    def head(self, features: keras.KerasTensor) -> Any:
        # From zero, so that the first steps do not wreck the body to undo a random head.
        width = len(self.columns)
        return self._to_units()(
            heads.pooled_dense(features, width, "values", kernel_initializer="zeros")
        )

    def build_model(self, **inputs: Any) -> keras.Model:
        own = heads.own_model(self.recipe, ("linear",), classes=len(self.columns), **inputs)
        return heads.followed_by(own, self._to_units()) if own else super().build_model(**inputs)

    def losses(self, batch: Example, outputs: Any) -> Figures:
        errors = (outputs - batch["target"]) / self.scale.astype(np.float32)
        return {"squared_error": ops.mean(ops.square(errors), -1)}

    def evaluator(self, split: Split) -> Evaluator:
        return Collected("outputs", functools.partial(score_values, self.columns, self.scale))

    def head_solver(self) -> HeadFit:
        return RidgeFit(self.model, self.offset, self.scale)

    def complete_card(self, card: Card, validate: Callable[[], Figures] | None) -> Card:
        return replace(card, columns=self.columns)

    def imitation(self, temperature: float) -> Task:
        return Distance(self.scale)

    def presenter(self) -> Presenter:
        return Numbers(self)

    def _to_units(self) -> keras.Layer:
        return keras.layers.Rescaling(self.scale.tolist(), self.offset.tolist(), name=UNITS_LAYER)
