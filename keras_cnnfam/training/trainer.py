"""The epoch loop. It knows no task, backend or device beyond those that it is given."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import keras

from keras_cnnfam.data.split import Split, TestPass
from keras_cnnfam.data.splits.scoring import why_unscored
from keras_cnnfam.formats import migrations
from keras_cnnfam.formats.card import View
from keras_cnnfam.formats.keras_file import save
from keras_cnnfam.formats.records import versioned
from keras_cnnfam.graph.precision import set_precision
from keras_cnnfam.layers.nesting import batch_norms
from keras_cnnfam.tasks.intervals import groups_of, with_certainty
from keras_cnnfam.tasks.scoring import Figures, Score, as_floats
from keras_cnnfam.training import seeding, statistics
from keras_cnnfam.training.checkpoints import Checkpoints, CheckpointsInMemory, RunState
from keras_cnnfam.training.engine import Engine, NotCompiled
from keras_cnnfam.training.from_recipe import optimizer_with, recipe_callbacks
from keras_cnnfam.training.history import TensorBoardLog, draw_curves, write_table
from keras_cnnfam.training.job import Job
from keras_cnnfam.training.replicas import synchronize_batch_norm
from keras_cnnfam.training.run_folder import RunFolder
from keras_cnnfam.training.selection import Row, best_epoch, has_stalled
from keras_cnnfam.training.stopping import StopRequest, stop_as
from keras_cnnfam.training.unfreezing import give_the_head_its_rate, last_stages, with_absolute_rate

_CALLS_TIMED = 2
_SLOW_TO_SAVE, _SECONDS_BETWEEN_SAVES = 10_000_000, 45  # The first is a count of parameters.


class Trainer:
    """Builds the job's model and trains it. Without a folder it writes nothing."""

    # Epochs at the start that a subclass passes without steps.
    skipped_epochs = 0

    def __init__(
        self, job: Job, engine: Engine, folder: RunFolder | None, say: Callable[[str], None]
    ) -> None:
        self._job, self._engine, self._say = job, engine, say
        self._resumes = folder is not None
        self._written = folder if engine.is_chief else None
        task, recipe = job.task, job.recipe
        seeding.seed(recipe.seed)
        with engine.scope():
            self._model = model = job.build_model()
        job.note_images()
        self._wire_tests()
        self.choices = engine.prepare(task, recipe)
        set_precision(model, self.choices["precision"])
        if task.companion and self.choices["precision"] == "mixed_bfloat16":
            set_precision(task.companion.model, "mixed_bfloat16")
        # Without a validation set the curves show the test set, and nothing is chosen by it.
        self._prefix = "test_" if job.validation is None else "val_"
        self._validate = self._make_scorer(job.test if job.validation is None else job.validation)

        self._is_watched = job.validation is not None or (
            job.is_scored and not job.is_cross_validated
        )
        self._columns = (task.score, task.chosen_by or task.score)

        self._trained = last_stages(model, recipe.transfer.stages)
        steps = max(1, job.total_steps - self.skipped_epochs * job.steps_per_epoch)
        stepped = replace(recipe, epochs=None, steps=steps)
        stepped = with_absolute_rate(stepped, model, self._trained)
        with engine.scope():
            optimizer = optimizer_with(engine.adamw, stepped, model, job.steps_per_epoch)
            give_the_head_its_rate(optimizer, stepped, model, self._trained)
            self._step = engine.make_step(job, optimizer, self._trained)
        variables = [*model.variables, *self._step.optimizer.variables]
        scaling = self._step.scaling_variables
        self._checkpoints = (
            Checkpoints(folder.checkpoints, variables, self._best_of, scaling, engine.is_chief)
            if folder
            else CheckpointsInMemory(variables, self._best_of)
        )
        self.state = RunState()

    def begin(self, shows_progress: bool) -> None:
        """Do what needs the model's first weights. Call it before `restore`."""

    def restore(self) -> None:
        self.state = self._checkpoints.restore_newest() or RunState()
        reported, choosing = (f"val_{score.history_name}" for score in self._columns)
        self.state.history = migrations.of_history(self.state.history, reported, choosing)

    def run(self, callbacks: Sequence[keras.callbacks.Callback]) -> Figures:
        """Train to the end, leave the kept epoch's weights in the model, and return its metrics."""
        score = self._job.task.score
        kept, history = self.fit(callbacks), self.state.history
        self.compute_plainly()
        kept = self._reconsider(kept, history)
        metrics = self._conclude(kept, history)
        job = self._job
        if "test_images" not in metrics:
            metrics |= {"test_images": 0, "unscored": why_unscored(job.task.data.has_identities)}
        elif "test.protocols" in job.task.optional_settings:
            metrics["protocols"] = {name: test() for name, test in self._protocols.items()}
        left_out = len(job.task.data.test) - (len(job.test) if job.is_scored else 0)
        metrics["left_out"] = metrics["near_copies"] = left_out
        metrics |= {
            f"val_{score.name}": kept.get(f"val_{score.history_name}"),
            "kept_epoch": kept["epoch"],
            "epochs": len(history),
            "training_seconds": sum(row["seconds"] for row in history),
        }
        return versioned(metrics)

    def time_an_epoch(self, epoch: int) -> float:
        """Train a little, and return the seconds that an epoch's steps will take."""
        steps = self._job.steps_per_epoch
        count = min(self._engine.steps_per_call, steps)
        with contextlib.suppress(NotCompiled):  # This call is only to compile it.
            self._step(self._engine.feed(self._step, self._job, epoch + 1, 0), count)
        started, feed = time.perf_counter(), self._engine.feed(self._step, self._job, epoch, 0)
        self._step(feed, count)
        first, calls = time.perf_counter(), min(_CALLS_TIMED, steps // count - 1)
        for _ in range(calls):
            self._step(feed, count)
        if not calls:
            return first - started
        a_step = (time.perf_counter() - first) / (calls * count)
        a_wait = max(0.0, first - started - a_step * count)
        return a_step * steps + a_wait * self._engine.waits_an_epoch(self._job)

    def _reconsider(self, kept: Row, history: Sequence[Row]) -> Row:
        """Return the epoch to keep, now that training is over."""
        return kept

    def _conclude(self, kept: Row, history: Sequence[Row]) -> Figures:
        """Make the kept epoch's model the final one, and test it."""
        self._job.complete_card(self._validate)
        job = self._job
        if not job.is_scored:
            return {"head_refitted": False}
        groups = groups_of(job.test, job.task.data.has_identities)
        return with_certainty(self._test(), job.task.score, groups) | {"head_refitted": False}

    def compute_plainly(self) -> None:
        """Undo what suited the devices, so that what is saved does not depend on them."""
        set_precision(self._model, "float32")
        synchronize_batch_norm(self._model, False)

    def _wire_tests(self) -> None:
        """Wire the tests now, so that one which cannot run is refused before training."""
        job, settings = self._job, self._job.recipe.test
        self._test = self._make_scorer(job.test)
        view = None
        if settings.crop_size:
            view = View(settings.crop_size, interpolation=job.view.interpolation)
        options: Figures = {"view": view, "scales": settings.scales, "mirror": settings.mirror}
        self._protocols = {}
        for name in settings.protocols:
            test_pass = job.task.test_pass(job.test, job.part_size, protocol=name, **options)
            self._protocols[name] = functools.partial(self._score, job.test, test_pass)

    def _make_scorer(self, split: Split) -> Callable[[], Figures]:
        """Return a function that scores the model's current weights on `split`."""
        test_pass = self._engine.make_test_pass(self._job.task, split, self._job.part_size)
        return functools.partial(self._score, split, test_pass)

    def _score(self, split: Split, test_pass: TestPass) -> Figures:
        return as_floats(self._job.task.evaluator(split).run(test_pass()))

    def _best_of(self, history: Sequence[Row]) -> Row | None:
        task = self._job.task
        return best_epoch(history, task.chosen_by or task.score)

    def fit(self, extra_callbacks: Sequence[keras.callbacks.Callback]) -> Row:
        """Train to the end without testing, and return the kept epoch's row of the history."""
        job, state, written = self._job, self.state, self._written
        epochs = job.recipe.total_epochs(job.steps_per_epoch)
        self._model.optimizer = self._step.optimizer  # where callbacks look for it
        own_callbacks = recipe_callbacks(job.recipe, job.task.score)
        callbacks = keras.callbacks.CallbackList(
            [*own_callbacks, *extra_callbacks],
            model=self._model,
            epochs=epochs,
            steps=job.steps_per_epoch,
            total_steps=job.total_steps,
            first_step=state.step,
            sides=[job.fed_size(epoch) for epoch in range(epochs)],
        )
        if state.step == 0:
            self._checkpoints.save(state)
        self._saved_at, self._saved_step = time.monotonic(), state.step
        has_board = self._engine.options.tensorboard
        self._board = TensorBoardLog(written.tensorboard) if written and has_board else None
        self._model.stop_training = False
        callbacks.on_train_begin()
        self._replay_plateaus(own_callbacks)
        try:
            with StopRequest() as self._stop:
                while len(state.history) < epochs and not self._should_stop():
                    self._run_epoch(len(state.history), callbacks)
                    if self._is_worth_saving():
                        self._save()
                    self._write_history()
                    self._pause()
        finally:
            callbacks.on_train_end()
            self._model.optimizer = None  # or its slots would be saved with the model
            self._write_history()
            if state.history and written:
                score = job.task.score.history_name
                draw_curves(state.history, job.recipe.name, written.curves, score)

        keeps_best = job.recipe.keep == "best" and not job.is_cross_validated
        best = self._checkpoints.restore_best(state.history) if keeps_best else None
        self._step.optimizer.finalize_variable_values(self._trained)
        return best or state.history[-1]

    def _should_stop(self) -> bool:
        history, recipe = self.state.history, self._job.recipe
        patience = 0 if self._job.is_cross_validated else recipe.transfer.patience
        # Scores are taken at the full size, so they say little while the images still grow.
        side = recipe.training_size(len(history) - patience, self._job.steps_per_epoch)
        has_grown = side == recipe.data.image_size
        return self._model.stop_training or (
            has_grown and has_stalled(history, self._best_of(history), patience)
        )

    def _run_epoch(self, epoch: int, callbacks: keras.callbacks.CallbackList) -> None:
        job, state = self._job, self.state
        callbacks.on_epoch_begin(epoch)
        steps = min(job.steps_per_epoch, job.total_steps - epoch * job.steps_per_epoch)
        self._train(epoch, steps, callbacks)

        started, sums = time.perf_counter(), state.partial_epoch
        with self._averaged_weights():
            callbacks.on_test_begin()
            self._settle_statistics()
            figures = self._validate() if self._is_watched else {}
            callbacks.on_test_end()
            if epoch + 1 == job.recipe.schedule.first_cycle and state.step < job.total_steps:
                self._save_first_model(figures)
        scores = self._scores_by_column(figures) if figures else {}
        logs = {
            **self._running_means(steps),
            **scores,
            "learning_rate": sums["learning_rate"],
            "images_per_second": steps * job.recipe.batch_size / sums["seconds"],
        }
        if self.skipped_epochs:
            logs["unfrozen"] = 1
        callbacks.on_epoch_end(epoch, dict(logs))
        seconds = sums["seconds"] + time.perf_counter() - started
        state.history.append({"epoch": epoch + 1, "step": state.step, **logs, "seconds": seconds})
        state.partial_epoch = {}

    def _save_first_model(self, figures: Figures) -> None:
        """Write the model as it is, for use while training goes on."""
        self._job.complete_card(lambda: figures)
        if not self._written:
            return
        model, optimizer = self._model, self._model.optimizer
        is_synchronized = any(layer.synchronized for layer in batch_norms(model))
        model.optimizer = None
        self.compute_plainly()
        save(model, self._written.model)
        set_precision(model, self.choices["precision"])
        synchronize_batch_norm(model, is_synchronized)
        model.optimizer = optimizer
        self._say(f"Saved a first model as {self._written.model}")

    @contextlib.contextmanager
    def _averaged_weights(self) -> Iterator[None]:
        """Put any running averages in place. Keras's callback needs all weights to train."""
        averaged = self._trained if self._job.recipe.optimizer.averaging else []
        own = [weight.numpy() for weight in averaged]
        self._step.optimizer.finalize_variable_values(self._trained)
        yield
        for weight, value in zip(averaged, own, strict=True):
            weight.assign(value)

    def _settle_statistics(self) -> None:
        """Measure the statistics of any BN whose moving averages are too slow for this run."""
        job = self._job
        if job.unsettled:
            # A model of any size is shown squares, so that they stack.
            view = job.view if all(job.view.sides) else View(job.view.size)
            batches = statistics.some_batches(self._engine, job.train, view)
            statistics.assign(job.unsettled, self._gauge.measure(batches))

    @functools.cached_property
    def _gauge(self) -> statistics.Gauge:
        return statistics.Gauge(self._model, self._job.unsettled)

    def _scores_by_column(self, figures: Figures) -> Row:
        shown = (Score("loss"), *self._columns)
        return {self._prefix + score.history_name: score.read(figures) for score in shown}

    def _train(self, epoch: int, steps: int, callbacks: keras.callbacks.CallbackList) -> None:
        """Run the epoch's remaining steps."""
        state, per_call = self.state, self._engine.steps_per_call
        done = state.step - epoch * self._job.steps_per_epoch
        if done == steps:
            return
        started, sums = time.perf_counter(), state.partial_epoch
        feed = self._engine.feed(self._step, self._job, epoch, done)
        while done < steps:
            # Counted from the epoch's start, so that a resumed run's calls are an unbroken one's.
            count = min(per_call - done % per_call, steps - done)
            callbacks.on_train_batch_begin(done)
            try:
                rows = self._step(feed, count)
            except NotCompiled as error:
                self._say(f"XLA cannot compile the step, so training goes on without it: {error}")
                feed = self._engine.feed(self._step, self._job, epoch, done)
                rows = self._step(feed, count)
            for figures in rows:
                sums["learning_rate"] = figures.pop("learning_rate")
                for name, value in figures.items():
                    sums[name] = sums.get(name, 0.0) + value
            done, state.step = done + count, state.step + count
            callbacks.on_train_batch_end(done - 1, self._running_means(done))
            sums["seconds"] = sums.get("seconds", 0.0) + time.perf_counter() - started
            self._pause()
            started = time.perf_counter()

    def _running_means(self, steps: int) -> Row:
        sums = self.state.partial_epoch
        return {k: sums[k] / steps for k in sums if k not in ("learning_rate", "seconds")}

    def _pause(self) -> None:
        """Save if it is time, and stop if asked to. One worker's signal or clock counts for all."""
        waited = time.monotonic() - self._saved_at
        is_due = waited >= 60 * self._engine.options.checkpoint_minutes
        signal, is_due = self._engine.gather([self._stop.number, is_due]).max(axis=0)
        if (signal or is_due) and self.state.step != self._saved_step:
            self._save()
        if signal:
            self._engine.gather(0)  # so that none leaves before the chief has written
            advice = " The same command resumes from there." if self._resumes else ""
            self._say(f"Stopped at step {self.state.step:,}.{advice}")
            stop_as(int(signal))

    def _is_worth_saving(self) -> bool:
        """Return whether to save at an epoch's end. A short epoch is soon redone."""
        job = self._job
        keeps_last = job.recipe.keep == "last" or job.is_cross_validated
        if not keeps_last or self._model.count_params() < _SLOW_TO_SAVE:
            return True
        is_due = time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES
        return bool(self._engine.gather(is_due).any())

    def _save(self) -> None:
        self._job.require_unchanged_files()  # or what was learnt from them would be kept
        self._checkpoints.save(self.state)
        self._saved_at, self._saved_step = time.monotonic(), self.state.step

    def _write_history(self) -> None:
        if self.state.history and self._written:
            write_table(self.state.history, self._written.history)
        if self._board:
            self._board.update(self.state.history)

    def _replay_plateaus(self, callbacks: Sequence[keras.callbacks.Callback]) -> None:
        """Restore a plateau schedule's state from the history that a checkpoint holds."""
        for callback in callbacks:
            if isinstance(callback, keras.callbacks.ReduceLROnPlateau):
                self._model.optimizer.learning_rate = self._job.recipe.optimizer.lr
                for epoch, row in enumerate(self.state.history):
                    callback.on_epoch_end(epoch, dict(row))
