"""A run's whole state between two steps, as one `.npz` file that holds no pickles."""

import io
import json
import warnings
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import keras
import numpy as np

from keras_cnnfam._support.errors import TrainingDiverged, UsageError
from keras_cnnfam._support.files import Location, matching, remove, replacing
from keras_cnnfam.formats import migrations
from keras_cnnfam.formats.records import checked, require_readable_version
from keras_cnnfam.training.selection import Row

FORMAT_VERSION = 2
_RECENT_KEPT = 2

BestOf = Callable[[Sequence[Row]], Row | None]


@dataclass
class RunState:
    """What a run has done besides changing variables. The step is also its place in the data."""

    step: int = 0
    history: list[Row] = field(default_factory=list)  # a row for each whole epoch
    partial_epoch: Row = field(default_factory=dict)  # the sums that will make the next row


class DamagedCheckpoint(Exception):
    pass


class CheckpointsInMemory:
    """For a run without a folder, which cannot resume. Keeps the best epoch's weights alone."""

    def __init__(self, variables: Sequence[keras.Variable], best_of: BestOf) -> None:
        self._variables, self._best_of = variables, best_of
        self._best: list[np.ndarray] = []

    def save(self, state: RunState) -> None:
        best = self._best_of(state.history)
        if best and best["step"] == state.step:
            self._best = [variable.numpy() for variable in self._variables]

    def restore_newest(self) -> None:
        return None

    def restore_best(self, history: Sequence[Row]) -> Row | None:
        for variable, array in zip(self._variables, self._best, strict=True):
            variable.assign(array)
        return self._best_of(history)


class Checkpoints:
    """Keeps the two newest checkpoints and the best one.

    `scaling_variables` exist only in float16, so a checkpoint may have them or not.
    """

    def __init__(
        self,
        folder: Location,
        variables: Sequence[keras.Variable],
        best_of: BestOf = lambda history: None,
        scaling_variables: Sequence[keras.Variable] = (),
        is_writer: bool = True,
    ) -> None:
        self._folder, self._variables, self._best_of = folder, variables, best_of
        self._scaling_variables, self._is_writer = scaling_variables, is_writer
        self._damaged: set[Location] = set()

    def save(self, state: RunState) -> None:
        arrays = {str(index): v.numpy() for index, v in enumerate(self._variables)}
        # Or a diverged run would push out the good checkpoints.
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise TrainingDiverged(
                f"Some weights became NaN or infinite by step {state.step}. "
                "Try a lower learning rate."
            )
        if not self._is_writer:
            return
        header = {
            "format_version": FORMAT_VERSION,
            "variables": [variable.path for variable in self._variables],
            "state": asdict(state),
            "loss_scaling": [variable.numpy().item() for variable in self._scaling_variables],
        }
        with replacing(self._path(state.step)) as draft:
            np.savez(draft, header=json.dumps(header), **arrays)
        self._prune(state)

    def restore_newest(self) -> RunState | None:
        for path in self._newest_first():
            try:
                return self._restore(path)
            except DamagedCheckpoint as error:
                warnings.warn(f"Passing over the damaged {path}: {error}", stacklevel=2)
                self._damaged.add(path)
        return None

    def restore_best(self, history: Sequence[Row]) -> Row | None:
        """Restore the best epoch whose checkpoint is whole, or change nothing and return None."""
        rows, present = list(history), self._newest_first()
        while best := self._best_of(rows):
            path = self._path(int(best["step"]))
            try:
                self._restore(path)
                return best
            except (DamagedCheckpoint, FileNotFoundError) as error:
                warnings.warn(f"Cannot keep epoch {best['epoch']}: {path}: {error}", stacklevel=2)
            rows = [r for r in rows if r is not best and self._path(int(r["step"])) in present]
        return None

    def _prune(self, state: RunState) -> None:
        for path in self._damaged - {self._path(state.step)}:
            remove(path)
        self._damaged.clear()
        # A run that falls back to the previous checkpoint needs that one's best too.
        rows = (self._best_of(state.history), self._best_of(state.history[:-1]))
        best = {self._path(int(row["step"])) for row in rows if row}
        for old in set(self._newest_first()[_RECENT_KEPT:]) - best:
            remove(old)

    def _restore(self, path: Location) -> RunState:
        header, arrays = _read(path)
        if [array.shape for array in arrays] != [tuple(v.shape) for v in self._variables]:
            raise UsageError(f"{path} is from another model or optimiser.")
        for variable, array in zip(self._variables, arrays, strict=True):
            variable.assign(array.astype(variable.dtype))
        for variable, value in zip(self._scaling_variables, header["loss_scaling"], strict=False):
            variable.assign(value)
        state = header["state"]
        return RunState(state["step"], state["history"], state["partial_epoch"])

    def _path(self, step: int) -> Location:
        return self._folder / f"step-{step:09d}.npz"

    def _newest_first(self) -> list[Location]:
        return sorted(matching(self._folder, f"step-{'[0-9]' * 9}.npz"), key=str, reverse=True)


def _read(path: Location) -> tuple[dict[str, Any], list[np.ndarray]]:
    contents = path.read_bytes()
    try:
        entry = zipfile.ZipFile(io.BytesIO(contents)).testzip()
        if entry:
            raise zipfile.BadZipFile(f"{entry} fails its checksum")
        archive = np.load(io.BytesIO(contents), allow_pickle=False)
        header = json.loads(archive["header"].item())
        require_readable_version(str(path), header["format_version"], FORMAT_VERSION)
    except (UsageError, MemoryError):
        raise
    except Exception as error:  # an altered byte in an archive's records can raise almost any type
        raise DamagedCheckpoint(error) from error
    try:
        header = migrations.of_checkpoint(
            checked(header, "checkpoint", "Its header", FORMAT_VERSION)
        )
        return header, [archive[str(index)] for index in range(len(header["variables"]))]
    except (KeyError, ValueError) as error:
        raise DamagedCheckpoint(error) from error
