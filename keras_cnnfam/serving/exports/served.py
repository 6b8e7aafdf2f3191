"""What every format is made from and checked against."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from keras_cnnfam._support import onednn
from keras_cnnfam._support.errors import ExportFailed, UsageError
from keras_cnnfam.formats.describing import describe
from keras_cnnfam.formats.exported import NO_CARD
from keras_cnnfam.graph.copying import float32_copy, is_float32
from keras_cnnfam.graph.folding import fold
from keras_cnnfam.graph.tracing import trace
from keras_cnnfam.graph.wiring import image_shape, without_auxiliary_heads
from keras_cnnfam.tasks.base import Task, in_float32
from keras_cnnfam.tasks.framed_model import FramedModel

Outputs = dict[str, Any]

# Of an output's largest value, or absolute where that is under 1. Rounding gives about 1e-6.
_LARGEST_DIFFERENCE = 1e-3


class Served:
    """A task's model in float32 and folded, giving its answers. `framed` needs a known size."""

    def __init__(self, task: Task) -> None:
        self.task, model = task, task.model
        self.shape, self._source = image_shape(model), without_auxiliary_heads(model)
        is_spread = any(isinstance(x.value, tf.distribute.DistributedValues) for x in model.weights)
        if is_spread or not is_float32(model):
            self._source = float32_copy(self._source)
        folded = fold(trace(self._source))
        if live := [step.operation for step in folded.steps if step.kwargs.get("training")]:
            name = getattr(live[0], "name", "")
            raise UsageError(f"{name} is called with training=True, which an export cannot hold.")
        self.spec = tf.TensorSpec((None, *self.shape), tf.float32, name="images")
        self.forward = tf.function(
            lambda images: task.answers(in_float32(folded.run(images))),
            input_signature=[self.spec],
            autograph=False,
        )
        self.variables = list(self.forward.get_concrete_function().variables)
        card = describe(model)
        self.framed = FramedModel.of(model) if card else None
        if card and task.class_names:
            card = replace(card, task=task.name, outputs="probabilities")
        self.card = replace(card, auxiliary_weights=()) if card else None
        self.card_json = json.dumps(self.card.to_json() if self.card else NO_CARD, indent=2)

    def sample(self) -> np.ndarray:
        """Return two images of coloured clouds."""
        side, oblong = (self.card.view.size, self.card.view.width) if self.card else (224, None)
        height, width, channels = self.shape
        coarse = np.random.default_rng(0).uniform(0, 255, (2, 8, 8, channels or 3))
        return tf.image.resize(coarse, (height or side, width or oblong or side)).numpy()

    def source_outputs(self, images: np.ndarray) -> Outputs:
        outputs = onednn.run_padded(lambda x: self._source(x, training=False), tf.constant(images))
        outputs = self.task.answers(in_float32(outputs))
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
