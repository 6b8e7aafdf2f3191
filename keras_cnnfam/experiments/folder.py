"""The folder of an experiment that has several runs, and its table of results."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import PathLike, locate, replacing, write_json
from keras_cnnfam._support.own_tables import replacing_table
from keras_cnnfam._support.tables import write_csv
from keras_cnnfam.formats import migrations
from keras_cnnfam.formats.records import read_record, refuse_changes, versioned, wrong_folder

Results = dict[str, Any]


def describe(choices: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in choices.items()) or "as it is"


class ExperimentFolder:
    def __init__(self, out: PathLike, kind: str) -> None:
        """Check that the folder holds nothing else. Nothing is written before `begin`."""
        path = locate(out)
        if not isinstance(path, Path):
            raise UsageError(f"{kind} needs a folder on a local or mounted disk; got {out}.")
        self.path, self._kind, self._record = path, kind, path / "cnnfam-experiment.json"
        # First, since another worker may be beginning here just now.
        is_used = path.is_file() or any(not entry.name.startswith(".") for entry in path.glob("*"))
        if self._record.exists():
            refuse_changes(path, read_record(self._record), {"kind": kind}, ["kind"])
        elif is_used:
            raise wrong_folder(path, f"is not empty, and is not from {kind}")

    def begin(self, settings: Mapping[str, Any]) -> None:
        """Record what all its runs share, or refuse if that has changed."""
        now = json.loads(json.dumps(settings))
        if self._record.exists():
            before = migrations.of_experiment(read_record(self._record)["settings"])
            refuse_changes(self.path, before, now, {*before, *now})
        else:
            write_json(self._record, versioned({"kind": self._kind, "settings": now}))

    def finished_results(self) -> Results | None:
        path = self.path / "results.json"
        return read_record(path) if path.exists() else None

    def finish(self, results: Results, figure: Figure) -> Results:
        """Write the results as CSV, JSON and a plot. `results["rows"]` is the table."""
        if not self._record.exists():
            self.begin({})
        columns = list(dict.fromkeys(key for row in results["rows"] for key in row))
        with replacing_table(self.path / "results.csv") as draft:
            write_csv(draft, columns, (map(row.get, columns) for row in results["rows"]))
        with replacing(self.path / "results.png") as draft:
            figure.savefig(draft, dpi=110)
        write_json(self.path / "results.json", results := versioned(results))
        return json.loads(json.dumps(results))
