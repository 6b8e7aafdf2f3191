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
    DRAFT_PREFIX,
    NO_ROOM,
    PathLike,
    locate,
    matching,
    reaching,
    remove,
    remove_drafts,
    write_json,
)
from keras_cnnfam.data.account import count_and_list
from keras_cnnfam.data.splits import manifest
from keras_cnnfam.formats import migrations, records, unseen_results
from keras_cnnfam.formats.keras_file import MODEL_FILE
from keras_cnnfam.recipes.schema import ARGUMENTS, Recipe, flatten_settings

# The data may have moved, and `check_data` compares the images themselves. Accumulation makes up
# for a change of devices.
FREE_TO_CHANGE = {"data.source", "data.skip_unreadable", "data.exclude", "accumulation"}
# A network file system may show another machine's new file this late.
_LONGEST_CACHE_SECONDS = 60


class RunFolder:
    """A writer enters it as a context, at whose end its claim is given up."""

    def __init__(self, path: PathLike) -> None:
        self.path = locate(path)
        self.recipe = self.path / "recipe.json"
        self.metrics = self.path / "metrics.json"
        self.images = self.path / records.IMAGES_FILE
        self.history = self.path / "history.csv"
        self.curves = self.path / records.CURVES_FILE
        self.examples = self.path / "examples.jpg"
        self.review = self.path / "review.html"
        self.doubtful_labels = self.path / "doubtful_labels.csv"
        self.near_copies = self.path / "near_copies.csv"
        self.unseen_results = self.path / unseen_results.FILE
        self.checkpoints = self.path / "checkpoints"
        self.model = self.path / MODEL_FILE
        self.last_good_model = self.path / "last_good.keras"
        self.saved_model = self.path / "saved_model"
        self.tensorboard = self.path / "tensorboard"
        self._lock = self.path / ".lock"
        self._claim: ExitStack | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._claim is not None:
            self._claim.close()
            self._claim = None
            # Only now is it safe to delete: whoever gets the lock next will write nothing.
            if self.metrics.exists():
                remove(self._lock)
        if isinstance(error, OSError) and error.errno in NO_ROOM:
            raise OSError(
                error.errno,
                f"There is no room to write {self.path}. Its checkpoints so far are whole; free "
                "some space, and the same command resumes",
            ) from error

    def claim(self) -> None:
        """Become the one process that writes here, or refuse."""
        if self._claim is None:
            claim = ExitStack()
            claim.enter_context(locking.claim(self._lock))
            self._claim = claim

    def stored_settings(self) -> dict[str, Any]:
        """Return the recipe of the run that is here by dotted key, or nothing for a new folder."""
        stored = self.stored_record()
        return migrations.of_settings(flatten_settings(stored["recipe"])) if stored else {}

    def check_recipe(self, recipe: Recipe) -> None:
        """Refuse a folder that holds anything but a run of this recipe."""
        before = self.stored_settings()
        if not before:
            return
        now = json.loads(json.dumps(recipe.settings()))
        keys = {*before, *(key for key in now if key.startswith(ARGUMENTS))} - FREE_TO_CHANGE
        self.refuse_changes(before, now, keys)

    def refuse_changes(
        self, before: Mapping[str, Any], now: Mapping[str, Any], keys: Iterable[str]
    ) -> None:
        try:
            records.refuse_changes(self.path, before, now, keys)
        except UsageError as error:
            if not self.metrics.exists():
                raise
            hint = f"To train it further there, give finetune --weights {self.path}"
            raise UsageError(f"{error} {hint}") from None

    def listed_images(self) -> manifest.Manifest | None:
        return records.read_record(self.images) if self.images.exists() else None

    def check_data(self, data: Mapping[str, Any], changes: Mapping[str, list[str]]) -> None:
        """Refuse a folder that holds a run on other data. `changes` are those of its files."""
        stored = self.stored_record()
        if stored is None or (before := stored["data"]) == data:
            return
        tasks = before.get("task") or {}, data.get("task", {})
        records.refuse_changes(self.path, *tasks, {*tasks[0], *tasks[1]})
        cause = manifest.describe_differences(changes) or _describe_difference(before, data)
        cause = f"holds a run on other data ({stored['recipe']['data']['source']}): {cause}"
        if [*changes] == ["gone or changed"]:
            raise UsageError(f"{self.path} {cause}. {manifest.ADVICE}")
        raise records.wrong_folder(self.path, cause)

    def reopen(self) -> None:
        """Make a finished run unfinished, so that its model is made again from its checkpoints."""
        if not matching(self.checkpoints, "step-*.npz"):
            raise records.wrong_folder(self.model, "is damaged or missing, and has no checkpoints")
        self.claim()
        remove(self.metrics)

    def begin(
        self,
        recipe: Recipe,
        data: Mapping[str, Any],
        setting: Mapping[str, Any],
        files: manifest.Manifest,
    ) -> None:
        """Claim the folder and record the run, or that it resumes on other devices or versions."""
        self.claim()
        # Another run may have been here while this one was reading its data.
        self.check_recipe(recipe)
        self.check_data(data, {})
        if self.metrics.exists():
            raise UsageError(f"Another process has just finished this run in {self.path}.")
        remove_drafts(self.path)
        remove_drafts(self.checkpoints)
        record = self.stored_record()
        if record is None:
            record = records.versioned({"recipe": asdict(recipe), "data": data, **setting})
            write_json(self.recipe, record)
        if files and not self.images.exists():
            write_json(self.images, records.versioned(files))
        latest = (record.get("resumed_with") or [record])[-1]
        if any(latest.get(key) != value for key, value in setting.items()):
            record["resumed_with"] = [*(record.get("resumed_with") or ()), setting]
            write_json(self.recipe, record)

    def await_record(self, seconds: float) -> None:
        """Wait until a worker can see the record that the chief has written."""
        deadline = time.monotonic() + min(seconds, _LONGEST_CACHE_SECONDS)
        while not self.recipe.exists():
            if time.monotonic() > deadline:
                raise UsageError(
                    f"This worker does not see the chief's {self.recipe}. All workers need the "
                    "same run folder, on a shared disk or in a bucket."
                )
            time.sleep(0.5)

    def finish(self, metrics: Mapping[str, Any]) -> None:
        """Mark the run as finished, by writing its metrics. Its model must be saved."""
        write_json(self.metrics, metrics)

    def tidy(self, keeps_checkpoints: bool) -> None:
        """Delete what a finished run has no use for. A folder that is tidy is not written to."""
        drafts = [x for y in (self.path, self.checkpoints) for x in matching(y, f"{DRAFT_PREFIX}*")]
        checkpoints = [] if keeps_checkpoints else matching(self.checkpoints, "step-*.npz")
        if drafts or checkpoints or self._lock.exists():
            self.claim()
            for each in (*drafts, *checkpoints):
                remove(each)

    def finished_metrics(self) -> dict[str, Any] | None:
        return records.read_record(self.metrics) if self.metrics.exists() else None

    def stored_record(self) -> dict[str, Any] | None:
        """Return what `recipe.json` holds, or None for a new folder.

        Refuses one that is not a run.
        """
        with reaching(self.path):
            if self.recipe.is_file():
                return records.read_record(self.recipe)
        if self.path.exists() and not self.path.is_dir():
            raise records.wrong_folder(self.path, "is a file")
        if self.path.exists() and any(not e.name.startswith(".") for e in self.path.iterdir()):
            raise records.wrong_folder(self.path, "is not empty, and is not a run folder")
        return None


def _describe_difference(before: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    names = {*(before.get("class_names") or ())} ^ {*now.get("class_names", ())}
    if names:
        return f"only one has {count_and_list(sorted(names), 'class(es)')}"
    for role in manifest.ROLES:
        old, new = (each.get(role) or {"images": 0} for each in (before, now))
        if old["images"] != new["images"]:
            return f"its {role} set had {old['images']:,} images, and has {new['images']:,}"
    roles = [role for role in manifest.ROLES if before.get(role) != now.get(role)]
    return f"the pixels, labels or order differ in the {' and '.join(roles) or 'class'} set(s)"
