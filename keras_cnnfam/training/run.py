"""From a recipe to a finished run folder."""

import platform
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

import keras_cnnfam
from keras_cnnfam import hardware
from keras_cnnfam.card import View
from keras_cnnfam.data.split import Source
from keras_cnnfam.errors import TrainingDiverged, UsageError, require_choice
from keras_cnnfam.exporting.export import export
from keras_cnnfam.files import PathLike
from keras_cnnfam.recipes import get_recipe
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.saving import save
from keras_cnnfam.training import runtime
from keras_cnnfam.training.callbacks import Progress
from keras_cnnfam.training.evaluation import make_scorer
from keras_cnnfam.training.run_folder import RunFolder
from keras_cnnfam.training.task import Task
from keras_cnnfam.training.trainer import Trainer


def train(
    recipe: str | Recipe,
    out: PathLike,
    *,
    data: PathLike | None = None,
    strategy: str | tf.distribute.Strategy = "auto",
    tpu: str | None = None,
    precision: str = "auto",
    callbacks: Sequence[keras.callbacks.Callback] = (),
    verbose: bool = True,
) -> dict[str, Any]:
    """Run a recipe into the folder `out`, and return what its `metrics.json` holds.

    Called again, an interrupted run goes on from its last epoch, and a finished one is left as
    it is. A folder that holds anything else is refused. Seeds Keras's global generator.

    Args:
        recipe: A name from `list_recipes`, or the result of `get_recipe`.
        out: The run folder. `load(out)` opens the trained model.
        data: Replaces the recipe's data; see `data.load`.
        strategy: "auto" (mirrored where there are several GPUs), "mirrored", "tpu", or a
            `tf.distribute.Strategy`.
        tpu: The TPU's name or address; by default the local one.
        precision: "auto", "float32" or "mixed_bfloat16". What is saved is always float32.
        callbacks: Keras callbacks, which get the training, epoch and test events.
        verbose: Show progress.

    Raises:
        UsageError: Before anything is written, for a mistake in the recipe, data or folder.
        ArithmeticError: When the loss stops being finite.
    """
    recipe = recipe if isinstance(recipe, Recipe) else get_recipe(recipe)
    if data is not None:
        recipe = apply_overrides(recipe, {"data.source": data})
    return run_recipe(recipe, out, None, strategy, tpu, precision, callbacks, verbose)


def run_recipe(
    recipe: Recipe,
    out: PathLike,
    source: Source | None,
    strategy: str | tf.distribute.Strategy = "auto",
    tpu: str | None = None,
    precision: str = "auto",
    callbacks: Sequence[keras.callbacks.Callback] = (),
    verbose: bool = True,
) -> dict[str, Any]:
    """`source` is the recipe's data, where the caller has opened it already."""
    require_choice("precision", precision, runtime.PRECISIONS)
    if keras.config.backend() != "tensorflow" or keras.config.dtype_policy().name != "float32":
        raise UsageError(
            "Recipes need Keras's TensorFlow backend and its default float32 policy. "
            "For mixed precision, pass precision."
        )
    say: Callable[[str], None] = (lambda line: print(line, flush=True)) if verbose else _ignore
    folder = RunFolder(out)
    folder.check_recipe(recipe)
    strategy = runtime.make_strategy(strategy, tpu)
    runtime.check_batch(recipe.batch_size, recipe.accumulation, strategy)
    task = Task(recipe, source)
    data_record = task.describe_data()
    folder.check_data(data_record)
    if metrics := folder.finished_metrics():
        say(f"This run is already finished. {_describe_result(metrics, folder)}")
        return metrics

    keras.utils.set_random_seed(recipe.seed)
    with strategy.scope():
        model = task.build_model()
    # Wired now, so that a protocol which cannot run is refused before training.
    test = _make_final_test(task, model)
    precision = runtime.choose_precision(precision, model, strategy)
    runtime.set_precision(model, precision)
    trainer = Trainer(task, model, strategy, folder)
    machine = _describe_machine(strategy, precision)
    folder.begin(recipe, data_record, {"runtime": machine, "versions": _versions()})
    say(_describe_start(task, model, machine))
    if trainer.state.step:
        say(f"Resuming from step {trainer.state.step:,} of {task.total_steps:,}.")

    try:
        kept = trainer.fit([*callbacks, Progress(recipe.batch_size)] if verbose else callbacks)
    except TrainingDiverged as error:
        runtime.set_precision(model, "float32")
        save(model, folder.last_good_model)
        raise TrainingDiverged(
            f"{error} The checkpoint of step {trainer.state.step} is kept, and its model is "
            f"{folder.last_good_model}."
        ) from None

    is_refitted = False
    if recipe.transfer.head_fraction and recipe.transfer.refit_head and task.held_out is not None:
        is_refitted = trainer.refit_head(kept["val_accuracy"], task.held_out)
    runtime.set_precision(model, "float32")
    save(model, folder.model)
    export(model, folder.saved_model)
    folder.finish(
        {
            **test(),
            "test_images": len(task.test),
            "val_top1": kept.get("val_accuracy"),
            "kept_epoch": kept["epoch"],
            "head_refitted": is_refitted,
            "epochs": len(trainer.state.history),
            "training_seconds": sum(row["seconds"] for row in trainer.state.history),
        }
    )
    metrics = folder.finished_metrics() or {}
    say(_describe_result(metrics, folder))
    return metrics


def _ignore(line: str) -> None:
    pass


def _make_final_test(task: Task, model: keras.Model) -> Callable[[], dict[str, Any]]:
    recipe, size = task.recipe, task.recipe.test.crop_size
    batch_size = recipe.batch_size // recipe.accumulation
    view = View(size, interpolation=task.view.interpolation) if size else None
    served = make_scorer(model, task.test, batch_size=batch_size)
    others = {
        protocol: make_scorer(
            model, task.test, protocol, view, recipe.test.scales, batch_size, recipe.test.mirror
        )
        for protocol in recipe.test.protocols
    }
    return lambda: {**served(), "protocols": {name: score() for name, score in others.items()}}


def _describe_machine(strategy: tf.distribute.Strategy, precision: str) -> dict[str, Any]:
    is_default = strategy is tf.distribute.get_strategy() and not tf.distribute.has_strategy()
    return {
        "strategy": "default" if is_default else type(strategy).__name__,
        "device": runtime.device_kind(strategy),
        "replicas": strategy.num_replicas_in_sync,
        "precision": precision,
        "onednn": hardware.onednn_setting(),
    }


def _versions() -> dict[str, str]:
    packages = {module.__name__: module.__version__ for module in (keras_cnnfam, keras, tf)}
    return {**packages, "python": platform.python_version()}


def _describe_start(task: Task, model: keras.Model, machine: dict[str, Any]) -> str:
    held_out = 0 if task.validation is None else len(task.validation)
    return (
        f"Model: {model.name}, {len(task.class_names)} classes, "
        f"input {'x'.join(map(str, model.input_shape[1:]))}\n"
        f"Images: {len(task.train):,} training, {held_out:,} validation, {len(task.test):,} test\n"
        f"Device: {machine['replicas']} x {machine['device']}, {machine['precision']}, "
        f"oneDNN {machine['onednn']}"
    )


def _describe_result(metrics: dict[str, Any], folder: RunFolder) -> str:
    others = "".join(f", {name} {each['top1']:.2%}" for name, each in metrics["protocols"].items())
    return (
        f"Test top-1 {metrics['top1']:.2%}{others} (epoch {metrics['kept_epoch']}). "
        f"SavedModel: {folder.saved_model}"
    )
