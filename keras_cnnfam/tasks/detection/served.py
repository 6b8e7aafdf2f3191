"""What a detector's exports hold, and how they are checked: by matching detections."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf
from keras import ops
from PIL import Image, ImageDraw

from keras_cnnfam._support import onednn
from keras_cnnfam._support.errors import ExportFailed, UsageError
from keras_cnnfam.data import views
from keras_cnnfam.data.decoding import decode_request
from keras_cnnfam.data.pillow_decoding import FULL_SIZE
from keras_cnnfam.formats.card import Card
from keras_cnnfam.formats.export_files import DEFAULT
from keras_cnnfam.graph.eager import without_xla
from keras_cnnfam.graph.wiring import Shape
from keras_cnnfam.layers.detection.detector import stages_of
from keras_cnnfam.tasks.presenter import PHOTO_SIZE
from keras_cnnfam.tasks.served import (
    LARGEST_DIFFERENCE,
    Outputs,
    Served,
    one_at_a_time,
    require_small,
)

_SHAPES_DRAWN = 12
_ROUNDS, _STEPS_A_ROUND, _LEVELS_A_STEP = 4, 3, 6
# Rounding may reorder scores that lie closer, and so change which box survives.
_CLEAR_GAP = 1e-5
_MOST_UNMATCHED = 0.1


class ServedDetector(Served):
    """A SavedModel resizes for itself. LiteRT and ONNX take one image, at the model's size."""

    batch = 1
    _sample_zoom = (1, 1)  # so that boxes can be compared in the same pixels

    def sample(self) -> np.ndarray:
        return self._pattern

    @functools.cached_property
    def _pattern(self) -> np.ndarray:
        """Images in which the model finds something, or else its boxes could not be checked."""
        images, stages = self._shapes_on_clouds(), stages_of(self._source)
        for _ in range(_ROUNDS if stages else 0):
            found, side = self.source_outputs(images), max(images.shape[1:3])
            if any(len(_distinct(_rows(found, at, side))) for at in range(len(images))):
                break
            with without_xla():
                images = _more_like_an_object(stages, images)
        return images

    def _shapes_on_clouds(self) -> np.ndarray:
        images, random = super().sample(), np.random.default_rng(0)
        for image in images:
            for _ in range(_SHAPES_DRAWN):
                corner, sides = (
                    random.uniform(0, 0.8, 2),
                    random.uniform(0.05, 0.5) * random.uniform(0.7, 1, 2),
                )
                mask = Image.new("1", image.shape[1::-1])
                ImageDraw.Draw(mask).ellipse(
                    [*corner * mask.size, *(corner + sides) * mask.size], 1
                )
                image[np.asarray(mask)] = random.uniform(0, 255, image.shape[-1])
        return images.round()

    def portable(self, shape: Shape, tells_novelty: bool = True) -> Any:
        if not all(layer.supports_jit for layer in self.task.model.layers):
            raise UsageError(
                "Faster R-CNN exports as a SavedModel. For LiteRT or ONNX, train anchor_free."
            )
        return super().portable(shape, tells_novelty)

    def convertible(self) -> Any:
        """It is traced anew, since LiteRT cannot run the loop that suppresses a whole batch."""
        can_convert = all(layer.supports_jit for layer in self.task.model.layers)
        return self.portable(self.shape) if can_convert and all(self.shape) else None

    def output_names(self) -> tuple[str, ...]:
        return self.task.class_names

    def check_saved(self, signatures: Any) -> float:
        images = self.sample()
        found, expected = [signatures[DEFAULT](images=images)], self.source_outputs(images)
        is_quick = all(self.shape) or onednn.fewest_images() == 1
        if self.presenter.bytes_signature in signatures and is_quick:
            files = tf.io.encode_png(images.astype(np.uint8))
            found.append(signatures[self.presenter.bytes_signature](image_bytes=files))
        return max(self.compare(each, expected) for each in found)

    def compare(self, found: Outputs, expected: Outputs) -> float:
        """Return the largest difference in a score, or in a corner as a share of the image."""
        side, gaps = max(self.sample().shape[1:3]), list[float]()
        for image in range(len(expected["scores"])):
            ours, theirs = (_rows(each, image, side) for each in (found, expected))
            require_small(abs(ours[:, 0].max(initial=0) - theirs[:, 0].max(initial=0)))
            for some, others in ((theirs, ours), (ours, theirs)):
                gaps += (
                    np.abs(_distinct(some)[:, None] - others)
                    .max(-1)
                    .min(1, initial=np.inf)
                    .tolist()
                )
        matched = [gap for gap in gaps if gap <= LARGEST_DIFFERENCE]
        if len(gaps) - len(matched) > _MOST_UNMATCHED * len(gaps):
            raise ExportFailed(
                f"Only {len(matched) / len(gaps):.0%} of the export's detections match the "
                "model's. Nothing was written."
            )
        return max(matched, default=0.0)

    def _with_task(self, card: Card) -> Card:
        task = self.task
        return replace(card, task=task.name, outputs=task.outputs, class_names=task.class_names)

    def _from_pixels(self, images: tf.Tensor) -> Outputs:
        sides = tf.tile(tf.shape(images)[None, 1:3], (tf.shape(images)[0], 1))
        return self._named(views.whole(images, self.framed.view), sides)

    def _from_bytes(self, image_bytes: tf.Tensor) -> Outputs:
        def read(contents: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            image = decode_request(contents, FULL_SIZE, self.framed.white)
            return self.framed.frame(image), tf.shape(image)[:2]

        def answer(contents: tf.Tensor) -> Outputs:
            image, sides = read(contents)
            return self._named(image[None], sides[None])

        if not all(self.framed.shape):
            return one_at_a_time(answer, image_bytes)
        specs = tf.TensorSpec(self.framed.shape), tf.TensorSpec((2,), tf.int32)
        return self._named(*tf.map_fn(read, image_bytes, fn_output_signature=specs))

    def _named(self, framed: tf.Tensor, sides: tf.Tensor) -> Outputs:
        found = self.presenter.in_fractions(self.forward(framed), framed, ops)
        return self.presenter.readable(found | {PHOTO_SIZE: sides}, ops)


def _more_like_an_object(stages: Any, images: np.ndarray) -> np.ndarray:
    """Move the pixels the way that makes the detector see its first class in their middle."""
    pixels, count = tf.constant(images), len(images)
    box = np.multiply(images.shape[2:0:-1] * 2, (0.3, 0.3, 0.7, 0.7), dtype=np.float32)
    truth = {"boxes": np.tile(box, (count, 1, 1)), "labels": np.zeros((count, 1), "i4")}
    for _ in range(_STEPS_A_ROUND):
        with tf.GradientTape() as tape:
            tape.watch(pixels)
            losses = sum(stages.loss_terms(stages.trunk(pixels, False), truth, False).values())
        pixels = tf.clip_by_value(
            pixels - _LEVELS_A_STEP * tf.sign(tape.gradient(losses, pixels)), 0, 255
        )
    return pixels.numpy()


def _rows(outputs: Outputs, image: int, side: int) -> np.ndarray:
    """Return the score, class and corners of each of an image's detections."""
    scores, classes, boxes = (np.asarray(outputs[x])[image] for x in ("scores", "classes", "boxes"))
    return np.column_stack([scores, classes, boxes / side])[classes >= 0]


def _distinct(rows: np.ndarray) -> np.ndarray:
    """Return the detections whose score is near no other's."""
    return rows[(np.abs(rows[:, :1] - rows[:, 0]) <= _CLEAR_GAP).sum(1) == 1]
