"""Working through a sweep's points. Each has a folder, which any machine may fill."""

import hashlib
import json
import re
import statistics
from pathlib import Path
from typing import Any

import keras

from keras_cnnfam import data as sources
from keras_cnnfam._support.errors import UsageError, require_int
from keras_cnnfam._support.files import remove, write_json
from keras_cnnfam.data.sources import DataLike, as_data, reference
from keras_cnnfam.experiments.folder import ExperimentFolder
from keras_cnnfam.experiments.sweeps.grids import Point
from keras_cnnfam.experiments.sweeps.measuring import measure
from keras_cnnfam.experiments.sweeps.space import Space
from keras_cnnfam.formats.records import read_record, versioned
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.training.options import Options
from keras_cnnfam.training.run import Run, make_engine
from keras_cnnfam.training.run_folder import RunFolder

Row = dict[str, Any]

_LONGEST_NAME = 60


class Points:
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
        self._seeds = range(0 if data is None else seeds)
        self._data, self.source = "", None
        if data is not None:
            skips = str(space.shared.get("data.skip_unreadable")).lower() == "true"
            data = as_data(data)
            self._data = reference(data)
            self.source = sources.load(data, skip_unreadable=skips, boxes=False)

    def begin(self) -> None:
        images = None if self.source is None else self.source.train.fingerprint()[:16]
        shared = {key: str(value) for key, value in self._space.shared.items()}
        self._folder.begin(
            {
                "sweep": self._space.name,
                "data": images,
                "recipe": self._space.recipe_record,
                **shared,
            }
        )
        records = map(read_record, self._folder.path.glob("points/*/seed-0/recipe.json"))
        if not all(record["recipe"]["data"]["holdout"] for record in records):
            self._space.holdout = 0.0  # as it began, so that its points stay comparable

    def complete(self, share: tuple[int, int] = (1, 1)) -> list[Row]:
        """Do what is left of one share of the points. Give a row for every point, done or not."""
        index, count = share
        for point in self._space.points[index - 1 :: count]:
            if self._row(point)["status"] == "done":
                continue
            if self._verbose:
                print(f"== {describe(point)}", flush=True)
            failure = self.folder_of(point) / "error.json"
            remove(failure)
            try:
                self._carry_out(point)
            except OSError:
                raise  # a full disk would fail the rest too
            except Exception as error:
                cause = " ".join(str(error).split())[:500] or type(error).__name__
                write_json(failure, versioned({"error": cause}))
        return [self._row(point) for point in self._space.points]

    def folder_of(self, point: Point) -> Path:
        digest = hashlib.sha256(json.dumps(point, sort_keys=True).encode()).hexdigest()[:8]
        name = re.sub(r"[^\w.=-]+", "_", describe(dict(sorted(point.items()))), flags=re.ASCII)
        return self._folder.path / "points" / f"{name[:_LONGEST_NAME]}-{digest}"

    def _carry_out(self, point: Point) -> None:
        space, folder = self._space, self.folder_of(point)
        if not (folder / "cost.json").exists():
            cost = measure(space.build(point, self.source))
            write_json(folder / "cost.json", versioned({"point": point, "cost": cost}))
        for seed in self._seeds:
            recipe = space.recipe(point, self._data, self.source, self._engine.replicas)
            recipe = apply_overrides(recipe, {"seed": seed})
            keras.utils.set_random_seed(seed)
            run = Run(self._engine, self._verbose, exports=False)
            run.carry_out(recipe, space.task(point), self.source, folder / f"seed-{seed}")

    def _row(self, point: Point) -> Row:
        folder, row = self.folder_of(point), dict(point)
        is_measured = (folder / "cost.json").exists()
        if is_measured:
            row |= read_record(folder / "cost.json")["cost"]
        results = [RunFolder(folder / f"seed-{seed}").finished_metrics() for seed in self._seeds]
        if is_measured and all(results):
            for key in ("val_top1", "top1"):
                if scores := [x[key] for x in results if x and x[key] is not None]:
                    spread = statistics.stdev(scores) if len(scores) > 1 else None
                    row |= {key: statistics.fmean(scores), f"{key}_std": spread}
            return row | {"status": "done"}
        if (folder / "error.json").exists():
            return row | {"status": "failed", "error": read_record(folder / "error.json")["error"]}
        return row | {"status": "waiting"}


def describe(point: Point) -> str:
    return ", ".join(f"{key}={value}" for key, value in point.items()) or "as it is"


def require_share(share: tuple[int, int]) -> None:
    for number in share:
        require_int("Each number of share", number)
    if len(share) != 2 or share[0] > share[1]:
        raise UsageError(f"share is (this machine's number from 1, the machines); got {share}.")
