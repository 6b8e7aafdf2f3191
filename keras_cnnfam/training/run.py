"""Carrying out a run: its folder, resuming, the workers' agreement, and what it leaves."""

import importlib.util
import json
import platform
import sys
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import keras
from tqdm.auto import tqdm

from keras_cnnfam._support.errors import TrainingDiverged, UsageError
from keras_cnnfam._support.files import PathLike, replacing
from keras_cnnfam._support.waiting import ticking
from keras_cnnfam.data.readers.locating import DataLike
from keras_cnnfam.data.split import Opened
from keras_cnnfam.data.splits.manifest import manifest_of
from keras_cnnfam.data.splits.training import Sets
from keras_cnnfam.formats.keras_file import is_whole, save
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.earlier_head import EarlierHead
from keras_cnnfam.training import seeding
from keras_cnnfam.training.callbacks import Progress
from keras_cnnfam.training.engine import Engine
from keras_cnnfam.training.job import Job
from keras_cnnfam.training.messages import describe_cost, describe_cut, describe_end, describe_start
from keras_cnnfam.training.options import Options
from keras_cnnfam.training.run_data import sets_for
from keras_cnnfam.training.run_folder import RunFolder
from keras_cnnfam.training.trainer import Trainer

RunData = Sets | Opened | DataLike | None
Callbacks = Sequence[keras.callbacks.Callback]


def make_engine(options: Options) -> Engine:
    """Call it before TensorFlow runs anything, or workers cannot join."""
    backend = keras.config.backend()
    if backend not in ("tensorflow", "jax"):
        raise UsageError(
            f"Our trainer needs Keras's TensorFlow or JAX backend, and this is {backend}. "
            "Set KERAS_BACKEND=tensorflow, or use your own `fit()`."
        )
    if keras.config.dtype_policy().name != "float32":
        raise UsageError(
            "Recipes need Keras's default float32 policy. For mixed precision, pass precision."
        )
    if options.tensorboard and not importlib.util.find_spec("tensorboard"):
        raise UsageError("TensorBoard logs need `pip install tensorboard`.")
    if backend == "jax":
        from keras_cnnfam.training.on_jax.engine import JaxEngine

        return JaxEngine(options)
    from keras_cnnfam.training.on_tensorflow.engine import TensorFlowEngine

    return TensorFlowEngine(options)


@dataclass(frozen=True)
class Run:
    """How runs are carried out.

    Without `exports`, none ends with a SavedModel. Without `keeps_checkpoints`, a finished run's
    are deleted. `earlier_head` is one that a head-first run may keep rows of.
    """

    engine: Engine
    verbose: bool
    callbacks: Callbacks = ()
    exports: bool = True
    keeps_checkpoints: bool = True
    earlier_head: EarlierHead | None = None

    @seeding.borrowed()
    def carry_out(
        self, recipe: Recipe, task: Task, data: RunData, out: PathLike | None
    ) -> dict[str, Any]:
        """Train, test and save. `data` stands for the recipe's, and may be open or divided."""
        engine, folder = self.engine, None if out is None else RunFolder(out)
        engine.check(recipe)
        costs: list[str] = []
        with engine.explaining_failures(recipe):
            if folder is None:
                job = Job(recipe, task, sets_for(recipe, task, data), engine.sample)
                metrics = self._train(job, self._begun(job, self.trainer(job, None)))
            else:
                folder.check_recipe(recipe)
                with folder:
                    metrics, model = self._in_folder(recipe, task, data, folder)
                    costs = self._after_the_metrics(task, folder, model)
        notes = [*describe_cut(recipe, metrics), *costs]
        self.say(describe_end(task, metrics, folder if self.exports else None, notes))
        return metrics

    def _in_folder(
        self, recipe: Recipe, task: Task, data: RunData, folder: RunFolder
    ) -> tuple[dict[str, Any], Any]:
        """Return the metrics, and the finished model or its file."""
        engine = self.engine
        # Early, so that a second process on a live run is refused before it reads data.
        if engine.is_chief and folder.recipe.exists() and not folder.metrics.exists():
            folder.claim()
        stored = folder.stored_record()
        sets = sets_for(recipe, task, data, stored)
        job = Job(recipe, task, sets, engine.sample, folder.listed_images())
        data_record = stored["data"] if stored and job.goes_on_without else job.describe_data()
        folder.check_data(data_record, job.changes)
        # Each machine may keep the data in another place.
        shared = replace(recipe, data=replace(recipe.data, source="")).settings()
        self._require_same("recipe or data", [shared, data_record])
        self._require_same("run folder", folder.metrics.exists())
        metrics = folder.finished_metrics()
        if metrics:
            if engine.gather(is_whole(folder.model))[0]:
                self.say("This run is already finished.")
                return metrics, folder.model
            if engine.is_chief:
                folder.reopen()
            self.say(f"{folder.model} is damaged or missing. Making it again from the checkpoints.")

        trainer = self.trainer(job, folder)
        choices = trainer.choices
        self._require_same(
            "precision or steps a call", [choices["precision"], engine.steps_per_call]
        )
        if engine.is_chief:
            runtime = {**engine.describe(), "accumulation": recipe.accumulation, **choices}
            setting = {"runtime": runtime, "versions": _versions()}
            folder.begin(recipe, data_record, setting, manifest_of(task.data))
            self._draw_examples(job, folder)
        engine.gather(0)
        folder.await_record(engine.options.worker_timeout)
        self._begun(job, trainer).restore()
        self._require_same("run folder", trainer.state.step)
        try:
            metrics = self._train(job, trainer)
        except TrainingDiverged as error:
            trainer.restore()
            trainer.compute_plainly()
            if engine.is_chief:
                save(task.model, folder.last_good_model)
            raise TrainingDiverged(
                f"{error} The checkpoint of step {trainer.state.step} is kept, and its model is "
                f"{folder.last_good_model}."
            ) from None
        if engine.is_chief:
            save(task.model, folder.model)
            folder.finish(metrics)
        return metrics, task.model

    def trainer(self, job: Job, folder: RunFolder | None) -> Trainer:
        if not job.recipe.transfer.head_first:
            return Trainer(job, self.engine, folder, self.say)
        from keras_cnnfam.training.head_first.trainer import (
            HeadFirstTrainer,  # It needs TensorFlow.
        )

        return HeadFirstTrainer(job, self.engine, folder, self.say, self.earlier_head)

    def _after_the_metrics(self, task: Task, folder: RunFolder, model: Any) -> list[str]:
        """Tidy up and export, and return any line on the model's cost.

        What a kill or a failure leaves undone, the next call does.
        """
        exports, costs = self.exports and keras.config.backend() == "tensorflow", list[str]()
        if self.engine.is_chief:
            folder.tidy(self.keeps_checkpoints)
            if exports and not folder.saved_model.exists():
                costs += self._export(task, folder, model)
        self.engine.gather(0)  # so that any worker can open the result
        return costs

    def _export(self, task: Task, folder: RunFolder, model: Any) -> list[str]:
        from keras_cnnfam.serving.exports.export import export  # It needs TensorFlow.

        folder.claim()
        self.say(f"Saved {folder.model}. Exporting it, and checking the export ...")
        with ticking("Exporting", self.verbose):
            report = export(model, folder.saved_model, task=task)
        return [describe_cost(folder, report["milliseconds"])]

    def _draw_examples(self, job: Job, folder: RunFolder) -> None:
        if folder.examples.exists():
            return
        sheet = job.task.presenter().draw_examples(job.train, job.augmentation())
        if sheet:
            with replacing(folder.examples) as draft:
                draft.write_bytes(sheet)
            self.say(f"Check the labels in {folder.examples}")

    def _begun(self, job: Job, trainer: Trainer) -> Trainer:
        self.say(describe_start(job, self.engine, trainer.choices))
        trainer.begin(self.verbose)
        return trainer

    def _train(self, job: Job, trainer: Trainer) -> dict[str, Any]:
        if trainer.state.step:
            self.say(f"Resuming from step {trainer.state.step:,} of {job.total_steps:,}.")
        callbacks = list(self.callbacks)
        if self.verbose:
            callbacks.append(Progress(job.recipe.batch_size))
        try:
            metrics = trainer.run(callbacks)
        except Exception as error:
            if not isinstance(error, UsageError):
                job.require_unchanged_files()  # the likeliest cause, which TensorFlow may not name
            raise
        job.require_unchanged_files()
        job.fix_input_size()
        return metrics

    def _require_same(self, subject: str, value: Any) -> None:
        checksums = self.engine.gather(zlib.crc32(json.dumps(value, sort_keys=True).encode()))
        if len(set(checksums)) > 1:
            raise UsageError(f"The workers differ in their {subject}. Give all the same command.")

    def say(self, line: str) -> None:
        if self.verbose:
            tqdm.write(line)
            sys.stdout.flush()


def _versions() -> dict[str, str]:
    packages = ("keras_cnnfam", "keras", keras.config.backend())
    versions = {name: sys.modules[name].__version__ for name in packages}
    return {**versions, "python": platform.python_version()}
