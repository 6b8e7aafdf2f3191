"""Which task a run is of, where the caller has not said."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.data.sources import DataLike, load, reference
from keras_cnnfam.data.split import Source
from keras_cnnfam.data.targets.guessing import task_for
from keras_cnnfam.recipes import get_recipe, list_recipes
from keras_cnnfam.recipes.finetuning import augmentation_for
from keras_cnnfam.recipes.schema import OPTIONAL_SETTINGS, Data, Recipe
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.registry import make_task

OURS = ("classification", "detection", "multilabel", "regression", "embedding", "geolocation")


def implied_task(
    data: DataLike, columns: Sequence[str], stored: Mapping[str, Any] | None
) -> str | None:
    """Return the task that the data or a resumed run implies.

    `stored` is the run folder's record. None leaves open whether it is classes or boxes.
    """
    if stored and reference(stored["recipe"]["data"]["source"]) == reference(data):
        # The data may fit several tasks, and a run goes on as it began.
        begun = (stored["data"].get("task") or {}).get("task")
        return begun if begun in OURS else "classification"
    return None if (task := task_for(data, columns)) == "classification" else task


def open_for_task(data: PathLike | Source, name: str | None, settings: Data) -> tuple[Source, str]:
    """Return the data and its task's name. Without a `name`, it is read as classes or boxes."""
    task = make_task(name or "classification")
    if task.targets or task.name not in OURS:
        own = replace(settings, source=str(data), classes=0)
        return data if isinstance(data, Source) else task.load_data(own), task.name
    source = load(
        data,
        tfds_train_split=settings.tfds_train_split,
        skip_unreadable=settings.skip_unreadable,
        boxes=name == "detection" if name else None,
        columns=settings.columns,
    )
    if name == "detection" and not source.train.has_boxes:
        raise UsageError(f"{data} has no boxes.")
    return source, "detection" if source.train.has_boxes else task.name


def borrowed_for(recipe: Recipe, task: Task) -> Recipe:
    """Fit one of our classifiers' recipes to another task, but keep what the user changed in it."""
    safe = augmentation_for(task.name)
    if not safe or recipe.name not in list_recipes() or get_recipe(recipe.name).task:
        return recipe
    unused = (key for key in OPTIONAL_SETTINGS if key not in task.optional_settings)
    changes = {key: () if key == "test.protocols" else 0 for key in unused}
    usual, own = get_recipe(recipe.name).settings(), recipe.settings()
    wanted: dict[str, Any] = changes | {"data.augmentation": safe, "task": task.name}
    if task.name == "regression":  # whose gradient, unlike cross-entropy's, has no bound
        wanted["optimizer.clip_norm"] = usual["optimizer.clip_norm"] or 1.0
    return get_recipe(recipe, {key: x for key, x in wanted.items() if own[key] == usual[key]})
