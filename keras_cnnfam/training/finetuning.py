"""From the user's photos to a finished run."""

import time
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import keras

from keras_cnnfam._support import errors
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.data.sources import DataLike, SetAside, reference, warn_if_divided
from keras_cnnfam.data.split import Source
from keras_cnnfam.data.targets.opening import as_data
from keras_cnnfam.layers.detection.detector import detections_layer
from keras_cnnfam.recipes.finetuning import (
    PATIENCE,
    detector_choice,
    finetuning_recipe,
    variant_named,
)
from keras_cnnfam.recipes.general import general_recipe
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.schema import Recipe, flatten_settings
from keras_cnnfam.tasks import Task
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.tasks.registry import make_task
from keras_cnnfam.training import earlier_models, pooled_finetuning
from keras_cnnfam.training.budget import Budget
from keras_cnnfam.training.cross_validation import add_folds, fold_sources
from keras_cnnfam.training.from_recipe import fitted_to
from keras_cnnfam.training.given_models import ModelOrBuilder, registered
from keras_cnnfam.training.job import is_cross_validated
from keras_cnnfam.training.options import options_of
from keras_cnnfam.training.pooled_finetuning import Settings
from keras_cnnfam.training.run import Run, make_engine
from keras_cnnfam.training.run_folder import RunFolder
from keras_cnnfam.training.task_choice import OURS, implied_task, open_for_task

_BOUND_BY_THE_SIZE = ("data.cutout", "data.first_size")
_MOST_FOLDS = 100


def finetune(
    data: DataLike,
    out: PathLike,
    *,
    task: str | None = None,
    model: str | ModelOrBuilder = "resnet18",
    weights: PathLike | None = "imagenet",
    epochs: int | None = None,
    minutes: float | None = None,
    head_only: bool = False,
    folds: int | None = None,
    image_size: int | None = None,
    framing: str | None = None,
    class_weights: bool = False,
    balanced: bool = False,
    columns: Sequence[str] | None = None,
    skip_unreadable: bool = False,
    seed: int = 0,
    overrides: Mapping[str, Any] | None = None,
    precision: str = "auto",
    verbose: bool = True,
    **devices: Any,
) -> dict[str, Any]:
    """Teach a pretrained network your own images, and write a run folder.

    It first fits a new last layer on the frozen network's features, and saves that model at once.
    It then trains the network itself, for as long as that helps on held-out images. A detector gets
    an image shape and anchors that suit the boxes. Called again, it resumes.

    Args:
        data: Class folders; a CSV file of paths with classes, tags, numbers or places; images with
            boxes; or anything else that `data.load` takes.
        out: The run folder.
        task: "classification", "detection", "multilabel", "regression", "embedding" or
            "geolocation". By default the one that the data is for, where only one fits.
        model: A name from `list_models` or `list_weights`; or your own model or builder, as for
            `train`. Yours gets a new head if need be, and is trained whole if it is untrained. For
        weights: "imagenet", a tag, a checkpoint's file or folder; an earlier run or model, whatever
            its classes; or None to start from scratch.
        epochs: Train for exactly so many, of which the first fits the last layer. By default they
            suit the data, and end when they no longer help; from scratch there are 30.
        minutes: In place of `epochs`: run as many as fit in this time.
        head_only: Fit only the last layer, and leave the network frozen.
        folds: Afterwards, repeat the run on so many folds, for a mean score and its spread.
        image_size: The side of a square input or, for a detector, the longer side. By default the
            input suits the images' size and shape.
        framing: How an image is made to fit the input: "crop", "squash" or "pad".
        class_weights: Weigh the loss so that every class counts alike, however few images it has.
        balanced: Draw every class equally often instead.
        columns: The names of the table's columns to learn. By default all that fit the task.
        skip_unreadable: Warn of each file that cannot be read, rather than stop.
        seed: Seeds the order and the augmentation. The split is the same for every seed.
        overrides: Other recipe values by dotted key, as for `get_recipe`.
        precision: "auto", "float32", "mixed_bfloat16" or "mixed_float16", as for `train`.
        verbose: Show progress.
            boxes: a backbone; "ssd" or "faster_rcnn"; or a name from `list_models("detection")`.
        **devices: `strategy`, `tpu`, `xla` and the other device arguments of `train`.

    Returns:
        What the run's `metrics.json` holds, such as `top1`.

    Example:
        metrics = cf.finetune("photos", "my_run", head_only=True)
        print(metrics["top1"])
    """
    started = time.monotonic()
    given: dict[str, Any] = {
        "epochs": 1 if head_only else epochs,
        "seed": seed,
        "data.image_size": image_size,
        "data.framing": framing,
        "data.class_weights": class_weights,
        "data.balanced": balanced,
        "data.skip_unreadable": skip_unreadable,
        "data.columns": columns or None,
    }
    given = {key: x for key, x in given.items() if x is not None} | {**(overrides or {})}
    has_length = epochs is not None or bool((overrides or {}).keys() & {"epochs", "steps"})
    _check_length(has_length, minutes, head_only, folds)
    options = options_of(precision, devices)
    stored = RunFolder(out).stored_record()  # refuses a foreign folder before the images are read
    begun = stored and flatten_settings(stored["recipe"])
    errors.require_choice("task", task := given.pop("task", task), (None, *OURS))
    # Refuses a wrong name or setting before the images are read.
    named = detector_choice(model, weights)[0] if isinstance(model, str) else "resnet18"
    sizeless = {key: value for key, value in given.items() if key not in _BOUND_BY_THE_SIZE}
    asked = apply_overrides(general_recipe("", named, "", 32), sizeless).data
    engine, data = make_engine(options), given.get("data.source", data)
    task = task or (
        "detection" if _is_detector(model) else implied_task(data, asked.columns, stored)
    )
    data = as_data(data, (chosen := make_task(task or "classification")).targets)
    with warnings.catch_warnings(action="ignore", category=SetAside):  # as it may not be
        source, task = open_for_task(data, task, asked)
    parts = fold_sources(source, folds, chosen.targets == "identities") if folds else []

    with ExitStack() as stack:
        recipe, kept_head = _recipe(
            stack, reference(data), source, task, model, weights, given, begun
        )
        if head_only and not recipe.head_epochs(1):
            raise UsageError("head_only needs a pretrained network, and no boxes.")

        def new_task() -> Task:
            (made := make_task(task)).earlier_head = kept_head
            return made

        if chosen.targets != "identities" and not is_cross_validated(recipe, new_task(), source):
            warn_if_divided(source, data)
        # A run keeps its batch, whatever devices it resumes on.
        batch = given.get("batch_size") or (begun and begun["batch_size"])
        with warnings.catch_warnings(action="ignore"):  # which the run gives again
            recipe = fitted_to(recipe, new_task().arrange(source, recipe), engine.replicas)
        recipe = apply_overrides(recipe, {"batch_size": batch or recipe.batch_size})
        budgets = [Budget(started + 60 * minutes, engine)] if minutes else []
        if budgets and not begun:
            count = budgets[0].pick_epochs(recipe, new_task(), source)
            patience = max(PATIENCE, count // 3) * recipe.transfer.head_first
            recipe = apply_overrides(recipe, {"epochs": count, "transfer.patience": patience})
        run = Run(engine, verbose, budgets, keeps_checkpoints=False)
        metrics = run.carry_out(recipe, new_task(), source, out)
        return add_folds(run, recipe, new_task, parts, RunFolder(out)) if parts else metrics


def _check_length(
    has_length: bool, minutes: float | None, head_only: bool, folds: int | None
) -> None:
    errors.require_bool("head_only", head_only)
    if minutes is not None:
        errors.require_number("minutes", minutes, above=0)
    if has_length + bool(minutes) + head_only > 1:
        raise UsageError("Give only one of epochs, minutes and head_only.")
    if folds is not None:
        errors.require_int("folds", folds, minimum=2)
        errors.require_number("folds", folds, at_most=_MOST_FOLDS)


def _recipe(
    stack: ExitStack,
    data: str,
    source: Source,
    task: str,
    model: str | ModelOrBuilder,
    weights: PathLike | None,
    given: Settings,
    begun: Settings | None,
) -> tuple[Recipe, Any]:
    """Return the recipe, and any earlier model's head. `stack` keeps a given model's name alive."""
    earlier = kept_head = view = None
    # Arguments for a named model mean that `weights` are only weights, as does a run begun so.
    is_named = any(key.startswith("model_args.") for key in given)
    is_named |= bool(begun and begun.get("model_args.weights"))
    if isinstance(model, str) and not is_named:
        earlier = earlier_models.earlier_model(weights, len(source.class_names))
    if earlier and detections_layer(earlier):
        model, weights = earlier, "imagenet"
    elif earlier:
        kept_head = earlier_models.head_to_keep(earlier, task, source, weights)
        view, weights = FramedModel.of(earlier).view, "imagenet"
        model = earlier_models.builder_from(earlier, task)
    name = model if isinstance(model, str) else stack.enter_context(registered(model))
    if source.train.has_boxes:
        from keras_cnnfam.training.detector_finetuning import detector_recipe  # on TensorFlow

        return detector_recipe(data, source, name, weights, given, begun), None
    if isinstance(model, str):
        usual = finetuning_recipe(data, model, weights)
    else:
        usual = pooled_finetuning.recipe_for_own(data, name, model, weights, view)
    has_shape = view is not None or pooled_finetuning.is_fixed(model)
    return pooled_finetuning.pooled_recipe(usual, task, source, given, begun, has_shape), kept_head


def _is_detector(model: str | ModelOrBuilder) -> bool:
    if isinstance(model, str):
        return variant_named(model).task == "detection"
    return isinstance(model, keras.Model) and detections_layer(model) is not None
