"""What every format is made from and checked against."""

import contextlib
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_cnnfam._support.errors import ExportFailed, UsageError
from keras_cnnfam.formats.card import Card, card_of
from keras_cnnfam.graph.folding import fold
from keras_cnnfam.graph.tracing import trace
from keras_cnnfam.graph.wiring import float32_copy, image_shape, without_auxiliary_heads
from keras_cnnfam.tasks.framed_model import Classifier, gives_probabilities, last_layer

Outputs = dict[str, Any]

# Of an output's largest value, or absolute where that is under 1. Rounding gives about 1e-6.
_LARGEST_DIFFERENCE = 1e-3


class Served:
    """A model in float32, folded, with named outputs. `classifier` is None for other models."""

    def __init__(self, model: keras.Model) -> None:
        self.shape = image_shape(model)
        self._source = float32_copy(without_auxiliary_heads(model))
        folded = fold(trace(self._source))
        kept = [step.operation for step in folded.steps if isinstance(step.operation, keras.Layer)]
        self.variables = [weight.value for layer in dict.fromkeys(kept) for weight in layer.weights]
        self.spec = tf.TensorSpec((None, *self.shape), tf.float32, name="images")
        self.forward = tf.function(
            lambda images: self._name_outputs(folded.run(images)),
            input_signature=[self.spec],
            autograph=False,
        )
        self.classifier: Classifier | None = None
        if "probabilities" in self.forward.get_concrete_function().structured_outputs:
            with contextlib.suppress(UsageError):
                self.classifier = Classifier.of(model)
        card = card_of(model) or (Card(self.classifier.view) if self.classifier else None)
        self.card = replace(card, auxiliary_weights=()) if card else None

    def sample(self) -> np.ndarray:
        """Two images of coloured clouds. One alone is slow on some processors."""
        side = self.card.view.size if self.card else 224
        height, width, channels = self.shape
        coarse = np.random.default_rng(0).uniform(0, 255, (2, 8, 8, channels or 3))
        return tf.image.resize(coarse, (height or side, width or side)).numpy()

    def source_outputs(self, images: np.ndarray) -> Outputs:
        outputs = self._name_outputs(self._source(images, training=False))
        if not all(np.isfinite(output).all() for output in outputs.values()):
            raise ExportFailed("The model itself gives NaN or infinite outputs. Is it trained?")
        return outputs

    def _name_outputs(self, outputs: Any) -> Outputs:
        if isinstance(outputs, dict):
            return outputs
        if isinstance(outputs, list | tuple) and len(outputs) > 1:
            return {f"outputs_{index}": output for index, output in enumerate(outputs)}
        (output,), last = keras.tree.flatten(outputs), last_layer(self._source)
        is_our_head = isinstance(last, keras.layers.Activation) and last.name.endswith(
            "predictions"
        )
        if is_our_head and last.activation is keras.activations.linear:
            squash = tf.nn.softmax if output.shape[-1] > 1 else tf.sigmoid
            return {"probabilities": squash(output)}
        return {"probabilities" if gives_probabilities(last) else "outputs": output}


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
