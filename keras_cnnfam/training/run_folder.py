"""The folder that a run writes, and the rule that it belongs to that run alone."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from keras_cnnfam.card import require_readable_version
from keras_cnnfam.errors import UsageError
from keras_cnnfam.files import PathLike, write_json
from keras_cnnfam.recipes.schema import Recipe, flatten_settings
from keras_cnnfam.saving import MODEL_FILE

FORMAT_VERSION = 1
_ADVICE = "Choose another folder."


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()
        self.recipe = self.path / "recipe.json"
        self.metrics = self.path / "metrics.json"
        self.history = self.path / "history.csv"
        self.curves = self.path / "curves.png"
        self.checkpoints = self.path / "checkpoints"
        self.model = self.path / MODEL_FILE
        self.last_good_model = self.path / "last_good.keras"
        self.saved_model = self.path / "saved_model"

    def check_recipe(self, recipe: Recipe) -> None:
        """Refuse a folder that holds anything but a run of this recipe."""
        stored = self.stored_record()
        if stored is None:
            return
        before = flatten_settings(stored["recipe"])
        now = json.loads(json.dumps(recipe.settings()))
        # The data may have moved; `check_data` compares the images themselves.
        keys = {*before, *(key for key in now if key.startswith("model_args."))} - {"data.source"}
        changes = [
            f"{key} was {before.get(key)!r}, is {now.get(key)!r}"
            for key in sorted(keys)
            if before.get(key) != now.get(key)
        ]
        if changes:
            raise UsageError(f"{self.path} holds a different run: {'; '.join(changes)}. {_ADVICE}")

    def check_data(self, data: Mapping[str, Any]) -> None:
        stored = self.stored_record()
        if stored is not None and stored["data"] != data:
            source = stored["recipe"]["data"]["source"]
            raise UsageError(f"{self.path} holds a run on other data ({source}). {_ADVICE}")

    def begin(self, recipe: Recipe, data: Mapping[str, Any], runtime: Mapping[str, Any]) -> None:
        """Record the run. A resumed one keeps the record of how it started."""
        if not self.recipe.exists():
            record = {"recipe": asdict(recipe), "data": data, **runtime}
            write_json(self.recipe, {"format_version": FORMAT_VERSION, **record})
        # Another run may have claimed the folder while this one was reading its data.
        self.check_recipe(recipe)
        self.check_data(data)

    def finish(self, metrics: Mapping[str, Any]) -> None:
        """Written last: a folder with metrics is a finished run."""
        write_json(self.metrics, {"format_version": FORMAT_VERSION, **metrics})

    def finished_metrics(self) -> dict[str, Any] | None:
        return _read_json(self.metrics) if self.metrics.exists() else None

    def stored_record(self) -> dict[str, Any] | None:
        """What `recipe.json` holds, or None for a new folder. Refuses one that is not a run."""
        if self.recipe.is_file():
            return _read_json(self.recipe)
        if self.path.exists() and not self.path.is_dir():
            raise UsageError(f"{self.path} is a file. {_ADVICE}")
        if self.path.exists() and any(not e.name.startswith(".") for e in self.path.iterdir()):
            raise UsageError(f"{self.path} is not empty, and is not a run folder. {_ADVICE}")
        return None


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        version = content["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path} is damaged, or is not from keras_cnnfam. {_ADVICE}") from error
    require_readable_version(str(path), version, FORMAT_VERSION)
    return content
