"""Distillation as a task for the trainer."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.applications.by_name import create_model
from keras_cnnfam.data.batches import framed_examples
from keras_cnnfam.data.split import IndexedSplit, Source, Split
from keras_cnnfam.experiments.distillation.objectives import Objective
from keras_cnnfam.experiments.given import copy_for_training, require_fit
from keras_cnnfam.formats.card import Card, View, attach_card, card_of
from keras_cnnfam.graph.precision import set_precision
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.classification.protocols import make_output_reader
from keras_cnnfam.tasks.classification.scores import Scores
from keras_cnnfam.tasks.framed_model import Classifier
from keras_cnnfam.training.engine import Engine
from keras_cnnfam.training.on_tensorflow.step import TrainStep
from keras_cnnfam.training.selection import Row
from keras_cnnfam.training.task import Task

_TEACHERS_BATCH = 32


@dataclass(frozen=True)
class Lesson:
    """What a distillation needs besides its recipe. `record` must not change on resuming."""

    objective: Objective
    student: keras.Model | None  # or the recipe names it
    label_weight: float
    has_labels: bool
    test_attributes: np.ndarray | None  # by row of the test set's store
    record: dict[str, Any]


class DistillationTask(Task):
    training_figures = ("loss",)

    def __init__(
        self, lesson: Lesson, recipe: Recipe, engine: Engine, source: Source | None
    ) -> None:
        self._lesson, objective = lesson, lesson.objective
        super().__init__(recipe, engine, source)
        teacher = objective.teacher
        self.measure = objective.measure
        self.class_names = teacher.class_names[: objective.width] if objective.activation else ()
        # Both see the same crop, cut at the larger of their sizes.
        self.fed_size = max(self.fed_size, *(side or 0 for side in teacher.shape[:2]))
        self.train = self.train.for_resizing_to(max(self.view.resize, teacher.resized_side))
        self.make_step = functools.partial(_DistillingStep, lesson)
        if lesson.student is not None:
            require_fit(lesson.student, self.view.size, self.train.channels)

    def describe_data(self) -> dict[str, Any]:
        return {**super().describe_data(), "task": self._lesson.record}

    def best_row(self, history: Sequence[Row]) -> Row | None:
        rows = [row for row in reversed(history) if "val_loss" in row]
        return min(rows, key=lambda row: row["val_loss"], default=None)

    def _choose_view(self) -> View:
        student = self._lesson.student
        return super()._choose_view() if student is None else Classifier.of(student).view

    def _create_model(self, entry: dict[str, Any]) -> keras.Model:
        objective, recipe = self._lesson.objective, self.recipe
        if self._lesson.student is not None:
            return copy_for_training(self._lesson.student)
        if objective.activation:
            top = {"classes": objective.width, "classifier_activation": objective.activation}
            return create_model(recipe.model, **top, **entry, **recipe.model_args)
        top = {"include_top": False, "pooling": "avg"}
        body = create_model(recipe.model, **top, **entry, **recipe.model_args)
        # From zero, so that the first steps do not wreck the body to undo a random head.
        head = keras.layers.Dense(objective.width, kernel_initializer="zeros", name="embedding")
        model = keras.Model(body.input, head(body.output), name=body.name)
        attach_card(model, replace(card_of(body) or Card(self.view), auxiliary_weights=()))
        return model

    def make_scorer(
        self, model: keras.Model, split: Split, engine: Engine, is_weighted: bool = False
    ) -> Callable[[], Scores]:
        lesson, student = self._lesson, Classifier.of(model, self.view)
        read = make_output_reader(student, split, self.part_size)
        wanted = functools.cache(lambda: _teachers_answers(lesson.objective, split))

        def score() -> Scores:
            found, labels = (np.concatenate(each) for each in zip(*read(), strict=True))
            truth = labels if lesson.has_labels else None
            if lesson.test_attributes is not None and split is self.test:
                assert isinstance(split, IndexedSplit)
                truth = lesson.test_attributes[split.rows]
            return lesson.objective.score(wanted(), found, truth)

        return score


def _teachers_answers(objective: Objective, split: Split) -> np.ndarray:
    teacher = objective.teacher
    framed = framed_examples(split.for_resizing_to(teacher.resized_side), teacher.frame)
    # Repeated to fill the last batch, since a batch of one is slow on some processors.
    batches = framed.repeat().batch(_TEACHERS_BATCH).take(-(-len(split) // _TEACHERS_BATCH))
    read = tf.function(objective.read, autograph=False)
    return np.concatenate([read(images) for images, _ in batches])[: len(split)]


class _DistillingStep(TrainStep):
    def __init__(
        self, lesson: Lesson, model: keras.Model, optimizer: keras.Optimizer, **options: Any
    ) -> None:
        self._lesson, teacher = lesson, lesson.objective.teacher
        if len(model.outputs) > 1:
            raise UsageError(
                "A student cannot have auxiliary heads. Set model_args.aux_heads=false."
            )
        self._student = Classifier.of(model)
        policies = {layer.dtype_policy.name for layer in model.layers}
        if "mixed_bfloat16" in policies:
            set_precision(teacher.model, "mixed_bfloat16")
        # XLA has no antialiased resize.
        options["xla"] &= teacher.shape[:2] == self._student.shape[:2]
        super().__init__(model, optimizer, **options)

    def _judge(self, images: tf.Tensor, targets: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        objective, weight = self._lesson.objective, self._lesson.label_weight
        wanted = tf.stop_gradient(objective.read(_fitted(images, objective.teacher)))
        student = self._scores if objective.activation else self._model
        logits = tf.cast(student(_fitted(images, self._student), training=True), tf.float32)
        if not self._gives_logits:
            rest = 1 - logits if objective.activation == "sigmoid" else 1.0
            logits = tf.math.log(tf.maximum(logits, 1e-30)) - tf.math.log(tf.maximum(rest, 1e-7))
        losses = objective.losses(wanted, logits)
        if weight:
            losses += weight * (tf.nn.softmax_cross_entropy_with_logits(targets, logits) - losses)
        return losses, tf.zeros_like(losses)


def _fitted(images: tf.Tensor, network: Classifier) -> tf.Tensor:
    *size, channels = network.shape
    if tuple(images.shape[1:3]) != tuple(size):
        images = tf.image.resize(images, size, antialias=True)
    if images.shape[-1] == channels:
        return images
    return tf.image.rgb_to_grayscale(images) if channels == 1 else tf.tile(images, (1, 1, 1, 3))
