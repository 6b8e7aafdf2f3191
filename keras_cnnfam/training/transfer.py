"""The stages of a run that starts from pretrained weights: the head, the body, the head again."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import keras
import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.graph.features import features
from keras_cnnfam.graph.wiring import without_auxiliary_heads
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.classification.scores import Scores
from keras_cnnfam.training.engine import Engine
from keras_cnnfam.training.selection import Row, standard_error
from keras_cnnfam.training.task import Task

if TYPE_CHECKING:
    from keras_cnnfam.tasks.classification.discriminant_head import HeadFit


class TransferStages:
    """For a recipe without `transfer` settings, the body is the whole model and the whole run."""

    def __init__(
        self, task: Task, model: keras.Model, engine: Engine, score: Callable[[], Scores]
    ) -> None:
        self._task, self._model, self._engine, self._score = task, model, engine, score
        self._settings = task.recipe.transfer
        self.head_epochs = task.recipe.head_epochs(task.steps_per_epoch)
        self.head_weights = head_layer(model).trainable_weights if self.head_epochs else []
        self.body_weights = _last_stages(model, self._settings.stages)

    def body_recipe(self) -> Recipe:
        """Its schedule spans the steps after the head's. Call it before any training."""
        task, optimizer = self._task, self._task.recipe.optimizer
        if self._settings.body_lr is not None:
            sizes = [np.std(w.numpy()) for w in self.body_weights if len(w.shape) > 1]
            optimizer = replace(optimizer, lr=self._settings.body_lr * float(np.median(sizes)))
        steps = max(1, task.total_steps - self.head_epochs * task.steps_per_epoch)
        return replace(task.recipe, optimizer=optimizer, epochs=None, steps=steps)

    def start_head(self) -> float:
        """Solve the head, and give the rate to train it at."""
        self._solve_head(self._task.recipe.data.label_smoothing)
        return self._settings.head_lr * float(np.std(self.head_weights[0].numpy()))

    def refit_head(self, kept: Row, history: Sequence[Row]) -> bool:
        """Solve the head again with the held-out images too, now that they have chosen the epoch.

        Unless they show a solved head to be less accurate than the head alone was, or clearly
        less so than the kept epoch.
        """
        held_out = self._task.held_out
        if not (self.head_epochs and self._settings.refit_head) or held_out is None:
            return False
        accuracy = kept["val_accuracy"]
        alone = max(row["val_accuracy"] for row in history[: self.head_epochs])
        least = max(min(alone, accuracy), accuracy - standard_error(accuracy, len(held_out)))
        head = head_layer(self._model)
        trained, fit = head.get_weights(), self._solve_head()
        if self._score()["top1"] < least - 1e-6:
            head.set_weights(trained)
            return False
        fit.add(held_out)
        self._apply(fit)
        return True

    def _solve_head(self, label_smoothing: float = 0.0) -> "HeadFit":
        from keras_cnnfam.tasks.classification.discriminant_head import HeadFit

        task = self._task
        fit = HeadFit(
            self._model, head_layer(self._model), task.view, task.recipe.data.class_weights
        )
        fit.add(task.train)
        fit.calibrate(task.train if task.validation is None else task.validation, label_smoothing)
        self._apply(fit)
        return fit

    def _apply(self, fit: "HeadFit") -> None:
        """All take the chief's head, since unlike processors round differently."""
        chiefs = [self._engine.gather(weight)[0] for weight in fit.solve()]
        head_layer(self._model).set_weights(chiefs)


def head_layer(model: keras.Model) -> keras.Layer:
    head = [layer for layer in without_auxiliary_heads(model).layers if layer.weights][-1]
    kernel_shape = tuple(getattr(head, "kernel", np.empty(0)).shape)
    if kernel_shape[:-2] not in ((), (1, 1)) or not getattr(head, "use_bias", False):
        raise UsageError(f"{model.name} has no linear head. Set transfer.head_fraction=0.")
    return head


def _last_stages(model: keras.Model, count: int | None) -> list[keras.Variable]:
    """The trainable weights of the head and of the `count` coarsest resolutions."""
    maps = [] if count is None else list(features(model).output.values())[:-count]
    early = set(map(id, keras.Model(model.input, maps[-1]).weights)) if maps else set()
    return [weight for weight in model.trainable_weights if id(weight) not in early]
