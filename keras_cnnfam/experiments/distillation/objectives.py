"""What a student copies from its teacher, and how it is scored."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import keras
import numpy as np
import tensorflow as tf

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.graph.tracing import Value, trace
from keras_cnnfam.graph.wiring import leaf_layers
from keras_cnnfam.tasks.classification.scores import Scores, score_each
from keras_cnnfam.tasks.framed_model import Classifier, gives_probabilities, last_layer

_LEAST_PROBABILITY = 1e-30


@dataclass(frozen=True)
class Objective(ABC):
    """`wanted` is what `read` gives, and `found` the student's outputs, for a batch of images."""

    teacher: Classifier

    activation: ClassVar[str | None]
    measure: ClassVar[str]

    @property
    def width(self) -> int:
        return self.teacher.model.outputs[0].shape[-1]

    @abstractmethod
    def read(self, images: tf.Tensor) -> tf.Tensor:
        """The teacher's answer, for images that are framed for it."""

    @abstractmethod
    def losses(self, wanted: tf.Tensor, logits: tf.Tensor) -> tf.Tensor: ...

    @abstractmethod
    def score(self, wanted: np.ndarray, found: np.ndarray, truth: np.ndarray | None) -> Scores:
        """`truth` holds the images' own labels, where they have any."""

    def _outputs(self, images: tf.Tensor) -> tf.Tensor:
        return tf.cast(self.teacher.model(images, training=False), tf.float32)


@dataclass(frozen=True)
class ClassScores(Objective):
    """Softened class scores (Hinton et al. 2015)."""

    temperature: float
    label_weight: float = 0.0
    activation, measure = "softmax", "agreement"

    @property
    def width(self) -> int:
        return len(self.teacher.class_names)

    def read(self, images: tf.Tensor) -> tf.Tensor:
        return self.teacher.probabilities(self._outputs(images))

    def losses(self, wanted: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        teachers, students = (
            tf.nn.log_softmax(x / self.temperature) for x in (_log(wanted), logits)
        )
        # Softening shrinks the gradient by the temperature's square.
        return self.temperature**2 * tf.reduce_sum(tf.exp(teachers) * (teachers - students), -1)

    def score(self, wanted: np.ndarray, found: np.ndarray, truth: np.ndarray | None) -> Scores:
        scores = {
            "loss": float(np.mean(self.losses(wanted, _log(found)))),
            "agreement": float(np.mean(wanted.argmax(1) == found.argmax(1))),
        }
        if truth is not None:
            label_loss, top1, top5 = score_each(found, truth).mean(axis=0).tolist()
            scores["loss"] += self.label_weight * (label_loss - scores["loss"])
            teachers = float(np.mean(wanted.argmax(1) == truth))
            scores |= {"top1": top1, "top5": top5, "teacher_top1": teachers}
        return scores


class Attributes(Objective):
    """Independent yes-or-no outputs."""

    activation, measure = "sigmoid", "mean_average_precision"

    def read(self, images: tf.Tensor) -> tf.Tensor:
        outputs = self._outputs(images)
        return (
            outputs if gives_probabilities(last_layer(self.teacher.model)) else tf.sigmoid(outputs)
        )

    def losses(self, wanted: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(wanted, logits), -1)

    def score(self, wanted: np.ndarray, found: np.ndarray, truth: np.ndarray | None) -> Scores:
        scores = {
            "loss": float(np.mean(self.losses(wanted, _log(found) - _log(1 - found)))),
            self.measure: mean_average_precision(found, wanted > 0.5 if truth is None else truth),
        }
        if truth is not None:
            scores[f"teacher_{self.measure}"] = mean_average_precision(wanted, truth)
        return scores


class Embeddings(Objective):
    """Vectors, by squared distance."""

    activation, measure = None, "explained_variance"

    def read(self, images: tf.Tensor) -> tf.Tensor:
        return self._outputs(images)

    def losses(self, wanted: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.square(wanted - logits), -1)

    def score(self, wanted: np.ndarray, found: np.ndarray, truth: np.ndarray | None) -> Scores:
        distance = float(np.mean(self.losses(wanted, found)))
        spread = max(float(wanted.var(axis=0).sum()), _LEAST_PROBABILITY)
        return {"loss": distance, self.measure: 1 - distance / spread}


def embedder_of(teacher: keras.Model) -> keras.Model:
    """A classifier's embedding is what its last kernel reads. Any other model's is its output."""
    if not gives_probabilities(last_layer(teacher)):
        return teacher
    head = [layer for layer in leaf_layers(teacher) if hasattr(layer, "kernel")][-1:]
    traced, tensors = trace(teacher), dict[Value, keras.KerasTensor]()
    steps = [step for step in traced.steps if step.operation in head]
    if not steps:
        raise UsageError(f"{teacher.name} has no classifier layer. Give a model of its embedding.")
    images = keras.Input(teacher.inputs[0].shape[1:])
    traced.run(images, tensors.__setitem__)
    features = tensors.get(steps[-1].inputs()[0], images)
    if len(features.shape) == 4:
        features = keras.layers.GlobalAveragePooling2D("channels_last")(features)
    return keras.Model(images, features, name=teacher.name)


def mean_average_precision(scores: np.ndarray, truth: np.ndarray) -> float:
    """Over the attributes that some image has. Tied scores share the worst rank among them."""
    precisions = []
    for column, is_true in zip(scores.T, truth.T.astype(bool), strict=True):
        if is_true.any():
            positives = np.sort(column[is_true])
            hits = len(positives) - np.searchsorted(positives, positives)
            precisions.append(
                np.mean(hits / (len(column) - np.searchsorted(np.sort(column), positives)))
            )
    return float(np.mean(precisions)) if precisions else 0.0


def _log(probabilities: tf.Tensor) -> tf.Tensor:
    return tf.math.log(tf.maximum(probabilities, _LEAST_PROBABILITY))
