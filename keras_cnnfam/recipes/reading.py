"""A recipe as text, and from a file: a run's `recipe.json`, or what `--show` prints."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import Location
from keras_cnnfam.data.readers.text_files import as_text
from keras_cnnfam.formats import migrations
from keras_cnnfam.formats.records import FORMAT_VERSION, checked
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.schema import Data, Optimizer, Recipe, Schedule, flatten_settings

_MOST_BYTES, _DEEPEST = 2**24, 32
# A file must say these. The rest have defaults.
_REQUIRED = ["model", "batch_size", "data.source", "data.image_size", "data.augmentation"]
_REQUIRED += ["optimizer.lr", "optimizer.weight_decay", "schedule.name"]


def show(recipe: Recipe) -> str:
    lines = [f"# {recipe.name}: {recipe.source}"]
    for key, value in recipe.settings().items():
        note = f"  # open: {recipe.open_choices[key]}" if key in recipe.open_choices else ""
        lines.append(f"{key}={value}{note}")
    return "\n".join(lines)


def read_recipe(path: Location, model: str | None = None) -> Recipe:
    """Read a recipe. `model` replaces its own, whose name may have lasted only for its run."""
    path = path / "recipe.json" if path.is_dir() else path
    if not path.is_file():
        raise UsageError(f"{path} does not exist.")
    with path.open("rb") as file:
        text = "\n".join(as_text(file.read(_MOST_BYTES), path).strip().splitlines())
    try:
        labels, settings = (_from_json if text.startswith("{") else _from_lines)(text, path)
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply to be a recipe.") from None
    settings = migrations.of_settings(settings)
    if model:
        settings["model"] = model
    missing = [key for key in _REQUIRED if key not in settings]
    if missing:
        raise UsageError(f"{path} is not a whole recipe: it lacks {', '.join(missing)}.")
    parts: Any = {"data": Data(""), "optimizer": Optimizer(1, 0), "schedule": Schedule("cosine")}
    blank = Recipe(
        name=path.stem, source=str(path), model="resnet8", batch_size=1, epochs=1, **parts
    )
    try:
        return apply_overrides(replace(blank, **labels), {"epochs": None, **settings})
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error


def _from_json(text: str, path: Location) -> tuple[dict[str, Any], Mapping[str, Any]]:
    try:
        content = json.loads(text)
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON: {error}.") from error
    if _depth(content) > _DEEPEST:
        raise RecursionError
    if "recipe" in content:
        content = checked(content, "recipe.json", path, FORMAT_VERSION)["recipe"]
    kinds = {"name": str, "source": str, "open_choices": dict}
    labels = {
        key: content[key] for key, kind in kinds.items() if isinstance(content.get(key), kind)
    }
    return labels, flatten_settings(content)


def _depth(content: Any) -> int:
    inner = content.values() if isinstance(content, dict) else content
    return 1 + max(map(_depth, inner), default=0) if isinstance(content, dict | list) else 0


def _from_lines(text: str, path: Location) -> tuple[dict[str, Any], Mapping[str, Any]]:
    header, settings = re.match(r"#\s(?P<name>[\w-]+):\s(?P<source>.*\S)", text), dict[str, str]()
    for number, line in enumerate(text.splitlines(), 1):
        key, equals, value = (
            x.strip() for x in re.sub(r"(^|\s)#(\s.*|$)", "", line).partition("=")
        )
        if key.startswith("#") or not (key or equals):
            continue
        if not equals or settings.setdefault(key, value) != value:
            fault = f"sets {key} again" if equals else "is not KEY=VALUE"
            raise UsageError(f"Line {number} of {path} {fault}: {line.strip()!r:.80}.")
    return header.groupdict() if header else {}, settings
