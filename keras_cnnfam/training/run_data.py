"""A run's task and its images, and a recipe that is fitted to both."""

from collections.abc import Mapping
from typing import Any

from keras_cnnfam.data.readers.locating import DataLike, reference
from keras_cnnfam.data.split import Opened
from keras_cnnfam.data.splits.kin import examined, unbound
from keras_cnnfam.data.splits.training import Sets, for_training, without_groups
from keras_cnnfam.formats.learnt import Learnt
from keras_cnnfam.formats.weight_file import WeightFile, is_keras_file
from keras_cnnfam.recipes import get_recipe, list_recipes
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.schema import OPTIONAL_SETTINGS, Recipe
from keras_cnnfam.task_names import TASK_FOR
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.opening import open_to_learn

# What a run folder's recipe.json holds, or None for a new run.
Stored = Mapping[str, Any] | None


def resumed_task(stored: Stored, data: DataLike) -> str | None:
    """Return the task of a run on this data. It may fit several, and a run goes on as it began."""
    if not stored or reference(stored["recipe"]["data"]["source"]) != reference(data):
        return None
    return (stored["data"].get("task") or {}).get("task", TASK_FOR["classes"])


def sets_for(
    recipe: Recipe, task: Task, data: "Sets | Opened | DataLike | None", stored: Stored = None
) -> Sets:
    """Return a run's sets, once whatever is not yet done is done: opening, then dividing."""
    if isinstance(data, Sets):
        return data
    if not isinstance(data, Opened):
        data, _ = open_to_learn(recipe.data.source if data is None else data, task, recipe.data)
    data = as_begun(data, stored, _learnt_by_weights(recipe))
    learns_all = not _chooses(recipe)
    if stored:
        tested, trained = stored["data"]["test"], stored["data"]["train"]
        learns_all = tested["images"] > trained["images"] or tested == trained
    return for_training(data, recipe.data.holdout, learns_all and may_cross_validate(recipe, task))


def as_begun(opened: Opened, stored: Stored, learnt: Learnt = ()) -> Opened:
    """Return the examined data. A run that has begun goes on with it divided as it was."""
    if stored and not stored["data"].get("has_groups"):
        opened = without_groups(opened)
    opened = examined(opened, learnt)
    return unbound(opened) if stored and not stored["data"].get("keeps_kin_together") else opened


def may_cross_validate(recipe: Recipe, task: Task) -> bool:
    return recipe.transfer.head_first and recipe.transfer.refit_head and task.cross_validates


def _chooses(recipe: Recipe) -> bool:
    """Return whether held-out images have a say in the training."""
    return (
        recipe.keep == "best" or recipe.schedule.name == "plateau" or recipe.transfer.patience > 0
    )


def _learnt_by_weights(recipe: Recipe) -> Learnt:
    weights = recipe.model_args.get("weights")
    return WeightFile(str(weights)).learnt if is_keras_file(weights) else ()


def fitting_settings(recipe: Recipe, sets: Sets, devices: int) -> dict[str, int]:
    """Return the data's classes, and a batch that it can fill and the devices can share."""
    parts = devices * recipe.accumulation
    each = min(round(recipe.batch_size / parts), len(sets.train) // parts)
    return {"data.classes": max(2, len(sets.class_names)), "batch_size": parts * max(1, each)}


def fitted_to(recipe: Recipe, sets: Sets, devices: int = 1) -> Recipe:
    return apply_overrides(recipe, fitting_settings(recipe, sets, devices))


def borrowed_for(recipe: Recipe, task: Task) -> Recipe:
    """Fit one of our classifiers' recipes to another task, but keep what the user changed in it."""
    if not task.augmentation or task.targets == "boxes" or recipe.name not in list_recipes():
        return recipe
    original = get_recipe(recipe.name)
    if original.task:
        return recipe
    unused = [key for key in OPTIONAL_SETTINGS if key not in task.optional_settings]
    wanted: dict[str, Any] = {key: () if key == "test.protocols" else 0 for key in unused}
    wanted |= {"data.augmentation": task.augmentation, "task": task.name}
    if task.targets == "numbers":  # Unlike cross-entropy's, their gradient has no bound.
        wanted["optimizer.clip_norm"] = original.optimizer.clip_norm or 1.0
    usual, own = original.settings(), recipe.settings()
    return apply_overrides(recipe, {key: x for key, x in wanted.items() if own[key] == usual[key]})
