"""The epoch loop. It knows no family, and no device beyond the strategy that it is given."""

import functools
import time
from collections.abc import Sequence
from dataclasses import replace

import keras
import numpy as np
import tensorflow as tf

from keras_cnnfam.data.split import Split
from keras_cnnfam.graphs import logits_model
from keras_cnnfam.training.checkpoints import Checkpoints, RunState
from keras_cnnfam.training.evaluation import make_scorer
from keras_cnnfam.training.from_recipe import loss_weights, make_callbacks, make_optimizer
from keras_cnnfam.training.head import HeadFit, head_layer
from keras_cnnfam.training.history import draw_curves, write_table
from keras_cnnfam.training.run_folder import RunFolder
from keras_cnnfam.training.selection import standard_error
from keras_cnnfam.training.step import TrainStep
from keras_cnnfam.training.task import Task


class Trainer:
    def __init__(
        self, task: Task, model: keras.Model, strategy: tf.distribute.Strategy, folder: RunFolder
    ) -> None:
        recipe = task.recipe
        self._task, self._model, self._folder = task, model, folder
        self._head_epochs = recipe.head_epochs(task.steps_per_epoch)
        make_step = functools.partial(
            TrainStep,
            logits_model(model),
            strategy=strategy,
            batch_size=recipe.batch_size,
            accumulation=recipe.accumulation,
            loss_weights=loss_weights(model),
            class_weights=task.class_weights(task.train),
        )
        # The schedule spans the steps in which the whole model trains.
        steps = max(1, task.total_steps - self._head_epochs * task.steps_per_epoch)
        unfrozen = replace(recipe, epochs=None, steps=steps)
        with strategy.scope():
            self._step = make_step(make_optimizer(unfrozen, model, task.steps_per_epoch))
            variables = [*model.variables, *self._step.optimizer.variables]
            if self._head_epochs:
                head_weights = head_layer(model).trainable_weights
                self._head_step = make_step(keras.optimizers.Adam(), trained=head_weights)
                variables += self._head_step.optimizer.variables
        # Callbacks look for the optimiser on the model.
        model.optimizer = self._step.optimizer
        self._checkpoints = Checkpoints(folder.checkpoints, variables, task.best_row)
        # Without a validation set the curves show the test set, and nothing is chosen by it.
        self._prefix = "test_" if task.validation is None else "val_"
        scored = task.test if task.validation is None else task.validation
        self._score = make_scorer(
            model,
            scored,
            batch_size=recipe.batch_size // recipe.accumulation,
            class_weights=task.class_weights(scored),
        )
        self.state = self._checkpoints.restore_newest() or RunState()

    def fit(self, extra_callbacks: Sequence[keras.callbacks.Callback]) -> dict[str, float]:
        """Train to the end. Leave the kept epoch's weights in the model, and return its row."""
        task, state = self._task, self.state
        epochs = task.recipe.total_epochs(task.steps_per_epoch)
        own_callbacks = make_callbacks(task.recipe)
        callbacks = keras.callbacks.CallbackList(
            [*own_callbacks, *extra_callbacks],
            model=self._model,
            epochs=epochs,
            steps=task.steps_per_epoch,
            total_steps=task.total_steps,
        )
        if state.step == 0:
            if self._head_epochs:
                self._start_head()
            self._checkpoints.save(state)
        self._model.stop_training = False
        callbacks.on_train_begin()
        self._replay_plateaus(own_callbacks)
        try:
            while len(state.history) < epochs and not self._model.stop_training:
                self._run_epoch(len(state.history), callbacks)
                self._checkpoints.save(state)
                write_table(state.history, self._folder.history)
        finally:
            callbacks.on_train_end()
            self._model.optimizer = None  # or its slots would be saved with the model
            if state.history:
                write_table(state.history, self._folder.history)
                draw_curves(state.history, task.recipe.name, self._folder.curves)

        best = task.best_row(state.history) if task.recipe.keep == "best" else None
        if best is not None:
            self._checkpoints.restore(self._checkpoints.path(int(best["step"])))
        self._step.adopt_averages()
        return best or state.history[-1]

    def refit_head(self, accuracy: float, held_out: Split) -> bool:
        """Solve the head again with the held-out images too, now that they have chosen the epoch.

        Unless they show a solved head to be clearly less accurate than the trained one.
        """
        head = head_layer(self._model)
        trained, fit = head.get_weights(), self._solve_head()
        if self._score()["top1"] < accuracy - standard_error(accuracy, len(held_out)) - 1e-6:
            head.set_weights(trained)
            return False
        fit.add(held_out)
        fit.apply()
        return True

    def _solve_head(self) -> HeadFit:
        task = self._task
        fit = HeadFit(self._model, task.view, task.recipe.data.class_weights)
        fit.add(task.train)
        fit.calibrate(task.train if task.validation is None else task.validation)
        fit.apply()
        return fit

    def _start_head(self) -> None:
        self._solve_head()
        # A variable of the optimiser, so a checkpoint brings it back.
        size = float(np.std(head_layer(self._model).kernel.numpy()))
        self._head_step.optimizer.learning_rate = self._task.recipe.transfer.head_lr * size

    def _run_epoch(self, epoch: int, callbacks: keras.callbacks.CallbackList) -> None:
        task, started = self._task, time.perf_counter()
        train_step = self._head_step if epoch < self._head_epochs else self._step
        self._model.optimizer = train_step.optimizer
        callbacks.on_epoch_begin(epoch)
        steps = min(task.steps_per_epoch, task.total_steps - self.state.step)
        parts = train_step.feed(task.batches(self._model, epoch))
        totals, logs = np.zeros(2), {}
        for step in range(steps):
            callbacks.on_train_batch_begin(step)
            if step == steps - 1:
                last_rate = float(self._model.optimizer.learning_rate)
            totals += train_step(parts)
            logs = dict(zip(("loss", "accuracy"), (totals / (step + 1)).tolist(), strict=True))
            callbacks.on_train_batch_end(step, logs)
        speed = steps * task.recipe.batch_size / (time.perf_counter() - started)

        callbacks.on_test_begin()
        scores = self._score()
        callbacks.on_test_end()
        logs |= {
            f"{self._prefix}loss": scores["loss"],
            f"{self._prefix}accuracy": scores["top1"],
            "learning_rate": last_rate,
            "images_per_second": speed,
        }
        if self._head_epochs:
            logs["unfrozen"] = int(epoch >= self._head_epochs)
        callbacks.on_epoch_end(epoch, dict(logs))
        self.state.step += steps
        seconds = time.perf_counter() - started
        self.state.history.append(
            {"epoch": epoch + 1, "step": self.state.step, **logs, "seconds": seconds}
        )

    def _replay_plateaus(self, callbacks: Sequence[keras.callbacks.Callback]) -> None:
        """A plateau schedule's state follows from the history, so a checkpoint need not hold it."""
        for callback in callbacks:
            if isinstance(callback, keras.callbacks.ReduceLROnPlateau):
                self._model.optimizer.learning_rate = self._task.recipe.optimizer.lr
                for epoch, row in enumerate(self.state.history):
                    callback.on_epoch_end(epoch, dict(row))
