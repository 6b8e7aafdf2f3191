"""Distillation, as a wrapper around the student's task."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.split import Example, Source, Split
from keras_cnnfam.formats.card import View
from keras_cnnfam.graph.precision import set_precision
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.base import Task, results_of
from keras_cnnfam.tasks.embedding.task import Embedding
from keras_cnnfam.tasks.framed_model import FramedModel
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
    def __init__(self, task: Task, lesson: Lesson, engine: Engine) -> None:
        super().__init__(task)
        self._lesson, self._engine, self.score = lesson, engine, lesson.judge.score
        self._teacher = FramedModel.of(lesson.teacher.model)
        self._answer = "probabilities" if lesson.teacher.class_names else "outputs"
        self._teachers_results = functools.cache(self._run_teacher)
        mixing = {"data.mixup", "data.cutmix", "data.label_smoothing"}
        unused = {"data.class_weights", "transfer.head_fraction", "transfer.head_first"}
        own = task.optional_settings - unused
        self.optional_settings = own if lesson.label_weight else own | mixing

    @property
    def allows_xla(self) -> bool:
        """XLA has no antialiased resize."""
        return self._teacher.shape[:2] == FramedModel.of(self.model).shape[:2]

    def arrange(self, source: Source, recipe: Recipe) -> Source:
        if self._lesson.truth(source.train) is None:
            return Task.arrange(self.task, source, recipe)
        return self.task.arrange(source, recipe)

    def order(self, epoch: int) -> np.ndarray | None:
        is_only_for_labels = isinstance(self.task, Embedding) and not self._lesson.label_weight
        return None if is_only_for_labels else self.task.order(epoch)

    def conclude(self, validate: Callable[[], Figures]) -> None:
        """Settle the student's thresholds.

        A student of tags gives its teacher's probabilities, and so keeps its thresholds.
        """
        if self._lesson.truth(self.data.train) is not None and not self.has_thresholds:
            self.task.conclude(validate)

    def start(self, recipe: Recipe, data: Source) -> None:
        self._teacher.require_channels(data.train.channels)
        self.task.start(recipe, replace(data, class_names=self._lesson.teacher.class_names))
        self.task.data = data  # whose own classes the run lists its files by

    def fed_sizes(self, view: View) -> tuple[int, int]:
        """Return the sizes to feed and to decode at.

        Both networks see the same crop, cut at the larger of their sizes.
        """
        fed, decoded = self.task.fed_sizes(view)
        sides = (side or 0 for side in self._teacher.shape[: 1 if view.width else 2])
        return max(fed, *sides), max(decoded, self._teacher.resized_side)

    def build_model(self, **inputs: Any) -> keras.Model:
        if len((model := self.task.build_model(**inputs)).outputs) > 1:
            raise UsageError(
                "A student cannot have auxiliary heads. Set model_args.aux_heads=false."
            )
        return model

    def use_precision(self, precision: str) -> None:
        if precision == "mixed_bfloat16":
            set_precision(self._teacher.model, precision)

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

    def selection_score(self) -> Score:
        return Score("loss", higher_is_better=False)

    def record(self) -> dict[str, Any]:
        return {"class_names": list(self.class_names), "task": self._lesson.record}

    def make_further_tests(self, batch_size: int) -> Callable[[], Figures]:
        further = self.task.make_further_tests(batch_size)
        return lambda: {"protocols": {}, "val_top1": None, **further()}

    def describe_result(self, metrics: Figures) -> str:
        scores = dict.fromkeys(x for x in (self.score, self.task.score) if x.name in metrics)
        return ", ".join(f"{x.title} {x.format(x.read(metrics))}" for x in scores)

    def _wanted(self, results: Example) -> Any:
        wanted = results[self._answer]
        is_lone = wanted.shape[-1] < len(self.class_names)  # the second class of two
        return ops.concatenate([1 - wanted, wanted], -1) if is_lone else wanted

    def _run_teacher(self, split: Split) -> Example:
        predict = self._engine.make_predictor(self._lesson.teacher, split, _TEACHERS_BATCH)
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
