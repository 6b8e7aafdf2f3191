"""From a recipe to a finished run folder."""

import importlib.util
import json
import platform
import sys
import zlib
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import keras
from tqdm.auto import tqdm

from keras_cnnfam._support.errors import TrainingDiverged, UsageError
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.data.sources import DataLike, as_data
from keras_cnnfam.data.split import Source
from keras_cnnfam.formats.keras_file import is_whole, save
from keras_cnnfam.recipes import RecipeLike, get_recipe
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.registry import TaskLike, make_task
from keras_cnnfam.training.callbacks import Progress
from keras_cnnfam.training.engine import Engine
from keras_cnnfam.training.given_models import ModelOrBuilder, registered, with_model
from keras_cnnfam.training.job import Job
from keras_cnnfam.training.manifest import manifest_of
from keras_cnnfam.training.options import Options
from keras_cnnfam.training.run_folder import RunFolder
from keras_cnnfam.training.trainer import Trainer

Callbacks = Sequence[keras.callbacks.Callback]


def train(
    recipe: RecipeLike,
    out: PathLike | None,
    *,
    task: TaskLike = "classification",
    model: ModelOrBuilder | None = None,
    data: DataLike | None = None,
    strategy: Any = "auto",
    tpu: str | None = None,
    precision: str = "auto",
    xla: bool | None = None,
    steps_per_call: int | None = None,
    checkpoint_minutes: float = Options.checkpoint_minutes,
    worker_timeout: float = Options.worker_timeout,
    tensorboard: bool = False,
    callbacks: Callbacks = (),
    verbose: bool = True,
) -> dict[str, Any]:
    """Run a recipe into the folder `out`, and return what its `metrics.json` holds.

    Called again, an interrupted run goes on from its last checkpoint, and a finished one is left
    as it is. A folder that holds anything else is refused. Seeds Keras's global generator.

    Args:
        recipe: A name, a `Recipe` or a file, as for `get_recipe`.
        out: The run folder, local or `gs://`. `load(out)` opens the trained model. With None
            nothing is written or resumed; to keep the model, pass a task and read its `model`.
        task: What to learn: a `tasks.Task`, its class, or its name.
        model: In place of the recipe's: your own model, of which a copy is trained, or a function
            that builds one, as for `register_model`.
        data: Replaces the recipe's data: what `data.load` takes or gives.
        strategy: "auto" (the workers in `TF_CONFIG`, or else every GPU), "mirrored",
            "multi_worker", "tpu", or a `tf.distribute.Strategy`.
        tpu: The TPU's name or address; by default the local one.
        precision: "auto", "float32", "mixed_bfloat16" or "mixed_float16". What is saved is always
            float32.
        xla: Compile the step; by default on accelerators.
        steps_per_call: Steps between returns to Python. By default 1 on a CPU or with
            `callbacks`, and more on accelerators.
        checkpoint_minutes: Time between checkpoints within an epoch.
        worker_timeout: Seconds to wait for the other workers to arrive.
        tensorboard: Also log the history for TensorBoard.
        callbacks: Keras callbacks, which get the training, epoch and test events.
        verbose: Show progress.

    Raises:
        UsageError: Before anything is written, for a mistake in the recipe, data or folder.
        TrainingDiverged: When the loss stops being finite.
        MemoryError: With the `accumulation` to try.
        WorkerLost: When a worker never arrives or is lost.
        KeyboardInterrupt, SystemExit: On Ctrl-C and SIGTERM, after a checkpoint.
    """
    recipe, data = get_recipe(recipe), None if data is None else as_data(data)
    source = data if isinstance(data, Source) else None
    if data is not None:
        recipe = apply_overrides(recipe, {"data.source": str(data)})
    steps_per_call = 1 if callbacks and steps_per_call is None else steps_per_call
    pacing = (steps_per_call, checkpoint_minutes, worker_timeout)
    options = Options(strategy, tpu, precision, xla, *pacing, tensorboard)
    chosen = make_task(task)
    with ExitStack() as stack:
        if model is not None:
            recipe = with_model(recipe, stack.enter_context(registered(model)), model)
        if out is not None:
            RunFolder(out).check_recipe(recipe)  # before the wait for any workers
        return Run(make_engine(options), verbose, callbacks).carry_out(recipe, chosen, source, out)


def make_engine(options: Options) -> Engine:
    """Call it before TensorFlow runs anything, or workers cannot join."""
    backend = keras.config.backend()
    if backend not in ("tensorflow", "jax") or keras.config.dtype_policy().name != "float32":
        raise UsageError(
            "Recipes need Keras's TensorFlow or JAX backend, and its default float32 policy. "
            "For mixed precision, pass precision."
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
    """How runs are carried out. Without `exports`, none ends with a SavedModel."""

    engine: Engine
    verbose: bool
    callbacks: Callbacks = ()
    exports: bool = True

    def carry_out(
        self, recipe: Recipe, task: Task, source: Source | None, out: PathLike | None
    ) -> dict[str, Any]:
        """`source` is the recipe's data, where the caller has opened it already."""
        engine, folder = self.engine, None if out is None else RunFolder(out)
        engine.check(recipe)
        with engine.explaining_failures(recipe):
            if folder is None:
                job = Job(recipe, task, source, engine.sample)
                metrics = self._train(job, Trainer(job, engine, None, self._say))
            else:
                folder.check_recipe(recipe)
                with folder:
                    metrics = self._in_folder(recipe, task, source, folder)
        result = f"Test {task.describe_result(metrics)} (epoch {metrics['kept_epoch']})."
        if folder and self.exports:
            export = f"To serve it: cnnfam export {folder.path} --out"
            result += (
                f" {'SavedModel:' if folder.saved_model.exists() else export} {folder.saved_model}"
            )
        self._say(result)
        return metrics

    def _in_folder(
        self, recipe: Recipe, task: Task, source: Source | None, folder: RunFolder
    ) -> dict[str, Any]:
        engine = self.engine
        # Early, so that a second process on a live run is refused before it reads data.
        if engine.is_chief and folder.recipe.exists() and not folder.metrics.exists():
            folder.claim()
        job = Job(recipe, task, source, engine.sample, folder.listed_images())
        stored = folder.stored_record()
        data_record = stored["data"] if stored and job.goes_on_without else job.describe_data()
        folder.check_data(data_record, job.changes)
        # Each machine may keep the data in another place.
        shared = replace(recipe, data=replace(recipe.data, source="")).settings()
        self._require_same("recipe or data", [shared, data_record])
        self._require_same("run folder", folder.metrics.exists())
        if metrics := folder.finished_metrics():
            if engine.gather(is_whole(folder.model))[0]:
                self._say("This run is already finished.")
                return metrics
            self._say(
                f"{folder.model} is damaged or missing. Making it again from the checkpoints."
            )
            if engine.is_chief:
                folder.reopen()

        trainer = Trainer(job, engine, folder, self._say)
        choices = trainer.choices
        self._require_same(
            "precision or steps a call", [choices["precision"], engine.steps_per_call]
        )
        if engine.is_chief:
            runtime = {**engine.describe(), "accumulation": recipe.accumulation, **choices}
            folder.begin(
                recipe,
                data_record,
                {"runtime": runtime, "versions": _versions()},
                manifest_of(task.data),
            )
        engine.gather(0)
        folder.await_record(engine.options.worker_timeout)
        trainer.restore()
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
            if self.exports and keras.config.backend() == "tensorflow":
                from keras_cnnfam.serving.exports.export import export

                export(task.model, folder.saved_model, task=task)
            folder.finish(metrics)
        engine.gather(0)  # so that any worker can open the result
        return metrics

    def _train(self, job: Job, trainer: Trainer) -> dict[str, Any]:
        self._say(_describe_start(job, self.engine, trainer.choices))
        if trainer.state.step:
            self._say(f"Resuming from step {trainer.state.step:,} of {job.total_steps:,}.")
        try:
            metrics = trainer.run(
                [*self.callbacks, *[Progress(job.recipe.batch_size)] * self.verbose]
            )
        except Exception as error:
            if not isinstance(error, UsageError):
                job.require_unchanged_files()  # the likeliest cause, which TensorFlow may not name
            raise
        job.require_unchanged_files()
        return metrics

    def _require_same(self, subject: str, value: Any) -> None:
        checksums = self.engine.gather(zlib.crc32(json.dumps(value, sort_keys=True).encode()))
        if len(set(checksums)) > 1:
            raise UsageError(f"The workers differ in their {subject}. Give all the same command.")

    def _say(self, line: str) -> None:
        if self.verbose:
            tqdm.write(line)
            sys.stdout.flush()


def _versions() -> dict[str, str]:
    packages = ("keras_cnnfam", "keras", keras.config.backend())
    versions = {name: sys.modules[name].__version__ for name in packages}
    return {**versions, "python": platform.python_version()}


def _describe_start(job: Job, engine: Engine, choices: dict[str, Any]) -> str:
    model, held_out = job.task.model, 0 if job.validation is None else len(job.validation)
    workers = f" on {engine.workers} workers" if engine.workers > 1 else ""
    kernels = "XLA" if choices["xla"] else f"oneDNN {choices['onednn']}"
    return (
        f"Model: {model.name}, {job.task.describe_outputs()}, "
        f"input {'x'.join(map(str, model.input_shape[1:]))}\n"
        f"Images: {len(job.train):,} training, {held_out:,} validation, {len(job.test):,} test\n"
        f"Device: {engine.replicas} x {engine.device}{workers}, {choices['precision']}, {kernels}"
    )
