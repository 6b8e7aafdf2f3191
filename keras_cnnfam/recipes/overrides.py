"""Changing a recipe by dotted key, from Python values or from the text of `--set`."""

import ast
import contextlib
import numbers
import os
import types
import typing
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam.recipes.schema import ARGUMENTS, Recipe

_BOOLEANS = {"true": True, "false": False}
# Setting one of a pair clears the other.
_ALTERNATIVES = (("epochs", "steps"), ("schedule.warmup_steps", "schedule.warmup_fraction"))


def apply_overrides(recipe: Recipe, overrides: Mapping[str, Any]) -> Recipe:
    known = recipe.settings()
    changes: dict[str, dict[str, Any]] = {"": {}}
    for key, value in _with_alternatives_cleared(overrides).items():
        section, _, name = key.rpartition(".")
        if section in ARGUMENTS:
            parsed = parse_model_argument(value)
        elif key in known:
            owner = getattr(recipe, section) if section else recipe
            parsed = _convert(key, value, typing.get_type_hints(type(owner))[name])
        else:
            raise UsageError(_describe_unknown_key(key, known))
        changes.setdefault(section, {})[name] = parsed

    # All at once, since a check may span several values.
    top = changes.pop("")
    for section in ARGUMENTS:
        top[section] = {**getattr(recipe, section), **changes.pop(section, {})}
    for section, values in changes.items():
        top[section] = replace(getattr(recipe, section), **values)
    return replace(recipe, **top)


def _describe_unknown_key(key: str, known: Mapping[str, Any]) -> str:
    section, _, name = key.rpartition(".")
    if section in ("model", "task"):
        return f"Unknown recipe key {key!r}. Did you mean '{section}_args.{name}'?"
    if name == "learning_rate":
        return f"Unknown recipe key {key!r}. Did you mean 'optimizer.lr'?"
    return describe_unknown("recipe key", key, known)


def _with_alternatives_cleared(overrides: Mapping[str, Any]) -> dict[str, Any]:
    cleared: dict[str, Any] = {}
    for pair in _ALTERNATIVES:
        if overrides.keys() & set(pair):
            cleared.update(dict.fromkeys(pair, None if "epochs" in pair else 0))
    # These work with a rate that the recipe states, which a relative one would replace.
    is_plateau = overrides.get("schedule.name") == "plateau"
    if is_plateau or overrides.keys() & {"optimizer.lr", "optimizer.averaging"}:
        cleared["transfer.body_lr"] = cleared["transfer.top_lr"] = None
    if overrides.get("optimizer.name") == "adam":
        cleared["optimizer.weight_decay"] = 0
    return cleared | dict(overrides)


def _convert(key: str, value: Any, hint: Any) -> Any:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, str):
        value = value.strip()
    if isinstance(hint, types.UnionType):
        is_none = value is None or (isinstance(value, str) and value.lower() in ("none", "null"))
        return None if is_none else _convert(key, value, typing.get_args(hint)[0])
    if typing.get_origin(hint) is tuple:
        if isinstance(value, str):
            parts = (part.strip(" '\"") for part in value.strip("[]()").split(","))
            value = [part for part in parts if part]
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(_convert(key, item, typing.get_args(hint)[0]) for item in items)
    return _convert_scalar(key, value, hint)


def _convert_scalar(key: str, given: Any, hint: type) -> Any:
    value = given
    if isinstance(given, str) and hint is not str:
        value = _BOOLEANS.get(given.lower(), given)
        with contextlib.suppress(ValueError):
            value = float(given)
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if hint is float and is_number:
        return float(value)
    if hint is int and is_number and float(value).is_integer():
        return int(value)
    if hint is bool and value in (0, 1):
        return bool(value)
    if hint is str and isinstance(value, str):
        return value
    wanted = {float: "a number such as 0.5", int: "a whole number", bool: "true or false"}
    raise UsageError(f"{key} takes {wanted.get(hint, 'text')}; got {given!r}.")


def parse_model_argument(value: Any) -> Any:
    """Read typed text as a Python literal, true, false or null.

    Anything else is text, as is the shortcut "none".
    """
    if hasattr(value, "tolist"):
        return value.tolist()  # a recipe is stored as JSON
    if not isinstance(value, str):
        return os.fspath(value) if isinstance(value, os.PathLike) else value
    text = value.strip()
    words = {**_BOOLEANS, "null": None}
    if text.lower() in words:
        return words[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text
