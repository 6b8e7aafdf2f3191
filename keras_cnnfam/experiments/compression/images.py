"""The images that a compressed model is retrained and tested on."""

import keras
import numpy as np

from keras_cnnfam._support.files import shown_path
from keras_cnnfam.data.readers.locating import DataLike
from keras_cnnfam.data.split import TestPass
from keras_cnnfam.data.splits.training import for_training
from keras_cnnfam.formats.describing import learnt_by
from keras_cnnfam.serving.gate import Gate
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.tasks.opening import images_to_retrain, open_for_model
from keras_cnnfam.tasks.scoring import Figures
from keras_cnnfam.training import statistics
from keras_cnnfam.training.engine import Engine
from keras_cnnfam.training.run_data import Stored, as_begun

_BATCH_SIZE = 64
_FEW_CLASSES = 10
# A large image gives each channel many values, so a few show how those move.
_LARGE_IMAGES_MEASURED = 32


class Images:
    """Without retraining, the test images are those that `evaluate` would use.

    `stored` is the record of a retraining that has begun.
    """

    def __init__(
        self, task: Task, data: DataLike | None, retrains: bool, skips: bool, stored: Stored
    ) -> None:
        self._task, self.opened, self.gate, self._tested = task, None, None, None
        self._wired: tuple[keras.Model, TestPass] | None = None  # since tracing takes long
        if data is not None:
            opened = open_for_model(data, task, skips, only_tested=not retrains)
            if retrains:
                opened = as_begun(opened, stored, learnt_by(task.model))
                self.opened = images_to_retrain(opened, task)
                sets = for_training(self.opened, holdout=0)
                description = (
                    f"the test set of {shown_path(opened.origin)}" if sets.scored else None
                )
                self.gate, self._tested = Gate(sets.scored or sets.test, description), sets.test
            else:
                self.gate = Gate.of(opened, task)
                self._tested = self.gate.split
        self.name = self.gate and self.gate.description

    def fingerprint(self) -> str | None:
        return None if self._tested is None else self._tested.fingerprint()[:16]

    def some_batches(self, engine: Engine) -> list[np.ndarray]:
        """Return some training images, where the model is to be retrained and has one size."""
        framed = FramedModel.of(self._task.model)
        if self.opened is None or not all(framed.view.sides):
            return []
        train = framed.prepared(self.opened.sets["train"])
        return statistics.some_batches(engine, train, framed.view, _LARGE_IMAGES_MEASURED)

    def test(self, engine: Engine) -> Figures:
        """Score the current weights of the task's model, on whatever images the gate has."""
        if self.gate is None:
            return {}
        task, split = self._task, self.gate.split
        if self._wired is None or self._wired[0] is not task.model:
            self._wired = task.model, engine.make_test_pass(task, split, _BATCH_SIZE)
        return task.evaluator(split).run(self._wired[1]())

    def are_scored_in(self, metrics: Figures) -> bool:
        """Return whether a retraining's own test was on the gate's images."""
        gate = self.gate
        return bool(gate and gate.description and metrics["test_images"] == len(gate.split))

    def to_report(self, figures: Figures) -> Figures:
        """Return the figures for a stage's row. Images that the model has learnt give none."""
        hidden = {"loss", "threshold"} - {self._task.score.name}
        if len(self._task.class_names) <= _FEW_CLASSES:
            hidden.add("top5")
        shown = (key for key in figures if key not in hidden and not key.startswith("baseline_"))
        plain = {key: float(figures[key]) for key in shown if not isinstance(figures[key], dict)}
        return plain if self.name else {}
