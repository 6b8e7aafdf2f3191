"""Each paper's training recipes, and our short and fast ones, as data."""

import os
from collections.abc import Mapping
from importlib import import_module
from typing import Any, TypeAlias

from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam._support.files import PathLike, locate
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.reading import read_recipe
from keras_cnnfam.recipes.schema import Data, Evaluation, Optimizer, Recipe, Schedule, Transfer

__all__ = ["Data", "Evaluation", "Optimizer", "Schedule", "Transfer"]

RecipeLike: TypeAlias = PathLike | Recipe

_FILES = "short fast resnet resnext densenet squeezenet mobilenet early inception detection"
_FILES += " mobilenet_tasks later_mobilenets efficientnet convnext wide_resnet"
_MODULES = [import_module(f"{__name__}.{file}") for file in _FILES.split()]
_RECIPES = {recipe.name: recipe for module in _MODULES for recipe in module.recipes()}


def list_recipes() -> list[str]:
    """List the recipes.

    Returns:
        The names that `get_recipe` and `train` take.

    Example:
        print([name for name in cf.list_recipes() if "densenet" in name])
    """
    return list(_RECIPES)


def get_recipe(name: RecipeLike, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Return a recipe, with any of its settings changed.

    Args:
        name: One of `list_recipes`; a `Recipe`; a run folder or its `recipe.json`; or a file of
            what `cnnfam train --show` prints.
        overrides: New values by dotted key, such as "optimizer.lr". A value may also be its text.

    Returns:
        A `Recipe`, for `train`.

    Example:
        recipe = cf.get_recipe("resnet20_cifar10", {"epochs": 30, "optimizer.lr": 0.05})
    """
    if isinstance(name, Recipe):
        recipe = name
    elif isinstance(name, str) and name.lower() in _RECIPES:
        recipe = _RECIPES[name.lower()]
    elif isinstance(name, str | os.PathLike) and (
        set(str(name)) & {*"./"} or locate(name).exists()
    ):
        recipe = read_recipe(locate(name))
    else:
        raise UsageError(describe_unknown("recipe", name, _RECIPES))
    return apply_overrides(recipe, overrides) if overrides else recipe
