"""A sweep's points as trials. Each is recorded in its own folder, which any machine may fill."""

import hashlib
import json
import re
import statistics
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from keras_cnnfam._support.errors import UsageError, require_int
from keras_cnnfam._support.files import remove, write_json
from keras_cnnfam.data.opening import load
from keras_cnnfam.data.readers.locating import DataLike, reference
from keras_cnnfam.data.split import Opened
from keras_cnnfam.data.splits.kin import examined
from keras_cnnfam.data.splits.scoring import require_scored
from keras_cnnfam.data.splits.training import first_dealt, for_training
from keras_cnnfam.experiments.folder import ExperimentFolder, describe
from keras_cnnfam.experiments.runner import Fault, Runner, Trial
from keras_cnnfam.experiments.sweeps.grids import Point
from keras_cnnfam.experiments.sweeps.space import Space
from keras_cnnfam.formats.records import read_record, versioned
from keras_cnnfam.graph.measuring import measure
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.training.options import Options
from keras_cnnfam.training.run import Run, make_engine
from keras_cnnfam.training.run_folder import RunFolder

Row = dict[str, Any]

_LONGEST_NAME = 60


class Points(Runner):
    def __init__(
        self,
        space: Space,
        folder: ExperimentFolder,
        data: DataLike | None,
        seeds: int,
        options: Options,
        verbose: bool,
    ) -> None:
        require_int("seeds", seeds)
        self._space, self._folder, self._verbose = space, folder, verbose
        self._engine = make_engine(options)
        # The machines of one cluster train each point together, so none may lock the others out.
        super().__init__(folder.path if self._engine.workers == 1 else None)
        self._seeds = range(0 if data is None else seeds)
        self._waiting: list[Trial] = []
        self._data, self.source = "", None
        if data is not None:
            skips = str(space.shared.get("data.skip_unreadable")).lower() == "true"
            self._data, group = reference(data), space.shared.get("data.group")
            exclude = space.shared.get("data.exclude", ())
            self.source = load(
                data, skip_unreadable=skips, boxes=False, group=group, exclude=exclude
            )
            self._opened = examined(Opened.of(self.source))
            require_scored(for_training(self._opened, holdout=0))

    def complete(self, share: tuple[int, int] = (1, 1)) -> list[Row]:
        """Do what is left of one share of the points. Give a row for every point, done or not."""
        _require_share(share)
        self._begin()
        index, count = share
        self._waiting = [
            Trial(number, point, key=self.folder_of(point).name)
            for number, point in list(enumerate(self._space.points))[index - 1 :: count]
            if self._row(point)["status"] != "done"
        ]
        self._work()
        return [self._row(point) for point in self._space.points]

    def folder_of(self, point: Point) -> Path:
        digest = hashlib.sha256(json.dumps(point, sort_keys=True).encode()).hexdigest()[:8]
        name = re.sub(r"[^\w.=-]+", "_", describe(dict(sorted(point.items()))), flags=re.ASCII)
        return self._folder.path / "points" / f"{name[:_LONGEST_NAME]}-{digest}"

    def _begin(self) -> None:
        space = self._space
        images = None if self.source is None else first_dealt(self._opened).fingerprint()[:16]
        settings = {"sweep": space.name, "data": images, "recipe": space.recipe_record}
        self._folder.begin(settings | {key: str(value) for key, value in space.shared.items()})
        # A sweep that began without held-out images goes on so, to keep its points comparable.
        records = map(read_record, self._folder.path.glob("points/*/seed-0/recipe.json"))
        if not all(record["recipe"]["data"]["holdout"] for record in records):
            space.holdout = 0.0

    def _has_work(self) -> bool:
        return bool(self._waiting)

    def _claim_next(self, held: ExitStack) -> Trial | None:
        for trial in self._waiting:
            if self._lock(trial.key, held):
                self._waiting.remove(trial)
                return trial
        return None

    def _attempt(self, trial: Trial) -> Trial:
        try:
            # Another worker may have done it while this one waited.
            if self._row(trial.choices)["status"] != "done":
                self._measure_and_train(trial.choices)
        except OSError as error:
            raise Fault(error) from None  # All points read the same data, and write to one disk.
        return replace(trial, status="done")

    def _record(self, trial: Trial) -> None:
        if trial.error is not None:
            failure = versioned({"error": trial.error})
            write_json(self.folder_of(trial.choices) / "error.json", failure)

    def _measure_and_train(self, point: Point) -> None:
        space, folder = self._space, self.folder_of(point)
        if self._verbose:
            print(f"== {describe(point)}", flush=True)
        remove(folder / "error.json")
        if not (folder / "cost.json").exists():
            cost = measure(space.build(point, self.source))
            write_json(folder / "cost.json", versioned({"point": point, "cost": cost}))
        for seed in self._seeds:
            recipe = space.recipe(point, self._data, self.source, self._engine.replicas)
            recipe = apply_overrides(recipe, {"seed": seed})
            run = Run(self._engine, self._verbose, exports=False)
            task = space.task(point)
            data = self._opened if task.targets == self._opened.kind else self.source
            run.carry_out(recipe, task, data, folder / f"seed-{seed}")

    def _row(self, point: Point) -> Row:
        folder, row = self.folder_of(point), dict(point)
        is_measured = (folder / "cost.json").exists()
        if is_measured:
            row |= read_record(folder / "cost.json")["cost"]
        results = [RunFolder(folder / f"seed-{seed}").finished_metrics() for seed in self._seeds]
        if is_measured and all(results):
            for key in ("val_top1", "top1"):
                scores = [each[key] for each in results if each and each[key] is not None]
                if scores:
                    spread = statistics.stdev(scores) if len(scores) > 1 else None
                    row |= {key: statistics.fmean(scores), f"{key}_std": spread}
            return row | {"status": "done"}
        if (folder / "error.json").exists():
            return row | {"status": "failed", "error": read_record(folder / "error.json")["error"]}
        return row | {"status": "waiting"}


def _require_share(share: tuple[int, int]) -> None:
    for number in share:
        require_int("Each number of share", number)
    if len(share) != 2 or share[0] > share[1]:
        raise UsageError(f"share is (this machine's number from 1, the machines); got {share}.")
