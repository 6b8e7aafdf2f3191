"""Each paper's training recipes, and our short ones, as data."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.schema import Data, Evaluation, Optimizer, Recipe, Schedule, Transfer

__all__ = ["Data", "Evaluation", "Optimizer", "Schedule", "Transfer"]

_FILES = ("short", "resnet", "resnext", "densenet", "squeezenet", "mobilenet", "early", "inception")
_RECIPES = {x.name: x for file in _FILES for x in import_module(f"{__name__}.{file}").recipes()}


def list_recipes() -> list[str]:
    """The names that `get_recipe` and `train` take."""
    return list(_RECIPES)


def get_recipe(name: str, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """A recipe by name, with values changed by dotted key: `{"optimizer.lr": 0.05}`."""
    if str(name).lower() not in _RECIPES:
        raise UsageError(describe_unknown("recipe", name, _RECIPES))
    return apply_overrides(_RECIPES[name.lower()], overrides or {})
