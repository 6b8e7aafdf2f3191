"""What a student copies from its teacher. Each kind is a task whose "target" is the teacher's."""

from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from keras_cnnfam.data.split import Example, Split
from keras_cnnfam.graph.embedder import before_last_kernel
from keras_cnnfam.graph.endings import ending
from keras_cnnfam.tasks import Classification, Embedding, Geolocation, MultiLabel, Regression, Task
from keras_cnnfam.tasks.heads import pooled_dense
from keras_cnnfam.tasks.multilabel.scores import score_tags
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


class CopiedTags(MultiLabel):
    """The attributes of a teacher that did not learn them here, and so has no thresholds."""

    score = Score("mean_average_precision", is_fraction=True)
    build_model = Classification.build_model

    def evaluator(self, split: Split) -> Evaluator:
        def score(wanted: np.ndarray, found: np.ndarray) -> Figures:
            figures = score_tags(wanted, found)
            return figures | {self.score.name: figures["mean_ap"]}

        return Collected("probabilities", score)


class CopiedVectors(Task, is_a_part=True):
    """Any vectors, by squared distance in units of `scale`. The student is an embedding model."""

    name = outputs = Embedding.name
    score = Score("explained_variance", is_fraction=True)
    evaluator_reads_images = False
    readable = Embedding.readable

    def __init__(self, scale: ArrayLike = 1.0) -> None:
        self._scale = np.asarray(scale, np.float32)

    def adopt(self, model: keras.Model) -> None:
        self.model, self._width = model, model.outputs[0].shape[-1]

    def head(self, features: keras.KerasTensor) -> Any:
        # From zero, so that the first steps do not wreck the body to undo a random head.
        return pooled_dense(features, self._width, "embedding", kernel_initializer="zeros")

    def losses(self, batch: Example, outputs: Any) -> Figures:
        return {"distance": ops.sum(ops.square((batch["target"] - outputs) / self._scale), -1)}

    def evaluator(self, split: Split) -> Evaluator:
        def score(wanted: np.ndarray, found: np.ndarray) -> Figures:
            distance = float(np.square((wanted - found) / self._scale).sum(-1).mean())
            spread = max(float((wanted / self._scale).var(axis=0).sum()), 1e-30)
            return {"loss": distance, self.score.name: 1 - distance / spread}

        return Collected("outputs", score)


def judge_of(student: Task, temperature: float) -> Task:
    """Return the task that says how near a student comes to its teacher."""
    if student.score is Classification.score or isinstance(student, Geolocation):
        return SoftScores(temperature)
    if student.class_names:
        return student
    return CopiedVectors(student.scale if isinstance(student, Regression) else 1.0)


def embedder_of(teacher: keras.Model) -> keras.Model:
    """Return the model that gives a teacher's embeddings.

    A classifier's embedding is what its last kernel reads. Any other model's is its output.
    """
    return before_last_kernel(teacher) if ending(teacher) in ("softmax", "sigmoid") else teacher


def _log(probabilities: Any) -> Any:
    return ops.log(ops.maximum(probabilities, 1e-30))
