"""Which task a run is of, where the caller has not said."""

from collections.abc import Mapping, Sequence
from typing import Any

from keras_cnnfam.data.sources import DataLike, reference
from keras_cnnfam.data.targets.guessing import task_for
from keras_cnnfam.recipes import get_recipe, list_recipes
from keras_cnnfam.recipes.finetuning import augmentation_for
from keras_cnnfam.recipes.schema import OPTIONAL_SETTINGS, Recipe
from keras_cnnfam.tasks.base import Task

OURS = ("classification", "detection", "multilabel", "regression", "embedding", "geolocation")


def implied_task(
    data: DataLike, columns: Sequence[str], stored: Mapping[str, Any] | None
) -> str | None:
    """`stored` is the run folder's record. None leaves open whether it is classes or boxes."""
    if stored and reference(stored["recipe"]["data"]["source"]) == reference(data):
        # The data may fit several tasks, and a run goes on as it began.
        begun = (stored["data"].get("task") or {}).get("task")
        return begun if begun in OURS else "classification"
    return None if (task := task_for(data, columns)) == "classification" else task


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
