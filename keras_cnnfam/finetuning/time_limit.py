"""Fitting a run into a time budget."""

import copy
import time
import warnings
from dataclasses import replace
from typing import Any

import keras

from keras_cnnfam.data.split import REGION_KINDS
from keras_cnnfam.data.splits.training import Sets
from keras_cnnfam.finetuning.planning import PATIENCE
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.plan import CUT_SHORT
from keras_cnnfam.training import seeding
from keras_cnnfam.training.engine import Engine
from keras_cnnfam.training.job import Job
from keras_cnnfam.training.run import Run

_FORWARD_SHARE = 0.45  # of a training step, at most
_SET_UPS = 1.5  # starting, and likewise ending, takes about this many times as long as the trial
_MOST_EPOCHS = 1000


class TimeLimit(keras.callbacks.Callback):
    """Picks the epochs that end by `deadline`, on `time.monotonic`'s clock.

    As a callback, it ends the run early if they turn out slower.
    """

    def __init__(self, deadline: float, engine: Engine) -> None:
        super().__init__()
        self._deadline, self._engine = deadline, engine

    def fit(self, recipe: Recipe, task: Task, sets: Sets) -> Recipe:
        """Return the recipe with as many epochs as there is time for."""
        epochs = self._count_epochs(recipe, copy.copy(task), sets)
        changes = {"epochs": epochs}
        if 3 * recipe.schedule.first_cycle > epochs:
            changes["schedule.first_cycle"] = 0
        if recipe.transfer.patience:
            changes["transfer.patience"] = max(PATIENCE, epochs // 3)
        reasons = {**recipe.open_choices, **dict.fromkeys(changes, "It suits the time given.")}
        if task.targets in REGION_KINDS and epochs < (recipe.epochs or 0):
            reasons["epochs"] = f"{CUT_SHORT} At least {recipe.epochs} epochs would help."
        return replace(apply_overrides(recipe, changes), open_choices=reasons)

    @seeding.borrowed()
    def _count_epochs(self, recipe: Recipe, task: Task, sets: Sets) -> int:
        started = time.monotonic()
        with warnings.catch_warnings(action="ignore"):  # The run itself gives them.
            longest = apply_overrides(recipe, {"epochs": _MOST_EPOCHS})
            job = Job(longest, task, sets, self._engine.sample)
            trial = Run(self._engine, verbose=False).trainer(job, None)
            first = trial.time_an_epoch(0)
            last = trial.time_an_epoch(_MOST_EPOCHS) if recipe.data.first_size else first
        set_up = _SET_UPS * (time.monotonic() - started)
        an_image = _FORWARD_SHARE * last / len(job.train)
        scored = len(job.validation or job.test)
        an_epoch = (first + last) / 2 + an_image * scored

        # The end passes over the test set. Solving the head, first and last, passes over the rest.
        passed = 0 if job.is_cross_validated else len(job.test)
        if recipe.transfer.head_first:
            passed += len(job.train) + scored
        self._deadline -= set_up + an_image * passed
        left = self._deadline - time.monotonic() - set_up
        if recipe.transfer.head_first:
            left -= an_image * passed

        epochs = int(self._engine.gather(left // an_epoch).min())
        if epochs < 1:
            least = "only the head is fitted" if trial.skipped_epochs else "one is run all the same"
            warnings.warn(
                f"The time given leaves no room for an epoch of {an_epoch:.0f} seconds, "
                f"so {least}.",
                stacklevel=2,
            )
            return 1
        return min(_MOST_EPOCHS, epochs + trial.skipped_epochs)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._began = time.monotonic()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        is_late = self._engine.gather(2 * time.monotonic() - self._began > self._deadline).any()
        if is_late and epoch + 2 < self.params["epochs"]:  # one more is worth the wait
            warnings.warn("The time given has run out, so no more epochs are run.", stacklevel=2)
            self.model.stop_training = True
