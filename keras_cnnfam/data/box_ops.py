"""Augmentation that moves boxes with the pixels. Boxes are fractions until `in_pixels`."""

import tensorflow as tf

from keras_cnnfam.data import views
from keras_cnnfam.data.framing import FILL
from keras_cnnfam.data.ops import ExampleOp, Op
from keras_cnnfam.data.split import Example
from keras_cnnfam.formats.card import View
from keras_cnnfam.layers.detection.boxes import areas, iou

_CROP_TRIES = 50
# The least overlap with an object that SSD asks of a crop. None passes the last, which keeps all.
_CROP_IOUS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 2.0)
_LEAST_VISIBLE = 0.4


class BoxOp(ExampleOp):
    """An op that needs an example with boxes."""


def flip(axis: int = 1) -> Op:
    """Mirror half of the images: left to right, or with `axis=0` top to bottom."""
    is_moved = [axis == 1, axis == 0] * 2

    def op(example: Example, seed: tf.Tensor) -> Example:
        def mirrored() -> Example:
            boxes = tf.where(is_moved, 1 - tf.roll(example["boxes"], 2, 1), example["boxes"])
            return example | {"image": tf.reverse(example["image"], [axis]), "boxes": boxes}

        return tf.cond(tf.random.stateless_uniform((), seed) < 0.5, mirrored, lambda: example)

    return BoxOp(op)


def resize(view: View) -> Op:
    return lambda image, seed: views.whole(image, view)


def ssd_colours() -> Op:
    """Change the brightness, contrast, saturation and hue, each for half of the images."""

    def op(image: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        draws = tf.random.stateless_uniform((2, 4), seed, -1, 1)
        brightness, contrast, saturation, hue = tf.unstack(tf.where(draws[0] < 0, draws[1], 0))
        image = tf.clip_by_value((image + 32 * brightness) * (1 + contrast / 2), 0, 255) / 255
        image = tf.image.adjust_saturation(image, 1 + saturation / 2)
        return 255 * tf.clip_by_value(tf.image.adjust_hue(image, hue * 18 / 180), 0, 1)

    return op


def ssd_crop(view: View, most_zoom_out: float) -> Op:
    """Put half of the images on a larger canvas, then cut a part that overlaps an object enough.

    A box is kept if its centre is.
    """

    def choose(example: Example, seed: tf.Tensor) -> tf.Tensor:
        draws = tf.random.stateless_uniform((_CROP_TRIES + 2, 4), seed)
        (is_zoomed, zoom, kind, _), tries = tf.unstack(draws[0]), draws[2:]
        side = tf.where(is_zoomed < 0.5, 1 + (most_zoom_out - 1) * zoom, 1.0)
        corner = draws[1, :2] * (1 - side)
        scale = 0.3 + 0.7 * tries[:, :1]
        ratio = tf.clip_by_value(0.5 + 1.5 * tries[:, 1:2], scale**2, scale**-2)
        sides = side * scale * ratio ** [0.5, -0.5]
        starts = corner + tries[:, 2:] * (side - sides)
        crops = tf.concat([starts, starts + sides], 1)
        is_object = (example["labels"] >= 0) & (example["crowd"] == 0)
        overlaps = tf.reduce_max(tf.where(is_object, iou(crops, example["boxes"]), 0), 1)
        fits = overlaps >= tf.gather(_CROP_IOUS, tf.cast(kind * len(_CROP_IOUS), tf.int32))
        canvas = tf.concat([corner, corner + side], 0)
        return tf.where(tf.reduce_any(fits), crops[tf.argmax(fits)], canvas)

    def op(example: Example, seed: tf.Tensor) -> Example:
        example, moved = _through_window(example, choose(example, seed), view)
        centres = (moved[:, :2] + moved[:, 2:]) / 2
        is_kept = tf.reduce_all((centres >= 0) & (centres <= 1), 1)
        return example | {"labels": tf.where(is_kept, example["labels"], -1)}

    return BoxOp(op)


def zoom(view: View, most: float) -> Op:
    """Enlarge or shrink by up to a factor, at any place. A box mostly cut off is ignored."""

    def op(example: Example, seed: tf.Tensor) -> Example:
        draws = tf.random.stateless_uniform([3], seed)
        side = most ** (2 * draws[0] - 1)
        corner = draws[1:] * (1 - side)
        example, moved = _through_window(example, tf.concat([corner, corner + side], 0), view)
        is_cut = areas(example["boxes"]) < _LEAST_VISIBLE * areas(moved)
        return example | {"crowd": tf.where(is_cut, 1, example["crowd"])}

    return BoxOp(op)


def in_pixels() -> BoxOp:
    """Return the last op, which puts boxes in pixels and adds a seed for the loss's draws."""

    def op(example: Example, seed: tf.Tensor) -> Example:
        sides = tf.cast(tf.gather(tf.shape(example["image"]), [1, 0, 1, 0]), tf.float32)
        return example | {"boxes": example["boxes"] * sides, "seed": seed}

    return BoxOp(op)


def _through_window(example: Example, window: tf.Tensor, view: View) -> tuple[Example, tf.Tensor]:
    """Return the example as a window shows it, and its boxes before they were clipped."""
    image, corner, extent = example["image"], window[:2], window[2:] - window[:2]
    size = views.whole_sides(image, view)
    pixels = tf.cast(size, tf.float32) / extent[::-1]
    shown = tf.raw_ops.ScaleAndTranslate(
        images=image[None] - FILL,
        size=size,
        scale=pixels / tf.cast(tf.shape(image)[:2], tf.float32),
        translation=-corner[::-1] * pixels,
        kernel_type="triangle",
    )
    moved = (example["boxes"] - tf.tile(corner, [2])) / tf.tile(extent, [2])
    image = tf.ensure_shape(shown[0] + FILL, (*view.sides, image.shape[-1]))
    return example | {"image": image, "boxes": tf.clip_by_value(moved, 0, 1)}, moved
