"""Distillation, as a wrapper around the student's task."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.split import Example, Split
from keras_cnnfam.data.splits.training import Sets
from keras_cnnfam.formats.card import Card
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.base import Task, results_of
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.tasks.imitation import Distance
from keras_cnnfam.tasks.scoring import Evaluator, Figures, Score
from keras_cnnfam.tasks.wrappers import Wrapper
from keras_cnnfam.training.engine import Engine

_TEACHERS_BATCH = 32


@dataclass(frozen=True)
class Lesson:
    """What a distillation needs besides its recipe."""

    teacher: Task
    judge: Task  # of how near the student comes, given the teacher's answers as the "target"
    label_weight: float
    # Returns what to add to a split's targets to score the task itself, or None without labels.
    truth: Callable[[Split], Example | None]
    record: dict[str, Any]  # must not change on resuming


class Distillation(Wrapper):
    chosen_by = Score("loss", higher_is_better=False)

    def __init__(self, task: Task, lesson: Lesson, engine: Engine) -> None:
        super().__init__(task)
        self._lesson, self._engine, self.score = lesson, engine, lesson.judge.score
        self._teacher = self.companion = FramedModel.of(lesson.teacher.model)
        self._answer = "outputs" if isinstance(lesson.judge, Distance) else "probabilities"
        self._teachers_results = functools.cache(self._run_teacher)
        mixing = {"data.mixup", "data.cutmix", "data.label_smoothing"}
        own = task.optional_settings - {"data.class_weights", "transfer.head_first"}
        self.optional_settings = own if lesson.label_weight else own | mixing

    def start(self, recipe: Recipe, data: Sets) -> None:
        self._teacher.require_channels(data.train.channels)
        self.task.start(recipe, replace(data, class_names=self._lesson.teacher.class_names))
        self.task.data = data  # The run lists its files by the data's own classes.

    def order(self, epoch: int) -> np.ndarray | None:
        is_only_for_labels = self.targets == "identities" and not self._lesson.label_weight
        return None if is_only_for_labels else self.task.order(epoch)

    def complete_card(self, card: Card, validate: Callable[[], Figures] | None) -> Card:
        # A student of tags gives its teacher's probabilities, and so keeps its thresholds.
        has_labels = self._lesson.truth(self.data.train) is not None
        return self.task.complete_card(
            card, validate if has_labels and self.targets != "tags" else None
        )

    def build_model(self, **inputs: Any) -> keras.Model:
        model = self.task.build_model(**inputs)
        if len(model.outputs) > 1:
            raise UsageError(
                "A student cannot have auxiliary heads. Set model_args.aux_heads=false."
            )
        return model

    def forward(self, batch: Example) -> Any:
        outputs = self._teacher.model(_fitted(batch["image"], self._teacher), training=False)
        wanted = self._wanted(results_of(self._lesson.teacher, outputs))
        images = _fitted(batch["image"], FramedModel.of(self.model))
        return ops.stop_gradient(wanted), self.task.forward(batch | {"image": images})

    def losses(self, batch: Example, outputs: Any) -> Figures:
        (wanted, found), weight = outputs, self._lesson.label_weight
        losses: Any = sum(self._lesson.judge.losses({"target": wanted}, found).values())
        if weight:
            losses += weight * (sum(self.task.losses(batch, found).values()) - losses)
        return {"distillation": losses}

    def metrics(self, batch: Example, outputs: Any) -> Figures:
        return {}

    def evaluator(self, split: Split) -> Evaluator:
        taught = self._teachers_results(split)
        return _Compared(self.task, self._lesson, split, taught, self._wanted(taught))

    def record(self) -> dict[str, Any]:
        return {"class_names": list(self.class_names), "task": self._lesson.record}

    def presenter(self) -> Any:
        presenter = self.task.presenter()
        presenter.describe_result = self._describe_result  # type: ignore[method-assign]
        return presenter

    def _describe_result(self, metrics: Figures) -> str:
        scores = dict.fromkeys(x for x in (self.score, self.task.score) if x.name in metrics)
        return ", ".join(f"{x.title} {x.format(x.read(metrics))}" for x in scores)

    def _wanted(self, results: Example) -> Any:
        wanted = results[self._answer]
        is_lone = wanted.shape[-1] < len(self.class_names)  # the second class of two
        return ops.concatenate([1 - wanted, wanted], -1) if is_lone else wanted

    def _run_teacher(self, split: Split) -> Example:
        predict = self._engine.make_test_pass(self._lesson.teacher, split, _TEACHERS_BATCH)
        each = [results for _, results in predict()]
        return keras.tree.map_structure(lambda *parts: np.concatenate(parts), *each)


class _Compared(Evaluator):
    """Scores the student against its teacher and, where there are labels, both against those."""

    def __init__(
        self, task: Task, lesson: Lesson, split: Split, taught: Example, wanted: Any
    ) -> None:
        self._score, self._weight, self._seen = task.score, lesson.label_weight, 0
        self._truth, self._columns = lesson.truth(split), (taught, np.asarray(wanted))
        self._judged = lesson.judge.evaluator(split)
        self._students, self._teachers = task.evaluator(split), task.evaluator(split)

    def add(self, batch: Example, results: Example) -> None:
        start, self._seen = self._seen, self._seen + len(batch["label"])
        taught, wanted, truth = keras.tree.map_structure(
            lambda column: column[start : self._seen], (*self._columns, self._truth or {})
        )
        self._judged.add({"target": wanted}, results)
        if self._truth is not None:
            self._students.add(batch | truth, results)
            self._teachers.add(batch | truth, taught)

    def result(self) -> Figures:
        judged = self._judged.result()
        if self._truth is None:
            return judged
        own, teachers = self._students.result(), self._score.read(self._teachers.result())
        loss = judged["loss"] + self._weight * (own["loss"] - judged["loss"])
        return judged | own | {"loss": loss, f"teacher_{self._score.name}": teachers}


def _fitted(images: Any, network: FramedModel) -> Any:
    if tuple(images.shape[1:3]) != (size := network.shape[:2]):
        images = ops.image.resize(images, size, antialias=True, data_format="channels_last")
    return network.with_own_channels(images)
