"""What every format is made from and checked against."""

import contextlib
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_cnnfam._support import onednn
from keras_cnnfam._support.errors import ExportFailed, UsageError
from keras_cnnfam.formats.card import Card
from keras_cnnfam.graph.folding import fold
from keras_cnnfam.graph.tracing import trace
from keras_cnnfam.graph.wiring import float32_copy, image_shape, without_auxiliary_heads
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.framed_model import FramedModel

Outputs = dict[str, Any]

# Of an output's largest value, or absolute where that is under 1. Rounding gives about 1e-6.
_LARGEST_DIFFERENCE = 1e-3


class Served:
    """A task's model in float32 and folded, giving its answers. `framed` needs a known size."""

    def __init__(self, task: Task) -> None:
        self.task, model = task, task.model
        self.shape = image_shape(model)
        self._source = float32_copy(without_auxiliary_heads(model))
        folded = fold(trace(self._source))
        kept = [step.operation for step in folded.steps if isinstance(step.operation, keras.Layer)]
        self.variables = [weight.value for layer in dict.fromkeys(kept) for weight in layer.weights]
        self.spec = tf.TensorSpec((None, *self.shape), tf.float32, name="images")
        self.forward = tf.function(
            lambda images: task.answers(folded.run(images)),
            input_signature=[self.spec],
            autograph=False,
        )
        self.framed: FramedModel | None = None
        with contextlib.suppress(UsageError):
            self.framed = FramedModel.of(model)
        card = Card.of(model) or (Card(self.framed.view) if self.framed else None)
        if card and task.class_names:
            card = replace(card, task=task.name, outputs="probabilities")
        self.card = replace(card, auxiliary_weights=()) if card else None

    def sample(self) -> np.ndarray:
        """Return two images of coloured clouds."""
        side = self.card.view.size if self.card else 224
        height, width, channels = self.shape
        coarse = np.random.default_rng(0).uniform(0, 255, (2, 8, 8, channels or 3))
        return tf.image.resize(coarse, (height or side, width or side)).numpy()

    def source_outputs(self, images: np.ndarray) -> Outputs:
        outputs = self.task.answers(
            onednn.run_padded(lambda each: self._source(each, training=False), images)
        )
        if not all(np.isfinite(output).all() for output in outputs.values()):
            raise ExportFailed("The model itself gives NaN or infinite outputs. Is it trained?")
        return outputs


def require_agreement(found: Outputs, expected: Outputs) -> float:
    """The largest difference between an export's outputs and the model's."""
    difference = np.max(
        [
            np.abs(np.subtract(found[name], wanted)).max() / max(1, np.abs(wanted).max())
            for name, wanted in expected.items()
        ]
    )
    if not difference <= _LARGEST_DIFFERENCE:
        raise ExportFailed(
            f"The export's outputs differ from the model's by {difference:.2g}, past the limit of "
            f"{_LARGEST_DIFFERENCE:g}. Nothing was written."
        )
    return float(difference)
