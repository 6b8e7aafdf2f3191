"""A model in int8 or bfloat16, watched by the same model in float32."""

import math
import threading
from pathlib import Path
from typing import Any

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.formats.runners import Runner, bfloat16_runner, litert_runner
from keras_cnnfam.serving.drift import drifts

PRECISIONS = ("float32", "bfloat16", "int8")

# Scores that move by a tenth of their length cost an ImageNet classifier a point or two.
_MOST_DRIFT = 0.1
_FIRST_CHECKED, _THEN_ONE_IN = 8, 100
_ENOUGH = 32  # images, for their mean to be held to the limit itself


class PrecisionRefused(UsageError):
    """The rougher form answers too differently. From then on, the network runs in float32."""


def at_precision(exact: Runner, file: Path, precision: str) -> Runner:
    """Return the runner of a file at a precision, given its runner in float32."""
    if precision == "float32":
        return exact
    if file.suffix.lower() != ".tflite":
        raise UsageError(f"An ONNX file runs as it is. For {precision}, give its run folder.")
    if precision == "bfloat16":
        return _Watched(bfloat16_runner(file.read_bytes())[0], exact, precision)
    from keras_cnnfam.serving.exports.int8_kernels import with_int8_kernels

    return _Watched(litert_runner(with_int8_kernels(file.read_bytes()))[0], exact, precision)


class _Watched:
    """The first images, and a few later ones, are run both ways before they are answered.

    The user's own images are the test, since what a model bears depends on what it is shown.
    """

    def __init__(self, rough: Runner, exact: Runner, precision: str) -> None:
        self._rough, self._exact, self._precision = rough, exact, precision
        self._seen, self._checked, self._total = 0, 0, 0.0
        self._lock = threading.Lock()

    def __call__(self, images: np.ndarray) -> dict[str, Any]:
        with self._lock:
            found = self._rough(images)
            if self._rough is not self._exact:
                due = [at for at, image in enumerate(images) if self._is_due(image)]
                if due:
                    picked = {name: each[due] for name, each in found.items()}
                    self._judge(drifts(picked, self._exact(images[due])))
            return found

    def _is_due(self, image: np.ndarray) -> bool:
        is_due = self._seen < _FIRST_CHECKED or self._seen % _THEN_ONE_IN == 0
        if is_due and np.ptp(image) == 0:
            return False  # A blank frame, as in a warm-up, says nothing of real ones.
        self._seen += 1
        return is_due

    def _judge(self, shares: np.ndarray) -> None:
        self._checked += len(shares)
        self._total += float(shares.sum())
        mean = self._total / self._checked
        if not mean <= _MOST_DRIFT * math.sqrt(max(1, _ENOUGH / self._checked)):
            self._rough = self._exact
            raise PrecisionRefused(
                f"In {self._precision}, this model's answers move by {mean:.0%} of their length on "
                f"{self._checked} of these images, past the limit of {_MOST_DRIFT:.0%}. "
                "Use float32."
            )
