"""From the user's photos to a finished run."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from inspect import signature
from typing import Any

import keras

from keras_cnnfam._support.errors import UsageError, require_choice
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.data.sources import DataLike, load, reference
from keras_cnnfam.data.split import Source
from keras_cnnfam.data.targets.opening import as_data
from keras_cnnfam.graph.features import level_marked_by
from keras_cnnfam.layers.detection.detector import detections_layer
from keras_cnnfam.layers.nesting import all_layers
from keras_cnnfam.recipes.finetuning import (
    EARLIER_DEFAULTS,
    as_pretrained,
    detector_choice,
    finetuning_recipe,
    for_task,
    variant_named,
)
from keras_cnnfam.recipes.general import general_recipe
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.schema import Data, Recipe, flatten_settings
from keras_cnnfam.tasks import Classification, Detection, Task
from keras_cnnfam.tasks.registry import make_task
from keras_cnnfam.training.from_recipe import fitted_to
from keras_cnnfam.training.given_models import (
    ModelOrBuilder,
    built_own,
    has_learnt,
    registered,
    with_model,
)
from keras_cnnfam.training.options import options_of
from keras_cnnfam.training.run import Run, make_engine
from keras_cnnfam.training.run_folder import RunFolder
from keras_cnnfam.training.task_choice import OURS, implied_task

_IMAGES_MEASURED, _ENLARGEMENT = 16, 1.75
_LEAST_SIDE = 96  # on a last map of 2x2, oneDNN without AVX-512 trains several times more slowly


def finetune(
    data: DataLike,
    out: PathLike,
    *,
    task: str | None = None,
    model: str | ModelOrBuilder = "resnet18",
    weights: PathLike | None = "imagenet",
    epochs: int | None = None,
    image_size: int | None = None,
    class_weights: bool = False,
    columns: Sequence[str] | None = None,
    skip_unreadable: bool = False,
    seed: int = 0,
    overrides: Mapping[str, Any] | None = None,
    precision: str = "auto",
    verbose: bool = True,
    **devices: Any,
) -> dict[str, Any]:
    """Train a model of your own images into the run folder `out`.

    It trains a new head, then the last two stages at a lower rate. A detector gets an image shape
    and anchors that suit the boxes. The epoch that does best on held-out images is kept. Returns
    what the run's `metrics.json` holds.

    Args:
        data: Class folders; a CSV file of paths with classes, tags, numbers or places; images with
            boxes; or anything else that `data.load` takes.
        out: The run folder.
        task: "classification", "detection", "multilabel", "regression", "embedding" or
            "geolocation". By default the one that the data is for, where only one fits.
        model: A name from `list_models` or `list_weights`; or your own model or builder, as for
            `train`. Yours gets a new head if need be, and is trained whole if it is untrained. For
            boxes: a backbone; "ssd" or "faster_rcnn"; or a name from `list_models("detection")`.
        weights: "imagenet", a tag, a checkpoint's file or folder; or None to start from scratch.
        epochs: By default 7, or 30 from scratch. A detector's depend on the number of images.
        image_size: By default the model's own, with 256 in place of a pretrained one's 224. For a
            detector, the longer side.
        class_weights: Make every class count alike, however few images it has.
        columns: The names of the table's columns to learn. By default all that fit the task.
        skip_unreadable: Warn of each file that cannot be read, rather than stop.
        seed: Seeds the order and the augmentation. The split is the same for every seed.
        overrides: Other recipe values by dotted key, as for `get_recipe`.
        precision: As for `train`.
        verbose: Show progress.
        **devices: `strategy`, `tpu`, `xla` and the other such arguments of `train`.
    """
    given: dict[str, Any] = {
        "epochs": epochs,
        "seed": seed,
        "data.image_size": image_size,
        "data.class_weights": class_weights,
        "data.skip_unreadable": skip_unreadable,
        "data.columns": columns or None,
    }
    given = {key: value for key, value in given.items() if value is not None} | {
        **(overrides or {})
    }
    options = options_of(precision, devices)
    stored = RunFolder(out).stored_record()  # refuses a foreign folder before the images are read
    require_choice("task", task := given.pop("task", task), (None, *OURS))
    # Refuses a wrong name or setting before the images are read.
    named = detector_choice(model, weights)[0] if isinstance(model, str) else "resnet18"
    sizeless = {key: value for key, value in given.items() if key != "data.cutout"}
    asked = apply_overrides(general_recipe("", named, "", 32), sizeless).data
    engine, data = make_engine(options), given.get("data.source", data)
    task = task or (
        "detection" if _is_detector(model) else implied_task(data, asked.columns, stored)
    )
    chosen = make_task(task or "classification")
    data = as_data(data, chosen.targets)
    source = _open(data, chosen, task, asked)
    with ExitStack() as stack:
        name = model if isinstance(model, str) else stack.enter_context(registered(model))
        begun = stored and flatten_settings(stored["recipe"])
        if source.train.has_boxes:
            from keras_cnnfam.training.detector_finetuning import detector_recipe  # on TensorFlow

            chosen = Detection()
            recipe = detector_recipe(reference(data), source, name, weights, given, begun)
        elif task == "detection":
            raise UsageError(f"{data} has no boxes.")
        else:
            recipe = _classifier_recipe(reference(data), name, model, weights, stored)
            if chosen.name != Classification.name:
                recipe = for_task(recipe, chosen.name)
                recipe = _for_small_images(recipe, source, begun) if name == model else recipe
            recipe = apply_overrides(recipe, given)
        # A run keeps its batch, whatever devices it resumes on.
        batch = given.get("batch_size") or (begun and begun["batch_size"])
        with warnings.catch_warnings(action="ignore"):  # which the run gives again
            recipe = fitted_to(
                recipe, make_task(chosen.name).arrange(source, recipe), engine.replicas
            )
        recipe = apply_overrides(recipe, {"batch_size": batch or recipe.batch_size})
        return Run(engine, verbose).carry_out(recipe, chosen, source, out)


def _open(data: PathLike | Source, task: Task, named: str | None, settings: Data) -> Source:
    if task.targets:
        own = replace(settings, source=str(data), classes=0)
        return data if isinstance(data, Source) else task.load_data(own)
    return load(
        data,
        tfds_train_split=settings.tfds_train_split,
        skip_unreadable=settings.skip_unreadable,
        boxes=named == "detection" if named else None,
        columns=settings.columns,
    )


def _for_small_images(recipe: Recipe, source: Source, begun: Mapping[str, Any] | None) -> Recipe:
    """Enlarging thumbnails past a point costs time, and shows nothing more."""
    from keras_cnnfam.data.passes import images_at  # which needs TensorFlow

    if begun:
        return apply_overrides(recipe, {"data.image_size": begun["data.image_size"]})
    sampled = images_at(source.train, range(_IMAGES_MEASURED)).values()
    side = 32 * round(_ENLARGEMENT * max(max(image.shape[:2]) for image in sampled) / 32)
    size = min(recipe.data.image_size, max(side, _LEAST_SIDE))
    return apply_overrides(recipe, {"data.image_size": size})


def _is_detector(model: str | ModelOrBuilder) -> bool:
    if isinstance(model, str):
        return variant_named(model).task == "detection"
    return isinstance(model, keras.Model) and detections_layer(model) is not None


def _classifier_recipe(
    data: str,
    name: str,
    model: str | ModelOrBuilder,
    weights: PathLike | None,
    stored: Mapping[str, Any] | None,
) -> Recipe:
    if isinstance(model, str):
        recipe = finetuning_recipe(data, model, weights)
    else:
        recipe = _recipe_for_own(data, name, model, weights)
    began_earlier = stored is not None and "body_lr" not in (stored["recipe"].get("transfer") or {})
    if began_earlier and recipe.transfer.head_fraction:
        return apply_overrides(recipe, EARLIER_DEFAULTS)
    return recipe


def _recipe_for_own(
    data: str, name: str, model: ModelOrBuilder, weights: PathLike | None
) -> Recipe:
    built, recipe = built_own(name, weights), finetuning_recipe(data, name, None)
    if weights and has_learnt(built):
        has_stages = any(map(level_marked_by, all_layers(built)))
        recipe = apply_overrides(
            as_pretrained(recipe), {} if has_stages else {"transfer.stages": None}
        )
    is_fixed = isinstance(model, keras.Model) or "input_shape" not in signature(model).parameters
    return with_model(recipe, name, built if is_fixed else model)
