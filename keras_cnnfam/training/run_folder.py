"""The folder that a run writes, and the rule that it belongs to that run alone."""

import json
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any, Self

from keras_cnnfam._support import locking
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import (
    Location,
    PathLike,
    locate,
    remove,
    remove_drafts,
    write_json,
)
from keras_cnnfam.formats.card import require_readable_version
from keras_cnnfam.formats.keras_file import MODEL_FILE
from keras_cnnfam.recipes.schema import Recipe, flatten_settings

FORMAT_VERSION = 1
_ADVICE = "Choose another folder."
# The data may have moved, and `check_data` compares the images themselves. Accumulation makes up
# for a change of devices.
_FREE_TO_CHANGE = {"data.source", "accumulation"}
# What a run did that was recorded before these settings existed.
_ONCE_IMPLIED = {"synchronized_bn": False, "transfer.stages": None, "transfer.body_lr": None}
# A network file system may show another machine's new file this late.
_LONGEST_CACHE_SECONDS = 60


class RunFolder:
    """A writer enters it as a context, at whose end its claim is given up."""

    def __init__(self, path: PathLike | Location) -> None:
        self.path = locate(path)
        self.recipe = self.path / "recipe.json"
        self.metrics = self.path / "metrics.json"
        self.history = self.path / "history.csv"
        self.curves = self.path / "curves.png"
        self.checkpoints = self.path / "checkpoints"
        self.model = self.path / MODEL_FILE
        self.last_good_model = self.path / "last_good.keras"
        self.saved_model = self.path / "saved_model"
        self.tensorboard = self.path / "tensorboard"
        self._lock = self.path / ".lock"
        self._claim: ExitStack | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._claim is not None:
            self._claim.close()
            self._claim = None
            # Only now is it safe to delete: whoever gets the lock next will write nothing.
            if self.metrics.exists():
                remove(self._lock)

    def claim(self) -> None:
        """Become the one process that writes here, or refuse."""
        if self._claim is None:
            claim = ExitStack()
            claim.enter_context(locking.claim(self._lock))
            self._claim = claim

    def check_recipe(self, recipe: Recipe) -> None:
        """Refuse a folder that holds anything but a run of this recipe."""
        stored = self.stored_record()
        if stored is None:
            return
        before = _ONCE_IMPLIED | flatten_settings(stored["recipe"])
        now = json.loads(json.dumps(recipe.settings()))
        keys = {*before, *(key for key in now if key.startswith("model_args."))} - _FREE_TO_CHANGE
        refuse_changes(self.path, before, now, keys)

    def check_data(self, data: Mapping[str, Any]) -> None:
        stored = self.stored_record()
        if stored is not None and stored["data"] != data:
            before, now = stored["data"].get("task", {}), data.get("task", {})
            refuse_changes(self.path, before, now, {*before, *now})
            source = stored["recipe"]["data"]["source"]
            raise UsageError(f"{self.path} holds a run on other data ({source}). {_ADVICE}")

    def begin(self, recipe: Recipe, data: Mapping[str, Any], setting: Mapping[str, Any]) -> None:
        """Claim the folder and record the run, or that it resumes on other devices or versions."""
        self.claim()
        # Another run may have been here while this one was reading its data.
        self.check_recipe(recipe)
        self.check_data(data)
        if self.metrics.exists():
            raise UsageError(f"Another process has just finished this run in {self.path}.")
        remove_drafts(self.path)
        remove_drafts(self.checkpoints)
        record = self.stored_record()
        if record is None:
            record = self.versioned({"recipe": asdict(recipe), "data": data, **setting})
            write_json(self.recipe, record)
        latest = record.get("resumed_with", [record])[-1]
        if any(latest.get(key) != value for key, value in setting.items()):
            record.setdefault("resumed_with", []).append(setting)
            write_json(self.recipe, record)

    def await_record(self, seconds: float) -> None:
        """For a worker, once the chief has begun the run."""
        deadline = time.monotonic() + min(seconds, _LONGEST_CACHE_SECONDS)
        while not self.recipe.exists():
            if time.monotonic() > deadline:
                raise UsageError(
                    f"This worker does not see the chief's {self.recipe}. All workers need the "
                    "same run folder, on a shared disk or in a bucket."
                )
            time.sleep(0.5)

    def finish(self, metrics: Mapping[str, Any]) -> None:
        """Written last: a folder with metrics is a finished run."""
        write_json(self.metrics, metrics)

    @staticmethod
    def versioned(content: Mapping[str, Any]) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **content}

    def finished_metrics(self) -> dict[str, Any] | None:
        return read_record(self.metrics) if self.metrics.exists() else None

    def stored_record(self) -> dict[str, Any] | None:
        """What `recipe.json` holds, or None for a new folder. Refuses one that is not a run."""
        if self.recipe.is_file():
            return read_record(self.recipe)
        if self.path.exists() and not self.path.is_dir():
            raise UsageError(f"{self.path} is a file. {_ADVICE}")
        if self.path.exists() and any(not e.name.startswith(".") for e in self.path.iterdir()):
            raise UsageError(f"{self.path} is not empty, and is not a run folder. {_ADVICE}")
        return None


def refuse_changes(
    folder: Location, before: Mapping[str, Any], now: Mapping[str, Any], keys: Iterable[str]
) -> None:
    changes = [
        f"{key} was {before.get(key)!r}, is {now.get(key)!r}"
        for key in sorted(keys)
        if before.get(key) != now.get(key)
    ]
    if changes:
        raise UsageError(f"{folder} holds a different run: {'; '.join(changes)}. {_ADVICE}")


def read_record(path: Location) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        version = content["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path} is damaged, or is not from keras_cnnfam. {_ADVICE}") from error
    require_readable_version(str(path), version, FORMAT_VERSION)
    return content
