"""A task's model as it is run for answers: by `Predictor`, and inside every export."""

from typing import Any

import keras

from keras_cnnfam.graph.folding import fold
from keras_cnnfam.graph.tracing import trace
from keras_cnnfam.layers.backends import is_tensorflow
from keras_cnnfam.layers.casting import in_float32
from keras_cnnfam.tasks.novelty import with_novelty


class Folded:
    """`network`, which is all or a part of `model`, as a flat list of steps.

    On TensorFlow, BN is folded.
    """

    def __init__(self, model: keras.Model, network: keras.Model, for_cpu: bool = False) -> None:
        traced = trace(network)
        self.trace = fold(traced, for_cpu) if is_tensorflow() else traced
        self._run = with_novelty(model, traced, self.trace)

    def __call__(self, images: Any) -> tuple[Any, dict[str, Any]]:
        """Return the outputs in float32, and the images' novelty if the model can tell it."""
        outputs, novelty = self._run(images)
        return in_float32(outputs), novelty
