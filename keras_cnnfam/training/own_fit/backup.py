"""The trainer's checkpoints, for a user's own `fit()`."""

import contextlib
from typing import Any

import keras
import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import PathLike, locate, remove_drafts
from keras_cnnfam.training.checkpoints import Checkpoints, RunState
from keras_cnnfam.training.selection import Row


class Backup(keras.callbacks.Callback):
    """A callback that saves a checkpoint after each epoch, so that `fit()` can resume.

    It holds the optimiser and the random state too, and a kill never leaves half of one. Call
    `restore(model)` before `fit()`, and pass what it returns as `initial_epoch`.

    Args:
        folder: Holds the two newest checkpoints, and nothing else.

    Example:
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        x, y = np.ones((8, 4)), np.ones(8)
        backup = cf.training.Backup("backups")
        model.fit(x, y, epochs=2, initial_epoch=backup.restore(model), callbacks=[backup])
    """

    def __init__(self, folder: PathLike) -> None:
        super().__init__()
        self._folder, self._state = locate(folder), RunState()
        self._checkpoints: Checkpoints | None = None

    @property
    def history(self) -> list[Row]:
        """The logs of every epoch so far, those before a restart too."""
        return self._state.history

    def restore(self, model: keras.Model) -> int:
        """Load the newest whole checkpoint, if any, and return the number of epochs done."""
        if getattr(model, "optimizer", None) is None:
            raise UsageError("Compile the model before restoring it.")
        if not model.optimizer.built:
            with self._scope_of(model):
                model.optimizer.build(model.trainable_weights)
        metrics = set(map(id, model.metrics_variables))
        variables = [v for v in model.variables if id(v) not in metrics]
        self._checkpoints = Checkpoints(self._folder, [*variables, *model.optimizer.variables])
        self._state = self._checkpoints.restore_newest() or RunState()
        remove_drafts(self._folder)
        return len(self.history)

    def on_epoch_begin(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        if self._checkpoints is None or epoch != len(self.history):
            raise UsageError("Call fit() with initial_epoch=backup.restore(model).")

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        assert self._checkpoints is not None
        figures = {key: float(value) for key, value in (logs or {}).items() if np.ndim(value) == 0}
        # Asking for the model makes the JAX backend write its state back into the variables.
        self._state.step = int(self.model.optimizer.iterations.numpy())
        self.history.append({"epoch": epoch + 1, "step": self._state.step, **figures})
        self._checkpoints.save(self._state)

    @staticmethod
    def _scope_of(model: keras.Model) -> Any:
        if keras.config.backend() == "tensorflow":
            return model.distribute_strategy.scope()
        return contextlib.nullcontext()
