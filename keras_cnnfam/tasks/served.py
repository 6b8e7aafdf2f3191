"""What every format is made from and checked against."""

import functools
import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf
from keras import ops

from keras_cnnfam._support import onednn
from keras_cnnfam._support.errors import ExportFailed, UsageError
from keras_cnnfam.data.decoding import decode_request
from keras_cnnfam.data.pillow_decoding import decoded_side
from keras_cnnfam.formats.card import Card
from keras_cnnfam.formats.describing import describe
from keras_cnnfam.formats.export_files import DEFAULT, NO_CARD, UINT8
from keras_cnnfam.formats.familiar import NOVELTY
from keras_cnnfam.formats.runners import Runner
from keras_cnnfam.graph.copying import float32_copy, is_float32
from keras_cnnfam.graph.eager import without_xla
from keras_cnnfam.graph.wiring import Shape, image_shape, without_auxiliary_heads
from keras_cnnfam.layers.backends import to_arrays
from keras_cnnfam.layers.casting import in_float32
from keras_cnnfam.tasks.folded import Folded
from keras_cnnfam.tasks.framed_model import FramedModel

Outputs = dict[str, Any]

# Of an output's largest value, or absolute where that is under 1. Rounding gives about 1e-6.
LARGEST_DIFFERENCE = 1e-3
_NO_TASK = "outputs"
_MOST_LEVELS = 2.5  # Each of a resize's two passes may round the other way.


class Served:
    """A task's model in float32 and folded, giving its answers. `framed` needs a known size."""

    batch: int | None = None  # of a LiteRT or ONNX file
    _sample_zoom = (1.4, 1.7)

    def __init__(self, task: Any) -> None:
        self.task, self.presenter, model = task, task.presenter(), task.model
        self.shape, self._source = image_shape(model), without_auxiliary_heads(model)
        is_spread = any(isinstance(x.value, tf.distribute.DistributedValues) for x in model.weights)
        if is_spread or not is_float32(model):
            self._source = float32_copy(self._source)
        self._folded = Folded(model, self._source)
        for step in self._folded.trace.steps:
            if step.kwargs.get("training"):
                name = getattr(step.operation, "name", "")
                raise UsageError(
                    f"{name} is called with training=True, which an export cannot hold."
                )
        self._with_novelty = signature(self._folded, (None, *self.shape))
        self.variables = list(self._with_novelty.get_concrete_function().variables)
        card = describe(model)
        self.framed: Any = FramedModel.of(model) if card else None
        self.card = card and self._with_task(replace(card, auxiliary_weights=(), familiar=None))
        self.card_json = json.dumps(self.card.to_json() if self.card else NO_CARD, indent=2)

    def forward(self, images: tf.Tensor) -> Outputs:
        outputs, _ = self._with_novelty(images)
        return self.task.answers(outputs)

    def output_names(self) -> tuple[str, ...]:
        """Return each output's class. A lone output is the probability of the second one."""
        names = self.task.class_names
        return names and names[-self.task.model.outputs[0].shape[-1] :]

    def sample(self) -> np.ndarray:
        """Return two images of coloured clouds."""
        side, oblong = (self.card.view.size, self.card.view.width) if self.card else (224, None)
        height, width, channels = self.shape
        coarse = np.random.default_rng(0).uniform(0, 255, (2, 8, 8, channels or 3))
        return tf.image.resize(coarse, (height or side, width or oblong or side)).numpy()

    def source_outputs(self, images: np.ndarray) -> Outputs:
        with without_xla():
            run = functools.partial(self._source, training=False)
            outputs = onednn.run_padded(run, tf.constant(images))
        outputs = self.task.answers(in_float32(outputs))
        if not all(np.isfinite(output).all() for output in outputs.values()):
            raise ExportFailed("The model itself gives NaN or infinite outputs. Is it trained?")
        return outputs

    def sample_files(self) -> list[bytes]:
        """Return the samples as PNG files that need resizing; none if the model takes no files."""
        if not (self.framed and self.shape[2] in (1, 3)):
            return []
        images = self.sample()
        sides = np.multiply(images.shape[1:3], self._sample_zoom).astype(np.int32)
        pixels = tf.saturate_cast(tf.image.resize(images, sides), tf.uint8)
        return tf.io.encode_png(pixels).numpy().tolist()

    def portable(self, shape: Shape, tells_novelty: bool = True) -> Any:
        """Return the function that a LiteRT or ONNX file holds, for images of this shape."""

        def answer(images: tf.Tensor) -> Outputs:
            outputs, novelty = self._folded(images)
            return self._in_one(outputs, novelty if tells_novelty else {})

        return signature(answer, (self.batch, *shape))

    def convertible(self) -> Any:
        """Return the same function, for a SavedModel to keep. It shares the signatures' graph."""
        return signature(lambda x: self._in_one(*self._with_novelty(x)), (None, *self.shape))

    def _in_one(self, outputs: Any, novelty: Outputs) -> Outputs:
        # As a column, since MediaPipe takes every output of a classifier for rows of scores.
        column = {NOVELTY: novelty[NOVELTY][:, None]} if novelty else {}
        return self.task.answers(outputs) | column

    def check_portable(self, run: Runner) -> float:
        """Run a LiteRT or ONNX file, and return its largest difference from the model."""
        files = self.sample_files()
        if not files:
            return self.compare(run(self.sample()), self.source_outputs(self.sample()))
        return self._check_on_files(files, run, lambda outputs: outputs)

    def _check_on_files(
        self, files: list[bytes], run: Runner, finish: Callable[[Outputs], Outputs]
    ) -> float:
        """Compare `run` of the files, framed by TensorFlow, with `finish` of the model's answers.

        The difference includes any between that framing and Pillow's, which `predict` uses.
        """
        by_tensorflow = np.stack([self.framed.frame(tf.io.decode_png(x, 3)) for x in files])
        by_pillow = np.stack([self.framed.read(x)[0] for x in files])
        levels = np.abs(by_pillow - by_tensorflow).max()
        if levels > _MOST_LEVELS:
            raise ExportFailed(f"Pillow's and TensorFlow's resizes differ by {levels:g} levels.")
        found = run(by_tensorflow)
        difference = self.compare(found, finish(self.source_outputs(by_tensorflow)))
        if levels < 1:
            return difference
        return max(difference, _largest_gap(found, finish(self.source_outputs(by_pillow))))

    def signatures(self) -> dict[str, Any]:
        """Return a SavedModel's functions, by name."""
        shape = (None, None, None, self.shape[2]) if self.presenter.resizes else (None, *self.shape)
        functions = {
            DEFAULT: signature(self._from_pixels, shape),
            UINT8: signature(lambda x: self._from_pixels(tf.cast(x, tf.float32)), shape, tf.uint8),
        }
        if self.framed and self.shape[2] in (1, 3) and self.presenter.bytes_signature:
            functions[self.presenter.bytes_signature] = tf.function(
                lambda image_bytes: self._from_bytes(image_bytes),
                input_signature=[tf.TensorSpec((None,), tf.string, "image_bytes")],
                autograph=False,
            )
        return functions

    def check_saved(self, signatures: Any) -> float:
        """Run a loaded SavedModel, and return its largest difference from the model."""
        images = self.sample()
        difference = self.compare(signatures[DEFAULT](images=images), self.source_outputs(images))
        if self.presenter.bytes_signature not in signatures:
            return difference

        def numbers(answers: Outputs) -> Outputs:
            readable = self.presenter.readable(to_arrays(answers), np)
            return {name: x for name, x in readable.items() if np.issubdtype(x.dtype, np.number)}

        files = self.sample_files()
        read = signatures[self.presenter.bytes_signature](image_bytes=files)
        return max(difference, self._check_on_files(files, lambda _: read, numbers))

    def compare(self, found: Outputs, expected: Outputs) -> float:
        """Return the largest difference between an export's outputs and the model's."""
        return require_small(_largest_gap(found, expected))

    def _with_task(self, card: Card) -> Card:
        if self.task.name == _NO_TASK:
            return card
        outputs = "probabilities" if self.task.class_names else self.task.outputs
        return replace(card, task=self.task.name, outputs=outputs)

    def _from_pixels(self, images: tf.Tensor) -> Outputs:
        return self.forward(images)

    def _from_bytes(self, image_bytes: tf.Tensor) -> Outputs:
        def frame(contents: tf.Tensor) -> tf.Tensor:
            side = decoded_side(self.framed.resized_side)
            return self.framed.frame(decode_request(contents, side, self.framed.white))

        def answer(images: tf.Tensor) -> Outputs:
            outputs, novelty = self._with_novelty(images)
            return self.presenter.readable(self.task.answers(outputs), ops) | novelty

        if not all(self.framed.shape):
            return one_at_a_time(lambda contents: answer(frame(contents)[None]), image_bytes)
        spec = tf.TensorSpec(self.framed.shape)
        return answer(tf.map_fn(frame, image_bytes, fn_output_signature=spec))


def signature(function: Any, shape: Any, dtype: tf.DType = tf.float32) -> Any:
    spec = tf.TensorSpec(shape, dtype, "images")
    return tf.function(lambda images: function(images), input_signature=[spec], autograph=False)


def one_at_a_time(answer: Callable[[tf.Tensor], Outputs], image_bytes: tf.Tensor) -> Outputs:
    """Answer for files whose images differ in size. `answer` gives a batch of one for a file."""

    def alone(contents: tf.Tensor) -> Outputs:
        return {name: each[0] for name, each in answer(contents).items()}

    traced = tf.function(alone, autograph=False).get_concrete_function(tf.TensorSpec((), tf.string))
    return tf.map_fn(alone, image_bytes, fn_output_signature=traced.output_dtypes)


def _largest_gap(found: Outputs, expected: Outputs) -> float:
    gaps = [
        np.abs(np.subtract(found[name], wanted)).max() / max(1, np.abs(wanted).max())
        for name, wanted in expected.items()
    ]
    return float(np.max(gaps))


def require_small(difference: float) -> float:
    if not difference <= LARGEST_DIFFERENCE:
        raise ExportFailed(
            f"The export's outputs differ from the model's by {difference:.2g}, past the limit of "
            f"{LARGEST_DIFFERENCE:g}. Nothing was written."
        )
    return difference
