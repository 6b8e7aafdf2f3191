"""The stages of a run that starts from pretrained weights: the head, the body, the head again."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from keras_cnnfam.graph.features import features
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.scoring import Figures
from keras_cnnfam.training.engine import Engine
from keras_cnnfam.training.job import Job
from keras_cnnfam.training.selection import Row, merit, standard_error


class TransferStages:
    """For a recipe without `transfer` settings, the body is the whole model and the whole run."""

    def __init__(self, job: Job, engine: Engine, validate: Callable[[], Figures]) -> None:
        self._job, self._engine, self._validate = job, engine, validate
        self._settings = job.recipe.transfer
        self.head_epochs = job.recipe.head_epochs(job.steps_per_epoch)
        self.head_weights = []
        if self._settings.head_fraction:
            self._head = job.task.head_solver().head
            self.head_weights = self._head.trainable_weights
        self.body_weights = _last_stages(job.task.model, self._settings.stages)

    def body_recipe(self) -> Recipe:
        """Return a recipe for the steps after the head's. Call it before any training."""
        job, optimizer = self._job, self._job.recipe.optimizer
        if self._settings.body_lr is not None:
            sizes = [np.std(w.numpy()) for w in self.body_weights if len(w.shape) > 1]
            optimizer = replace(optimizer, lr=self._settings.body_lr * float(np.median(sizes)))
        steps = max(1, job.total_steps - self.head_epochs * job.steps_per_epoch)
        return replace(job.recipe, optimizer=optimizer, epochs=None, steps=steps)

    def start_head(self) -> float:
        """Solve the head, and give the rate to train it at."""
        self._solve_head(self._job.recipe.data.label_smoothing)
        return self._settings.head_lr * float(np.std(self.head_weights[0].numpy()))

    def prepare_refit(self, kept: Row, history: Sequence[Row]) -> Callable[[], None] | None:
        """Solve the head again, and return a function that adds the held-out images to it.

        Unless they show a solved head to be worse than the head alone was, or clearly worse than
        the kept epoch.
        """
        held_out, score = self._job.held_out, self._job.task.score
        if not (self.head_weights and self._settings.refit_head) or held_out is None:
            return None
        reached = merit(kept, score)
        alone = max(merit(row, score) for row in history[: self.head_epochs])
        trained, fit = self._head.get_weights(), self._solve_head()
        least = reached - standard_error(reached, len(held_out))
        least = least if fit.is_trusted else max(least, min(alone, reached))
        if score.read(self._validate()) < least - 1e-6:
            self._head.set_weights(trained)
            return None

        def refit() -> None:
            fit.add(self._reader.read(held_out))
            self._apply(fit)

        return refit

    def _solve_head(self, smoothing: float = 0.0) -> Any:
        from keras_cnnfam.tasks.feature_reader import FeatureReader  # which needs TensorFlow

        job, fit = self._job, self._job.task.head_solver()
        self._reader = FeatureReader(job.task.model)
        fit.add(self._reader.read(job.train))
        judge = job.train if job.validation is None else job.validation
        fit.calibrate(fit.calibration_losses(self._reader.read(judge), len(judge), smoothing))
        self._apply(fit)
        return fit

    def _apply(self, fit: Any) -> None:
        """Set the head's weights.

        All take the chief's head, since unlike processors round differently.
        """
        self._head.set_weights([self._engine.gather(weight)[0] for weight in fit.solve()])


def _last_stages(model: keras.Model, count: int | None) -> list[keras.Variable]:
    """Return the trainable weights of the head and of the `count` coarsest resolutions."""
    if count is None:
        return model.trainable_weights
    maps = list((pyramid := features(model)).output.values())[:-count]
    early = set(map(id, keras.Model(pyramid.input, maps[-1]).weights)) if maps else set()
    return [weight for weight in model.trainable_weights if id(weight) not in early]
