"""What a student copies from its teacher. Each kind is a task whose "target" is the teacher's."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.split import Split
from keras_cnnfam.graph.endings import ending
from keras_cnnfam.graph.tracing import trace
from keras_cnnfam.tasks.classification.task import Classification
from keras_cnnfam.tasks.scoring import Collected, Evaluator, Figures, Score


class SoftScores(Classification):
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


def embedder_of(teacher: keras.Model) -> keras.Model:
    """A classifier's embedding is what its last kernel reads. Any other model's is its output."""
    if ending(teacher) not in ("softmax", "sigmoid"):
        return teacher
    traced = trace(teacher)
    steps = [step for step in traced.steps if hasattr(step.operation, "kernel")]
    if not steps:
        raise UsageError(f"{teacher.name} has no classifier layer. Give a model of its embedding.")
    body = traced.up_to(steps[-1].inputs()[0], teacher.name)
    if len(body.output.shape) != 4:
        return body
    pooled = keras.layers.GlobalAveragePooling2D("channels_last")(body.output)
    return keras.Model(body.input, pooled, name=teacher.name)


def _log(probabilities: Any) -> Any:
    return ops.log(ops.maximum(probabilities, 1e-30))
