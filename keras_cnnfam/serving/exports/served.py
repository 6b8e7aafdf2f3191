"""What every format is made from and checked against."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from keras_cnnfam._support import onednn
from keras_cnnfam._support.errors import ExportFailed, UsageError
from keras_cnnfam.data.decoding import decode_request, decoded_side
from keras_cnnfam.formats.describing import describe
from keras_cnnfam.formats.exported import NO_CARD
from keras_cnnfam.graph.copying import float32_copy, is_float32
from keras_cnnfam.graph.folding import fold
from keras_cnnfam.graph.tracing import trace
from keras_cnnfam.graph.wiring import Shape, image_shape, without_auxiliary_heads
from keras_cnnfam.layers.casting import in_float32
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.tasks.novelty import with_novelty
from keras_cnnfam.tasks.registry import Unknown

Outputs = dict[str, Any]

# Of an output's largest value, or absolute where that is under 1. Rounding gives about 1e-6.
LARGEST_DIFFERENCE = 1e-3
DEFAULT, UINT8 = "serving_default", "serving_uint8"


class Served:
    """A task's model in float32 and folded, giving its answers. `framed` needs a known size."""

    batch: int | None = None  # of a LiteRT or ONNX file

    def __init__(self, task: Task) -> None:
        self.task, model = task, task.model
        self.shape, self._source = image_shape(model), without_auxiliary_heads(model)
        is_spread = any(isinstance(x.value, tf.distribute.DistributedValues) for x in model.weights)
        if is_spread or not is_float32(model):
            self._source = float32_copy(self._source)
        folded = fold(traced := trace(self._source))
        if live := [step.operation for step in folded.steps if step.kwargs.get("training")]:
            name = getattr(live[0], "name", "")
            raise UsageError(f"{name} is called with training=True, which an export cannot hold.")
        self.spec = tf.TensorSpec((None, *self.shape), tf.float32, name="images")
        self._answer = lambda images: task.answers(in_float32(folded.run(images)))
        run = with_novelty(model, traced, folded)

        @tf.function(input_signature=[self.spec], autograph=False)
        def with_flags(images: tf.Tensor) -> tuple[Outputs, Outputs]:
            outputs, flags = run(images)
            return task.answers(in_float32(outputs)), flags

        self._with_flags, self.forward = (
            with_flags,
            signature(lambda x: with_flags(x)[0], self.spec.shape),
        )
        self.variables = list(self.forward.get_concrete_function().variables)
        card = describe(model)
        self.framed = FramedModel.of(model) if card else None
        if card and task.targets == "boxes":
            card = replace(card, task=task.name, outputs=task.outputs, class_names=task.class_names)
        elif card and task.class_names:
            card = replace(card, task=task.name, outputs="probabilities")
        elif card and not isinstance(task, Unknown):
            card = replace(card, task=task.name, outputs=task.outputs)
        self.card = replace(card, auxiliary_weights=(), familiar=None) if card else None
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

    def portable(self, shape: Shape) -> Any:
        """Return the function that a LiteRT or ONNX file holds, for images of this shape."""
        return signature(self._answer, (self.batch, *shape))

    def signatures(self) -> dict[str, Any]:
        """Return a SavedModel's functions, by name."""
        functions = {
            DEFAULT: signature(self.forward, self.spec.shape),
            UINT8: signature(
                lambda x: self.forward(tf.cast(x, tf.float32)), self.spec.shape, tf.uint8
            ),
        }
        if (
            (framed := self.framed)
            and framed.shape[2] in (1, 3)
            and self.task.presenter().bytes_signature
        ):
            functions[str(self.task.presenter().bytes_signature)] = bytes_signature(
                self._from_bytes
            )
        return functions

    def check_saved(self, signatures: Any) -> float:
        """Run a loaded SavedModel, and return its largest difference from the model."""
        images = self.sample()
        found, expected = dict(signatures[DEFAULT](images=images)), self.source_outputs(images)
        if self.framed and self.task.presenter().bytes_signature in signatures:
            pixels = tf.cast(images, tf.uint8)
            read = signatures[self.task.presenter().bytes_signature](
                image_bytes=tf.io.encode_png(pixels)
            )
            wanted = self.source_outputs(np.stack([self.framed.frame(image) for image in pixels]))
            for name, each in self.task.presenter().readable(wanted).items():
                if each.dtype.is_numeric:
                    found[f"read {name}"], expected[f"read {name}"] = read[name], each
        return self.compare(found, expected)

    def compare(self, found: Outputs, expected: Outputs) -> float:
        """Return the largest difference between an export's outputs and the model's."""
        differences = [
            np.abs(np.subtract(found[name], wanted)).max() / max(1, np.abs(wanted).max())
            for name, wanted in expected.items()
        ]
        return require_small(float(np.max(differences)))

    def as_results(self, answers: Outputs, images: np.ndarray) -> Outputs:
        """Return answers as the task's evaluator takes them."""
        return answers

    def _from_bytes(self, image_bytes: tf.Tensor) -> Outputs:
        framed: Any = self.framed

        def frame(contents: tf.Tensor) -> tf.Tensor:
            return framed.frame(decode_request(contents, decoded_side(framed.resized_side)))

        images = tf.map_fn(frame, image_bytes, fn_output_signature=tf.TensorSpec(framed.shape))
        answers, flags = self._with_flags(images)
        return self.task.presenter().readable(answers) | flags


def signature(function: Any, shape: Any, dtype: tf.DType = tf.float32) -> Any:
    spec = tf.TensorSpec(shape, dtype, "images")
    return tf.function(lambda images: function(images), input_signature=[spec], autograph=False)


def bytes_signature(function: Any) -> Any:
    spec = tf.TensorSpec((None,), tf.string, "image_bytes")
    return tf.function(
        lambda image_bytes: function(image_bytes), input_signature=[spec], autograph=False
    )


def require_small(difference: float) -> float:
    if not difference <= LARGEST_DIFFERENCE:
        raise ExportFailed(
            f"The export's outputs differ from the model's by {difference:.2g}, past the limit of "
            f"{LARGEST_DIFFERENCE:g}. Nothing was written."
        )
    return difference
