"""From a recipe to a finished run folder."""

import errno
import json
import platform
import sys
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import keras
from tqdm.auto import tqdm

from keras_cnnfam._support.errors import TrainingDiverged, UsageError
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.data.split import Source
from keras_cnnfam.formats.card import View
from keras_cnnfam.formats.keras_file import save
from keras_cnnfam.graph.precision import set_precision
from keras_cnnfam.recipes import get_recipe
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.classification.scores import score
from keras_cnnfam.training.callbacks import Progress
from keras_cnnfam.training.engine import Engine
from keras_cnnfam.training.options import Options
from keras_cnnfam.training.replicas import synchronize_batch_norm
from keras_cnnfam.training.run_folder import RunFolder
from keras_cnnfam.training.task import Task
from keras_cnnfam.training.tensorboard_log import require_tensorboard
from keras_cnnfam.training.trainer import Trainer

Callbacks = Sequence[keras.callbacks.Callback]

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def train(
    recipe: str | Recipe,
    out: PathLike,
    *,
    data: PathLike | None = None,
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
        recipe: A name from `list_recipes`, or the result of `get_recipe`.
        out: The run folder, local or `gs://`. `load(out)` opens the trained model.
        data: Replaces the recipe's data; see `data.load`.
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
        ArithmeticError: When the loss stops being finite.
        MemoryError: With the `accumulation` to try.
        ConnectionError: When a worker never arrives or is lost.
        KeyboardInterrupt, SystemExit: On Ctrl-C and SIGTERM, after a checkpoint.
    """
    recipe = recipe if isinstance(recipe, Recipe) else get_recipe(recipe)
    if data is not None:
        recipe = apply_overrides(recipe, {"data.source": data})
    options = Options(
        strategy=strategy,
        tpu=tpu,
        precision=precision,
        xla=xla,
        steps_per_call=1 if callbacks and steps_per_call is None else steps_per_call,
        checkpoint_minutes=checkpoint_minutes,
        worker_timeout=worker_timeout,
        tensorboard=tensorboard,
    )
    RunFolder(out).check_recipe(recipe)  # before the wait for any workers
    return Run(recipe, out, make_engine(options), verbose).carry_out(None, callbacks)


def make_engine(options: Options) -> Engine:
    """Call it before TensorFlow runs anything, or workers cannot join."""
    backend = keras.config.backend()
    if backend not in ("tensorflow", "jax") or keras.config.dtype_policy().name != "float32":
        raise UsageError(
            "Recipes need Keras's TensorFlow or JAX backend, and its default float32 policy. "
            "For mixed precision, pass precision."
        )
    if options.tensorboard:
        require_tensorboard()
    if backend == "jax":
        from keras_cnnfam.training.on_jax.engine import JaxEngine

        return JaxEngine(options)
    from keras_cnnfam.training.on_tensorflow.engine import TensorFlowEngine

    return TensorFlowEngine(options)


class Run:
    def __init__(
        self,
        recipe: Recipe,
        out: PathLike,
        engine: Engine,
        verbose: bool,
        make_task: Callable[[Recipe, Engine, Source | None], Task] = Task,
    ) -> None:
        self._recipe, self._engine, self._verbose = recipe, engine, verbose
        self._folder, self._make_task = RunFolder(out), make_task

    def carry_out(self, source: Source | None, callbacks: Callbacks = ()) -> dict[str, Any]:
        """`source` is the recipe's data, where the caller has opened it already."""
        recipe, engine, folder = self._recipe, self._engine, self._folder
        folder.check_recipe(recipe)
        engine.check(recipe)
        try:
            with folder, engine.explaining_failures(recipe):
                # Early, so that a second process on a live run is refused before it reads data.
                if engine.is_chief and folder.recipe.exists() and not folder.metrics.exists():
                    folder.claim()
                task = self._make_task(recipe, engine, source)
                data_record = task.describe_data()
                folder.check_data(data_record)
                # Each machine may keep the data in another place.
                shared = replace(recipe, data=replace(recipe.data, source="")).settings()
                self._require_same("recipe or data", [shared, data_record])
                self._require_same("run folder", folder.metrics.exists())
                if metrics := folder.finished_metrics():
                    result = self._describe_result(task, metrics)
                    self._say(f"This run is already finished. {result}")
                    return metrics
                metrics = self._train(task, data_record, callbacks)
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
            raise OSError(
                error.errno,
                f"There is no room to write {folder.path}. Its checkpoints so far are whole; free "
                "some space, and the same command resumes",
            ) from error
        self._say(self._describe_result(task, metrics))
        return metrics

    def _train(
        self, task: Task, data_record: dict[str, Any], callbacks: Callbacks
    ) -> dict[str, Any]:
        recipe, engine, folder = self._recipe, self._engine, self._folder
        keras.utils.set_random_seed(recipe.seed)
        with engine.scope():
            model = task.build_model()
        # Wired now, so that a protocol which cannot run is refused before training.
        test = self._make_final_test(task, model)
        machine = {
            "strategy": engine.name,
            "device": engine.device,
            "replicas": engine.replicas,
            "workers": engine.workers,
            "accumulation": recipe.accumulation,
            **engine.prepare(model, recipe),
        }
        self._require_same(
            "precision or steps a call", [machine["precision"], engine.steps_per_call]
        )
        trainer = Trainer(task, model, engine, folder, self._say)
        if engine.is_chief:
            folder.begin(recipe, data_record, {"runtime": machine, "versions": _versions()})
        engine.gather(0)
        folder.await_record(engine.options.worker_timeout)
        trainer.restore()
        self._require_same("run folder", trainer.state.step)
        self._say(_describe_start(task, model, machine))
        if trainer.state.step:
            self._say(f"Resuming from step {trainer.state.step:,} of {task.total_steps:,}.")

        try:
            kept = trainer.fit([*callbacks, *[Progress(recipe.batch_size)] * self._verbose])
        except TrainingDiverged as error:
            trainer.restore()
            _compute_plainly(model)
            if engine.is_chief:
                save(model, folder.last_good_model)
            raise TrainingDiverged(
                f"{error} The checkpoint of step {trainer.state.step} is kept, and its model is "
                f"{folder.last_good_model}."
            ) from None

        history = trainer.state.history
        is_refitted = trainer.transfer.refit_head(kept, history)
        _compute_plainly(model)
        if engine.is_chief:
            save(model, folder.model)
            if task.ends_in_export:
                engine.export(model, folder.saved_model)
        metrics = RunFolder.versioned(
            {
                **test(),
                "test_images": len(task.test),
                "val_top1": kept.get("val_accuracy"),
                "kept_epoch": kept["epoch"],
                "head_refitted": is_refitted,
                "epochs": len(history),
                "training_seconds": sum(row["seconds"] for row in history),
            }
        )
        if engine.is_chief:
            folder.finish(metrics)
        engine.gather(0)  # so that any worker can open the result
        return metrics

    def _make_final_test(self, task: Task, model: keras.Model) -> Callable[[], dict[str, Any]]:
        settings, batch_size = task.recipe.test, task.part_size
        size = settings.crop_size
        view = View(size, interpolation=task.view.interpolation) if size else None
        framing = {"view": view, "scales": settings.scales, "mirror": settings.mirror}
        served = task.make_scorer(model, task.test, self._engine)
        others = {
            name: self._engine.make_predictor(
                model, task.test, batch_size, protocol=name, **framing
            )
            for name in settings.protocols
        }
        return lambda: {**served(), "protocols": {k: score(v) for k, v in others.items()}}

    def _require_same(self, subject: str, value: Any) -> None:
        checksums = self._engine.gather(zlib.crc32(json.dumps(value, sort_keys=True).encode()))
        if len(set(checksums)) > 1:
            raise UsageError(f"The workers differ in their {subject}. Give all the same command.")

    def _say(self, line: str) -> None:
        if self._verbose:
            tqdm.write(line)
            sys.stdout.flush()

    def _describe_result(self, task: Task, metrics: dict[str, Any]) -> str:
        folder, protocols = self._folder, metrics["protocols"].items()
        others = "".join(f", {name} {each['top1']:.2%}" for name, each in protocols)
        serving = f"SavedModel: {folder.saved_model}"
        if not folder.saved_model.exists():
            serving = f"To serve it: cnnfam export {folder.path} --out {folder.saved_model}"
        key = "top1" if "top1" in metrics else task.measure
        result = f"Test {key.replace('top1', 'top-1').replace('_', ' ')} {metrics[key]:.2%}{others}"
        return f"{result} (epoch {metrics['kept_epoch']}).{f' {serving}' * task.ends_in_export}"


def _compute_plainly(model: keras.Model) -> None:
    """What is saved does not depend on the devices that trained it."""
    set_precision(model, "float32")
    synchronize_batch_norm(model, False)


def _versions() -> dict[str, str]:
    packages = ("keras_cnnfam", "keras", keras.config.backend())
    versions = {name: sys.modules[name].__version__ for name in packages}
    return {**versions, "python": platform.python_version()}


def _describe_start(task: Task, model: keras.Model, machine: dict[str, Any]) -> str:
    held_out = 0 if task.validation is None else len(task.validation)
    devices = f"{machine['replicas']} x {machine['device']}"
    if machine["workers"] > 1:
        devices += f" on {machine['workers']} workers"
    outputs = "classes" if task.class_names else "outputs"
    kernels = "XLA" if machine["xla"] else f"oneDNN {machine['onednn']}"
    return (
        f"Model: {model.name}, {model.outputs[0].shape[-1]} {outputs}, "
        f"input {'x'.join(map(str, model.input_shape[1:]))}\n"
        f"Images: {len(task.train):,} training, {held_out:,} validation, {len(task.test):,} test\n"
        f"Device: {devices}, {machine['precision']}, {kernels}"
    )
