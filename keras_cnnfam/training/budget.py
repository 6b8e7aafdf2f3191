"""Fitting a run into a time budget."""

import time
import warnings
from typing import Any

import keras

from keras_cnnfam.data.split import Source
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.training.engine import Engine
from keras_cnnfam.training.job import Job
from keras_cnnfam.training.trainer import Trainer

_FORWARD_SHARE = 0.45  # of a training step, at most
_SET_UPS = 1.5  # starting, and likewise ending, takes about this many times as long as the trial
_MOST_EPOCHS = 1000


class Budget(keras.callbacks.Callback):
    """Picks the epochs that end by `deadline`, on `time.monotonic`'s clock.

    As a callback, it ends the run early if they turn out slower.
    """

    def __init__(self, deadline: float, engine: Engine) -> None:
        super().__init__()
        self._deadline, self._engine = deadline, engine

    def pick_epochs(self, recipe: Recipe, task: Task, source: Source) -> int:
        started, solves = time.monotonic(), recipe.transfer.head_first
        with warnings.catch_warnings(action="ignore"):  # which the run gives again
            longest = apply_overrides(recipe, {"epochs": _MOST_EPOCHS})
            job = Job(longest, task, source, self._engine.sample)
            trial = Trainer(job, self._engine, None, lambda line: None)
            first = trial.time_an_epoch(0)
            last = trial.time_an_epoch(_MOST_EPOCHS) if recipe.data.first_size else first
        set_up = _SET_UPS * (time.monotonic() - started)
        forward = _FORWARD_SHARE * last / len(job.train)
        scored, tested = (
            len(job.validation or job.test),
            len(job.test) * (not job.is_cross_validated),
        )
        epoch = (first + last) / 2 + forward * scored
        a_pass = forward * (tested + solves * (len(job.train) + scored))
        self._deadline -= set_up + a_pass
        left = self._deadline - time.monotonic() - set_up - solves * a_pass
        if (epochs := int(self._engine.gather(left // epoch).min())) < 1:
            least = "only the head is fitted" if solves else "one is run all the same"
            warnings.warn(
                f"The time given leaves no room for an epoch of {epoch:.0f} seconds, so {least}.",
                stacklevel=2,
            )
        return min(_MOST_EPOCHS, max(0, epochs) + solves) or 1

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._began = time.monotonic()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        is_late = self._engine.gather(2 * time.monotonic() - self._began > self._deadline).any()
        if is_late and epoch + 2 < self.params["epochs"]:  # one more is worth the wait
            warnings.warn("The time given has run out, so no more epochs are run.", stacklevel=2)
            self.model.stop_training = True
