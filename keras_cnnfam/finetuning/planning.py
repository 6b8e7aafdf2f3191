"""From a summary of the data, the task and the user's choices to a recipe with its reasons."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from keras_cnnfam.data.splits.training import Sets
from keras_cnnfam.finetuning.start import Start
from keras_cnnfam.recipes.general import general_recipe
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.reading import read_recipe
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.plan import SHAPE, USERS_REASON, Plan
from keras_cnnfam.tasks.summary import Summary
from keras_cnnfam.training.run_data import fitting_settings, may_cross_validate
from keras_cnnfam.training.run_folder import FREE_TO_CHANGE, RunFolder
from keras_cnnfam.zoo.variants import get_variant

PATIENCE = 2
_SCORED_SHARE = 0.2
# The reasons for the values that every fine-tuning starts with.
_USUAL = {
    "data.image_size": "The model's own size.",
    "data.holdout": "This share chooses the epoch, unless the data has a validation set.",
    "optimizer.name": "With clipping, it suits networks with and without BN.",
    "schedule.name": "It warms up, and then falls to zero.",
    "batch_size": "Small, so that a few images give many steps.",
    "epochs": "The usual number from scratch.",
    "keep": "The epoch that does best on the validation set.",
}
# A resumed run need not be told these again.
_READ_FROM_THE_PLAN = {"epochs", "steps", "batch_size", *SHAPE}


def draft_plan(
    source: str, task: Task, start: Start, given: Mapping[str, Any], is_small: bool = False
) -> Plan:
    """Return what can be planned without the images, which includes how to divide them.

    `is_small` says that the data has no test set, and is too small to spare one.
    """
    base = general_recipe("finetune", start.model, source, get_variant(start.model).input_size)
    base = replace(base, model_args=start.model_args, task=task.name)
    plan = Plan(base, given, start.is_pretrained, "data.image_size" in start.fixed)
    usual = base.settings()
    for key, reason in _USUAL.items():
        plan.choose(key, usual[key], reason)
    if task.holdout is not None:
        plan.choose("data.holdout", task.holdout, "The task's own share for validation.")
    if start.is_pretrained and "transfer.head_first" in task.optional_settings:
        plan.choose("transfer.head_first", True, "The head is solved on the frozen features.")
        plan.choose("transfer.refit_head", True, "In the end it learns the held-out images too.")
    # A user who asks for early stopping or a plateau gets a test set, and so the best epoch.
    is_watched = plan.recipe.transfer.patience or plan.recipe.schedule.name == "plateau"
    if is_small and not is_watched and may_cross_validate(plan.recipe, task):
        plan.choose("data.holdout", _SCORED_SHARE, "With no test set, this share gives the score.")
        plan.choose("keep", "last", "The images that give the score must not choose the epoch.")
    return plan


def make_plan(
    plan: Plan, sets: Sets, task: Task, start: Start, devices: int, is_on_a_cpu: bool = True
) -> Recipe:
    """Fit a draft to the images and the devices. The recipe's `open_choices` has the reasons."""
    plan.summary, plan.network = Summary(sets), start.network
    plan.most_side, plan.is_on_a_cpu = start.most_side, is_on_a_cpu
    plan.has_stages = "transfer.stages" not in start.fixed
    plan.choose_all(start.fixed, "")
    task.plan(plan)
    plan.choose_all(start.fixed, "The model leaves no choice.")

    recipe = plan.recipe
    if sets.validation is None and recipe.data.holdout:
        plan.choose("keep", "last", "The model has learnt from every image that could choose.")
    if recipe.transfer.head_first and not plan.is_given("epochs", "steps"):
        if recipe.keep == "last" or sets.is_cross_validated or sets.validation is None:
            plan.choose("transfer.ends_if_faultless", True, "A head with no mistakes is enough.")
        elif recipe.transfer.stages:
            plan.choose("transfer.patience", PATIENCE, "So many epochs without gain end the run.")
        else:
            patience = max(PATIENCE, (recipe.epochs or 0) // 2)
            plan.choose("transfer.patience", patience, "With all stages free, gains come late.")
    fitting = fitting_settings(recipe, sets, devices)
    if sets.group and not plan.is_given("data.group"):
        plan.choose("data.group", "", f"The column {sets.group} has ids, so it gives the groups.")
    plan.choose("data.classes", fitting["data.classes"], "")
    if fitting["batch_size"] != recipe.batch_size:
        reason = "The images fill it, and the devices can share it."
        plan.choose("batch_size", fitting["batch_size"], reason)
    return plan.finish()


def read_plan(folder: RunFolder, draft: Plan, given: Mapping[str, Any]) -> Recipe:
    """Return the plan of the run in `folder`, unless the user now asks for another."""
    drafted = draft.recipe
    planned = read_recipe(folder.recipe, model=drafted.model)
    stored = folder.stored_settings()
    asked = apply_overrides(planned, given).settings()
    asked |= {f"model_args.{key}": drafted.model_args.get(key) for key in ("weights", "backbone")}
    if planned.trains_a_detector and asked["data.image_size"] == planned.data.image_width:
        asked["data.image_size"] = planned.data.image_size  # It is given as the longer side.
    for key, reason in planned.open_choices.items():
        if reason == USERS_REASON and key not in {*given, *_READ_FROM_THE_PLAN}:
            asked[key] = drafted.settings().get(key)
    asked = json.loads(json.dumps(asked))
    keys = {key for key in asked if key in stored or key in given or key.startswith("model_args.")}
    folder.refuse_changes(stored, asked, keys - FREE_TO_CHANGE)

    free = {key: drafted.settings()[key] for key in FREE_TO_CHANGE}
    return apply_overrides(planned, free)
