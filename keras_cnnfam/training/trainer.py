"""The epoch loop. It knows no family, backend or device beyond the engine that it is given."""

import time
from collections.abc import Callable, Sequence

import keras

from keras_cnnfam.training.checkpoints import Checkpoints, RunState
from keras_cnnfam.training.engine import Engine, Step
from keras_cnnfam.training.from_recipe import make_callbacks, make_optimizer
from keras_cnnfam.training.history import draw_curves, write_table
from keras_cnnfam.training.run_folder import RunFolder
from keras_cnnfam.training.selection import Row
from keras_cnnfam.training.stopping import StopRequest, stop_as
from keras_cnnfam.training.task import Task
from keras_cnnfam.training.tensorboard_log import TensorBoardLog
from keras_cnnfam.training.transfer import TransferStages


class Trainer:
    def __init__(
        self,
        task: Task,
        model: keras.Model,
        engine: Engine,
        folder: RunFolder,
        say: Callable[[str], None],
    ) -> None:
        self._task, self._model, self._engine = task, model, engine
        self._folder, self._say = folder, say
        # Without a validation set the curves show the test set, and nothing is chosen by it.
        self._prefix = "test_" if task.validation is None else "val_"
        scored = task.test if task.validation is None else task.validation
        self._score = task.make_scorer(model, scored, engine, is_weighted=True)
        self.transfer = stages = TransferStages(task, model, engine, self._score)
        with engine.scope():
            optimizer = make_optimizer(stages.body_recipe(), model, task.steps_per_epoch)
            self._step = engine.make_step(task, model, optimizer, stages.body_weights)
            steps = [self._step]
            if stages.head_epochs:
                adam = keras.optimizers.Adam()
                self._head_step = engine.make_step(task, model, adam, stages.head_weights)
                steps.append(self._head_step)
        # Callbacks look for the optimiser on the model.
        model.optimizer = self._step.optimizer
        self._checkpoints = Checkpoints(
            folder.checkpoints,
            [*model.variables, *(v for step in steps for v in step.optimizer.variables)],
            task.best_row,
            [variable for step in steps for variable in step.scaling_variables],
            engine.is_chief,
        )
        self.state = RunState()

    def restore(self) -> None:
        self.state = self._checkpoints.restore_newest() or RunState()

    def fit(self, extra_callbacks: Sequence[keras.callbacks.Callback]) -> Row:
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
            first_step=state.step,
        )
        if state.step == 0:
            if self.transfer.head_epochs:
                self._head_step.optimizer.learning_rate = self.transfer.start_head()
            self._checkpoints.save(state)
        self._saved_at, self._saved_step = time.monotonic(), state.step
        has_board = self._engine.options.tensorboard and self._engine.is_chief
        self._board = TensorBoardLog(self._folder.tensorboard) if has_board else None
        self._model.stop_training = False
        callbacks.on_train_begin()
        self._replay_plateaus(own_callbacks)
        try:
            with StopRequest() as self._stop:
                while len(state.history) < epochs and not self._model.stop_training:
                    self._run_epoch(len(state.history), callbacks)
                    self._save()
                    self._write_history()
                    self._pause()
        finally:
            callbacks.on_train_end()
            self._model.optimizer = None  # or its slots would be saved with the model
            self._write_history()
            if state.history and self._engine.is_chief:
                draw_curves(state.history, task.recipe.name, self._folder.curves, task.measure)

        keeps_best = task.recipe.keep == "best"
        best = self._checkpoints.restore_best(state.history) if keeps_best else None
        self._step.optimizer.finalize_variable_values(self.transfer.body_weights)
        return best or state.history[-1]

    def _run_epoch(self, epoch: int, callbacks: keras.callbacks.CallbackList) -> None:
        task, state = self._task, self.state
        step = self._head_step if epoch < self.transfer.head_epochs else self._step
        self._model.optimizer = step.optimizer
        callbacks.on_epoch_begin(epoch)
        steps = min(task.steps_per_epoch, task.total_steps - epoch * task.steps_per_epoch)
        self._train(step, epoch, steps, callbacks)

        started, sums = time.perf_counter(), state.partial_epoch
        callbacks.on_test_begin()
        scores = self._score()
        callbacks.on_test_end()
        logs = {
            **self._running_means(steps),
            f"{self._prefix}loss": scores["loss"],
            self._prefix + task.measure: scores[
                {"accuracy": "top1"}.get(task.measure, task.measure)
            ],
            "learning_rate": sums["learning_rate"],
            "images_per_second": steps * task.recipe.batch_size / sums["seconds"],
        }
        if self.transfer.head_epochs:
            logs["unfrozen"] = int(epoch >= self.transfer.head_epochs)
        callbacks.on_epoch_end(epoch, dict(logs))
        seconds = sums["seconds"] + time.perf_counter() - started
        state.history.append({"epoch": epoch + 1, "step": state.step, **logs, "seconds": seconds})
        state.partial_epoch = {}

    def _train(
        self, step: Step, epoch: int, steps: int, callbacks: keras.callbacks.CallbackList
    ) -> None:
        """The epoch's remaining steps."""
        state, per_call = self.state, self._engine.steps_per_call
        done = state.step - epoch * self._task.steps_per_epoch
        if done == steps:
            return
        started, sums = time.perf_counter(), state.partial_epoch
        feed = self._engine.feed(step, self._task, self._model, epoch, done)
        while done < steps:
            # Counted from the epoch's start, so that a resumed run's calls are an unbroken one's.
            count = min(per_call - done % per_call, steps - done)
            callbacks.on_train_batch_begin(done)
            for figures in step(feed, count):
                for name in self._task.training_figures:
                    sums[name] = sums.get(name, 0.0) + figures[name]
                sums["learning_rate"] = figures["learning_rate"]
            done, state.step = done + count, state.step + count
            callbacks.on_train_batch_end(done - 1, self._running_means(done))
            sums["seconds"] = sums.get("seconds", 0.0) + time.perf_counter() - started
            self._pause()
            started = time.perf_counter()

    def _running_means(self, steps: int) -> Row:
        sums = self.state.partial_epoch
        return {name: sums[name] / steps for name in self._task.training_figures}

    def _pause(self) -> None:
        """Save if it is time, and stop if asked to. One worker's signal or clock counts for all."""
        waited = time.monotonic() - self._saved_at
        is_due = waited >= 60 * self._engine.options.checkpoint_minutes
        signal, is_due = self._engine.gather([self._stop.number, is_due]).max(axis=0)
        if (signal or is_due) and self.state.step != self._saved_step:
            self._save()
        if signal:
            self._engine.gather(0)  # so that none leaves before the chief has written
            self._say(f"Stopped at step {self.state.step:,}. The same command resumes from there.")
            stop_as(int(signal))

    def _save(self) -> None:
        self._checkpoints.save(self.state)
        self._saved_at, self._saved_step = time.monotonic(), self.state.step

    def _write_history(self) -> None:
        if self.state.history and self._engine.is_chief:
            write_table(self.state.history, self._folder.history)
        if self._board:
            self._board.update(self.state.history)

    def _replay_plateaus(self, callbacks: Sequence[keras.callbacks.Callback]) -> None:
        """A plateau schedule's state follows from the history that a checkpoint holds."""
        for callback in callbacks:
            if isinstance(callback, keras.callbacks.ReduceLROnPlateau):
                self._model.optimizer.learning_rate = self._task.recipe.optimizer.lr
                for epoch, row in enumerate(self.state.history):
                    callback.on_epoch_end(epoch, dict(row))
