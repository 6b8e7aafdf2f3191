"""Regression as a task."""

import functools
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.listing import count_and_list
from keras_cnnfam.data.split import Example, IndexedSplit, Source, Split
from keras_cnnfam.data.targets.listed import Opened, unnamed_values
from keras_cnnfam.data.targets.opening import only
from keras_cnnfam.formats.card import Card
from keras_cnnfam.graph.wiring import output_layers
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks import heads
from keras_cnnfam.tasks.regression.scores import score_values
from keras_cnnfam.tasks.scoring import Collected, Doubts, Evaluator, Figures, Score
from keras_cnnfam.tasks.with_targets import WithTargets

_UNITS = "to_units"


class Regression(WithTargets):
    """The task of giving one number or several for each image, by their squared error.

    The model's last layer turns standardised numbers into the table's units. So in a subclass's
    `losses`, both `batch["target"]` and `outputs` are in those, and `scale` has each one's spread.

    Example:
        recipe = cf.get_recipe("quickstart", {"steps": 2, "batch_size": 8, "data.classes": 0})
        cf.train(recipe, None, task=cf.tasks.Regression, data="counts.csv")
    """

    name, outputs, targets = "regression", "values", "numbers"
    score = Score("mean_r2", is_fraction=True)
    optional_settings = frozenset({"transfer.head_fraction", "transfer.head_first"})
    needs_test_set = False
    float_layer = _UNITS  # since columns in unlike units cannot share one step
    columns: tuple[str, ...]
    offset: np.ndarray
    scale: np.ndarray

    def start(self, recipe: Recipe, data: Source) -> None:
        super().start(recipe, data)
        if isinstance(train := data.train, IndexedSplit) and train.has_target:
            values = train.targets["target"][train.rows].astype(np.float64)
            self.columns, self.offset = data.class_names or self.columns, values.mean(0)
            self.scale = np.where(values.std(0) > 0, values.std(0), 1)

    def adopt(self, model: keras.Model) -> None:
        self.model, card = model, Card.of(model)
        if [len(output.shape) for output in model.outputs] != [2]:
            raise UsageError(f"{model.name} does not give one row of numbers for each image.")
        if hasattr(self, "data"):
            return
        width, (last,) = model.outputs[0].shape[-1], output_layers(model)
        self.columns = (card and (card.class_names or card.columns)) or unnamed_values(width)
        if len(self.columns) != width:
            raise UsageError(f"{model.name} names {len(self.columns)} of its {width} outputs.")
        units = (last.offset, last.scale) if last.name == _UNITS else (0.0, 1.0)
        self.offset, self.scale = (np.broadcast_to(each, width) for each in units)

    def complete_card(self, card: Card) -> Card:
        return replace(super().complete_card(card), columns=self.columns)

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

    def readable(self, answers: Example) -> Example:
        import tensorflow as tf

        values = answers["outputs"]
        return {"values": values, "columns": tf.broadcast_to(self.columns, tf.shape(values))}

    def rows(self, answers: Example, top: int, threshold: float | None) -> list[Example]:
        each = answers["values"].tolist()
        return [{"values": dict(zip(self.columns, row, strict=True))} for row in each]

    def head_solver(self) -> Any:
        from keras_cnnfam.tasks.head_fit import RidgeFit

        return RidgeFit(self.model, self.offset, self.scale)

    def doubts(self, batch: Example, results: Example) -> Doubts | None:
        wanted, found = batch["target"], results["outputs"]
        squares = np.square(found - wanted)
        squares /= np.maximum(squares.mean(0), 1e-30)

        def describe(at: int) -> tuple[str, str]:
            name = self.columns[worst := squares[at].argmax()]
            return f"{name} {wanted[at, worst]:.4g}", f"{name} {found[at, worst]:.4g}"

        return Doubts(1 - 0.5 ** (squares.max(1) / 4), describe)  # a half at twice the RMSE

    def describe_outputs(self) -> str:
        return count_and_list(list(self.columns), "number(s)")

    def describe_result(self, metrics: Figures) -> str:
        errors = ", ".join(f"{name} {error:.4g}" for name, error in metrics["mae"].items())
        return f"MAE: {errors}; R² {metrics['mean_r2']:.3f}"

    def matched(self, opened: Opened, origin: object) -> Opened:
        is_unnamed = unnamed_values(len(self.columns)) in (self.columns, opened.names)
        if is_unnamed and len(opened.names) == len(self.columns):
            return opened._replace(names=self.columns)
        return only(opened, self.columns, origin)

    def reporter(self, split: Split) -> Evaluator:
        from keras_cnnfam.tasks.regression.report import Report

        return Report(self.columns, self.scale, split)

    def _to_units(self) -> keras.Layer:
        return keras.layers.Rescaling(self.scale.tolist(), self.offset.tolist(), name=_UNITS)
