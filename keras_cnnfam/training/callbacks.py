"""Keras callbacks that the trainer uses."""

import io
import math
import sys
import time
from typing import Any

import keras
import numpy as np
from tqdm.auto import tqdm

from keras_cnnfam._support import waiting
from keras_cnnfam._support.errors import TrainingDiverged, require_int
from keras_cnnfam._support.tables import describe_score
from keras_cnnfam.layers import drop_path
from keras_cnnfam.layers.nesting import leaf_layers

Logs = dict[str, Any]

_UNSAID = ("learning_rate", "images_per_second", "unfrozen")
_SHARES = ("_iou", "accuracy", "_ap", "recall_at_1", "mean_within", "top1")


class _Discard(io.TextIOBase):
    def write(self, text: str) -> int:
        return len(text)


class Progress(keras.callbacks.Callback):
    """A callback that shows one bar for the whole run, and a line for each epoch.

    The bar has the images a second and the time left. Use it with `fit(verbose=0)`.

    Args:
        batch_size: Images in a step.

    Example:
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        x, y = np.ones((8, 4)), np.ones(8)
        model.fit(x, y, batch_size=4, verbose=0, callbacks=[cf.training.Progress(4)])
    """

    def __init__(self, batch_size: int) -> None:
        require_int("batch_size", batch_size)
        super().__init__()
        self.batch_size = batch_size
        self._bar: Any = None

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._steps_done, self._logged_at = 0, time.monotonic()
        if self._bar is None:
            self._is_log = waiting.is_logging()
            steps = self.params.get("steps") or 0
            total = self.params.get("total_steps") or steps * self.params["epochs"]
            first_step = self.params.get("first_step", epoch * steps)
            self._steps_done = first_step - epoch * steps
            self._bar = tqdm(
                total=total * self.batch_size or None,
                initial=first_step * self.batch_size,
                unit=" images",
                smoothing=0.05,
                leave=False,
                # A log file gets the bar as a line now and then, rather than an animation.
                file=_Discard() if self._is_log else sys.stderr,
                bar_format="{l_bar}{bar}| {rate_noinv_fmt}{postfix}",
            )
        self._extra_images = self._extra_work_after(epoch) * self.batch_size
        self._bar.set_description(f"Epoch {epoch + 1}/{self.params['epochs']}", refresh=False)

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        loss = (logs or {}).get("loss", math.nan)
        self._bar.set_postfix_str(f"{self._time_left()} left, loss {loss:.3f}", refresh=False)
        self._bar.update((batch + 1 - self._steps_done) * self.batch_size)
        self._steps_done = batch + 1
        is_due = time.monotonic() - self._logged_at > waiting.SECONDS_BETWEEN_LOG_LINES
        if self._is_log and is_due:
            print(self._bar, flush=True)
            self._logged_at = time.monotonic()

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        # The trainer's logs have the rate, and those of a user's own fit() do not.
        logs = {"images_per_second": self._bar.format_dict["rate"], **(logs or {})}
        tqdm.write(f"Epoch {epoch + 1}/{self.params['epochs']}: {_describe(logs)}")
        sys.stdout.flush()

    def on_train_end(self, logs: Logs | None = None) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _extra_work_after(self, epoch: int) -> float:
        """Return what the later epochs' larger images add, in steps of this epoch."""
        sides = self.params.get("sides", ())
        return sum(self.params["steps"] * ((x / sides[epoch]) ** 2 - 1) for x in sides[epoch:])

    def _time_left(self) -> str:
        rate, total = self._bar.format_dict["rate"], self._bar.total
        if not (rate and total):
            return "?"
        return str(tqdm.format_interval((total - self._bar.n + self._extra_images) / rate))


def _describe(logs: Logs) -> str:
    """Return the figures by set. The terms of the loss and the rate are left to history.csv."""
    sets: dict[str, list[str]] = {"": [], "val_": [], "test_": []}
    for key, value in logs.items():
        prefix = next(x for x in reversed(sets) if key.startswith(x))
        name = key.removeprefix(prefix)
        if np.ndim(value) == 0 and name not in _UNSAID and not name.endswith("_loss"):
            shown = f"{value:.1%}" if f"_{name}".endswith(_SHARES) else f"{value:.4g}"
            sets[prefix].append(f"{describe_score(name)} {shown}")
    leads = zip(("", "validation ", "test "), sets.values(), strict=True)
    line = "; ".join(lead + ", ".join(figures) for lead, figures in leads if figures)
    return line + (f" ({rate:,.1f} images/s)" if (rate := logs.get("images_per_second")) else "")


class StopOnNaN(keras.callbacks.Callback):
    """A callback that stops training when the loss or a weight is no longer finite.

    It puts back the weights of the last good epoch, then raises `TrainingDiverged`, an
    `ArithmeticError`. List it before any callback that saves the model.

    Example:
        callbacks = [cf.training.StopOnNaN(), keras.callbacks.ModelCheckpoint("m.keras")]
    """

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._good_weights = self.model.get_weights()

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._epoch = epoch

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        loss = (logs or {}).get("loss", 0.0)
        if not math.isfinite(loss):
            self._stop(f"The loss became {loss} at step {batch + 1} of epoch {self._epoch + 1}.")

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        # A ReLU can hide NaN weights from the loss.
        weights = self.model.get_weights()
        if not all(np.isfinite(weight).all() for weight in weights):
            self._stop(f"Some weights became NaN or infinite in epoch {epoch + 1}.")
        self._good_weights = weights

    def _stop(self, cause: str) -> None:
        self.model.set_weights(self._good_weights)
        raise TrainingDiverged(f"{cause} Try a lower learning rate.")


class DropPathSchedule(keras.callbacks.Callback):
    """A callback that raises NASNet's drop-path linearly from 0 to its full rate over the run.

    Without it the rate is full from the start. Other models are left alone.

    Example:
        callbacks = [cf.training.DropPathSchedule()]
    """

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._has_layers = bool(self._scheduled_layers())
        self._progress: int | None = None

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._epoch = epoch

    def on_train_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        if not self._has_layers:
            return
        # Where an epoch's length is unknown, the rate rises once an epoch.
        steps = self.params.get("steps") or 1
        total = self.params.get("total_steps") or steps * self.params["epochs"]
        progress = drop_path.PROGRESS_STEPS * (self._epoch * steps + batch % steps) // total
        if progress != self._progress:
            self._progress = progress
            # Looked up anew: asking for the model makes the JAX backend reread its variables.
            for layer in self._scheduled_layers():
                layer.set_progress(progress)

    def _scheduled_layers(self) -> list[drop_path.Dropout]:
        return [layer for layer in leaf_layers(self.model) if isinstance(layer, drop_path.Dropout)]
