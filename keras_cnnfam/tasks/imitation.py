"""How near a student comes to its teacher. Each way is a task whose "target" is the teacher's."""

from typing import Any

import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from keras_cnnfam.data.split import Example, Split
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.scoring import Collected, Evaluator, Figures, Score


class SoftScores(Task, is_a_part=True):
    """Softened class scores (Hinton et al. 2015)."""

    score = Score("agreement", is_fraction=True)

    def __init__(self, temperature: float) -> None:
        self._temperature = temperature

    def losses(self, batch: Any, outputs: Any) -> Figures:
        logits = (_log(batch["target"]), outputs[0])
        teachers, students = (ops.log_softmax(x / self._temperature) for x in logits)
        divergence = ops.sum(ops.exp(teachers) * (teachers - students), -1)
        # Softening shrinks the gradient by the temperature's square.
        return {"divergence": self._temperature**2 * divergence}

    def evaluator(self, split: Split) -> Evaluator:
        def score(wanted: np.ndarray, found: np.ndarray) -> Figures:
            (losses,) = self.losses({"target": wanted}, [_log(found)]).values()
            agreement = np.mean(wanted.argmax(1) == found.argmax(1))
            return {"loss": float(ops.mean(losses)), self.score.name: float(agreement)}

        return Collected("probabilities", score)


class Distance(Task, is_a_part=True):
    """Any vectors, by squared distance in units of `scale`."""

    score = Score("explained_variance", is_fraction=True)

    def __init__(self, scale: ArrayLike = 1.0) -> None:
        self._scale = np.asarray(scale, np.float32)

    def losses(self, batch: Example, outputs: Any) -> Figures:
        return {"distance": ops.sum(ops.square((batch["target"] - outputs) / self._scale), -1)}

    def evaluator(self, split: Split) -> Evaluator:
        def score(wanted: np.ndarray, found: np.ndarray) -> Figures:
            distance = float(np.square((wanted - found) / self._scale).sum(-1).mean())
            spread = max(float((wanted / self._scale).var(axis=0).sum()), 1e-30)
            return {"loss": distance, self.score.name: 1 - distance / spread}

        return Collected("outputs", score)


def _log(probabilities: Any) -> Any:
    return ops.log(ops.maximum(probabilities, 1e-30))
