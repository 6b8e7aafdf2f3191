"""A run's state at the end of an epoch, as one `.npz` file that holds no pickles."""

import json
import warnings
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import keras
import numpy as np

from keras_cnnfam.card import require_readable_version
from keras_cnnfam.errors import UsageError
from keras_cnnfam.files import replacing
from keras_cnnfam.training.selection import Row

FORMAT_VERSION = 1
_RECENT_KEPT = 2


@dataclass
class RunState:
    """What a run has done besides changing variables. `history` has a row for each epoch."""

    step: int = 0
    history: list[Row] = field(default_factory=list)


class Checkpoints:
    """Keeps the two newest checkpoints and the best one."""

    def __init__(
        self,
        folder: Path,
        variables: Sequence[keras.Variable],
        best_of: Callable[[Sequence[Row]], Row | None],
    ) -> None:
        self._folder, self._variables, self._best_of = folder, variables, best_of

    def save(self, state: RunState) -> None:
        arrays = {str(index): v.numpy() for index, v in enumerate(self._variables)}
        names = [variable.path for variable in self._variables]
        header = {"format_version": FORMAT_VERSION, "variables": names, "state": asdict(state)}
        with replacing(self.path(state.step)) as draft:
            np.savez(draft, header=json.dumps(header), **arrays)
        # A run that falls back to the previous checkpoint needs that one's best too.
        rows = (self._best_of(state.history), self._best_of(state.history[:-1]))
        best = {self.path(int(row["step"])) for row in rows if row}
        for old in set(self._newest_first()[_RECENT_KEPT:]) - best:
            old.unlink(missing_ok=True)

    def restore_newest(self) -> RunState | None:
        for path in self._newest_first():
            try:
                return self.restore(path)
            except (zipfile.BadZipFile, EOFError) as error:
                warnings.warn(f"Passing over the damaged {path}: {error}", stacklevel=2)
        return None

    def restore(self, path: Path) -> RunState:
        with zipfile.ZipFile(path), np.load(path, allow_pickle=False) as archive:
            header = json.loads(archive["header"].item())
            require_readable_version(str(path), header["format_version"], FORMAT_VERSION)
            arrays = [archive[str(index)] for index in range(len(header["variables"]))]
        if [array.shape for array in arrays] != [tuple(v.shape) for v in self._variables]:
            raise UsageError(f"{path} is from another model or optimiser.")
        for variable, array in zip(self._variables, arrays, strict=True):
            variable.assign(array)
        return RunState(**header["state"])

    def path(self, step: int) -> Path:
        return self._folder / f"step-{step:09d}.npz"

    def _newest_first(self) -> list[Path]:
        return sorted(self._folder.glob("step-*.npz"), reverse=True)
