"""What a detector's exports hold, and how they are checked: by matching detections."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image, ImageDraw

from keras_cnnfam._support import onednn
from keras_cnnfam._support.errors import ExportFailed, UsageError
from keras_cnnfam.data import views
from keras_cnnfam.data.decoding import FULL_SIZE, decode_request
from keras_cnnfam.formats.card import Card
from keras_cnnfam.graph.wiring import Shape
from keras_cnnfam.layers.detection.boxes import far_corner
from keras_cnnfam.tasks.detection.protocols import in_fractions
from keras_cnnfam.tasks.served import DEFAULT, LARGEST_DIFFERENCE, Outputs, Served, require_small

_SHAPES_DRAWN = 12
# Rounding may reorder scores that lie closer, and so change which box survives.
_CLEAR_GAP = 1e-5
_MOST_UNMATCHED = 0.1


class ServedDetector(Served):
    """A SavedModel resizes for itself. LiteRT and ONNX take one image, at the model's size."""

    batch = 1
    resizes = True

    def sample(self) -> np.ndarray:
        """Return clouds with shapes on them, for a detector to mistake for objects."""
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

    def portable(self, shape: Shape) -> Any:
        if not all(layer.supports_jit for layer in self.task.model.layers):
            raise UsageError(
                "Faster R-CNN exports as a SavedModel. For LiteRT or ONNX, train an SSD."
            )
        return super().portable(shape)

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
        if not gaps:
            warnings.warn(
                "The model finds nothing distinct in our test pattern, so the export's boxes are "
                "unchecked. Run `evaluate` on the export.",
                stacklevel=2,
            )
        return max(matched, default=0.0)

    def _with_task(self, card: Card) -> Card:
        task = self.task
        return replace(card, task=task.name, outputs=task.outputs, class_names=task.class_names)

    def _from_pixels(self, images: tf.Tensor) -> Outputs:
        return self._named(views.whole(images, self.framed.view), far_corner(images))

    def _from_bytes(self, image_bytes: tf.Tensor) -> Outputs:
        def read(contents: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            image = decode_request(contents, FULL_SIZE)
            return self.framed.frame(image), far_corner(image[None])[None]

        def alone(contents: tf.Tensor) -> Outputs:
            image, corner = read(contents)
            return {name: each[0] for name, each in self._named(image[None], corner).items()}

        if not all(self.framed.shape):
            kinds = tf.function(alone, autograph=False).get_concrete_function(
                tf.TensorSpec((), tf.string)
            )
            return tf.map_fn(alone, image_bytes, fn_output_signature=kinds.output_dtypes)
        specs = tf.TensorSpec(self.framed.shape), tf.TensorSpec((1, 4))
        images, corners = tf.map_fn(read, image_bytes, fn_output_signature=specs)
        return self._named(images, corners)

    def _named(self, framed: tf.Tensor, corners: tf.Tensor) -> Outputs:
        """Return boxes in the photos' own pixels, with the classes' names and a count."""
        found = in_fractions(self.forward(framed), framed)
        return found | {
            "boxes": found["boxes"] * corners,
            "labels": tf.gather(tf.constant(["", *self.task.class_names]), found["classes"] + 1),
            "count": tf.reduce_sum(tf.cast(found["classes"] >= 0, tf.int32), -1),
        }


def _rows(outputs: Outputs, image: int, side: int) -> np.ndarray:
    """Return the score, class and corners of each of an image's detections."""
    scores, classes, boxes = (np.asarray(outputs[x])[image] for x in ("scores", "classes", "boxes"))
    return np.column_stack([scores, classes, boxes / side])[classes >= 0]


def _distinct(rows: np.ndarray) -> np.ndarray:
    """Return the detections whose score is near no other's."""
    return rows[(np.abs(rows[:, :1] - rows[:, 0]) <= _CLEAR_GAP).sum(1) == 1]
