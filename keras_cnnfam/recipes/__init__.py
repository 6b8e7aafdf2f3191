"""Each paper's training recipes, and our short ones, as data."""

from collections.abc import Mapping
from typing import Any

from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam.recipes import (
    densenet,
    early,
    inception,
    mobilenet,
    resnet,
    resnext,
    short,
    squeezenet,
)
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.schema import Recipe

_RECIPES = {
    recipe.name: recipe
    for module in (short, resnet, resnext, densenet, squeezenet, mobilenet, early, inception)
    for recipe in module.recipes()
}


def list_recipes() -> list[str]:
    """The names that `get_recipe` and `train` take."""
    return list(_RECIPES)


def get_recipe(name: str, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """A recipe by name, with values changed by dotted key: `{"optimizer.lr": 0.05}`."""
    if str(name).lower() not in _RECIPES:
        raise UsageError(describe_unknown("recipe", name, _RECIPES))
    return apply_overrides(_RECIPES[name.lower()], overrides or {})
