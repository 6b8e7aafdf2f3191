"""`framing` in TensorFlow's own ops, and the test protocols' crops."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import tensorflow as tf

from keras_cnnfam.data.framing import FILL, LEAST_SIDE, LONGEST_STRIP
from keras_cnnfam.data.warping import Moved, to_window
from keras_cnnfam.formats.card import View

Size: TypeAlias = int | tf.Tensor

_BILINEAR_BYTES = (tf.uint8, "bilinear")


@dataclass(frozen=True)
class Framing:
    """`one_crop` as a function of the image alone, which can say how it moved the pixels."""

    view: View
    convert: Callable[[tf.Tensor], tf.Tensor] = tf.convert_to_tensor  # such as from grey to RGB

    def __call__(self, image: tf.Tensor) -> tf.Tensor:
        return one_crop(self.convert(image), self.view)

    def move(self, image: tf.Tensor) -> Moved:
        return self(image), [to_window(*_window(image, self.view))]


def resize(image: tf.Tensor, height: Size, width: Size, interpolation: str) -> tf.Tensor:
    if isinstance(height, int) and isinstance(width, int) and image.shape[-3:-1] == (height, width):
        return image
    if interpolation == "aliased":
        return tf.image.resize(image, (height, width))
    return tf.image.resize(image, (height, width), interpolation, antialias=True)


def _resize_as_pillow(image: tf.Tensor, height: Size, width: Size, interpolation: str) -> tf.Tensor:
    """Resize the width and then the height, and round to bytes after each.

    Floats are not rounded, unless the resize is bicubic, whose overshoot would add up.
    """
    is_rounded = interpolation == "bicubic" or (image.dtype, interpolation) == _BILINEAR_BYTES
    is_known = isinstance(height, int) and isinstance(width, int)
    if not is_rounded or len(image.shape) > 3 or (is_known and image.shape[:2] == (height, width)):
        return tf.cast(resize(image, height, width, interpolation), tf.float32)
    for side in (width, height):
        image = _resize_first_axis(tf.transpose(image, (1, 0, 2)), side, interpolation)
        image = tf.clip_by_value(tf.floor(image + 0.5), 0, 255)
    return image


def whole(image: tf.Tensor, view: View) -> tf.Tensor:
    """Resize all of an image, or of a batch: to the view's sides, or up to its `longest`."""
    return _resize_as_pillow(image, *whole_sides(image, view), view.interpolation)


def whole_sides(image: tf.Tensor, view: View) -> tuple[Size, Size]:
    if not view.longest:
        return view.size, view.width or view.size
    sides = tf.cast(tf.shape(image)[-3:-1], tf.float64)
    scale = tf.minimum(view.size / tf.reduce_min(sides), view.longest / tf.reduce_max(sides))
    height, width = tf.unstack(tf.maximum(tf.cast(sides * scale + 1e-6, tf.int32), LEAST_SIDE))
    return height, width


def resize_shorter_side(image: tf.Tensor, side: Size, interpolation: str) -> tf.Tensor:
    return resize(image, *_with_shorter_side(image, side), interpolation)


def crop(image: tf.Tensor, corner: tf.Tensor, size: int, width: int | None = None) -> tf.Tensor:
    window = tf.slice(image, tf.pad(corner, [[0, 1]]), [size, width or size, -1])
    return tf.ensure_shape(window, (size, width or size, image.shape[-1]))


def largest_part(sides: tf.Tensor, aspect: float | tf.Tensor) -> tf.Tensor:
    """Return the sides of the largest oblong of this width over height that fits in `sides`."""
    height, width = tf.unstack(tf.cast(sides, tf.float32))
    wanted = tf.cast(tf.round(tf.stack([width / aspect, height * aspect])), tf.int32)
    return tf.clip_by_value(wanted, 1, sides)


def resize_for(image: tf.Tensor, view: View) -> tf.Tensor:
    image = _middle_of_a_strip(image) if view.keep_aspect else image
    image = _resize_as_pillow(image, *_resized_sides(image, view), view.interpolation)
    border = view.border
    return tf.pad(image, [[border] * 2, [border] * 2, [0, 0]]) if border > 0 else image


def one_crop(image: tf.Tensor, view: View) -> tf.Tensor:
    if view.frames_itself:
        return tf.cast(image, tf.float32)
    if view.pads:
        return _padded(image, view)
    if view.width and view.keep_aspect:
        (top, left), (height, width), _ = map(tf.unstack, _window(image, view))
        image = image[top : top + height, left : left + width]
    if view.width or view.longest:
        return whole(image, view)
    image = resize_for(image, view)
    if image.shape[:2] == (view.size, view.size):
        return image
    return crop(image, _half(tf.shape(image)[:2] - view.size), view.size)


def ten_crops(image: tf.Tensor, view: View) -> tf.Tensor:
    """Return the four corners and the centre, then their mirrors."""
    return _with_mirrors(_five_crops(resize_for(image, view), view.size))


def googlenet_crops(image: tf.Tensor, view: View) -> tf.Tensor:
    """Return GoogLeNet's 144 test crops of an image.

    At four scales it takes three squares along the longer side. Each gives five crops and the
    whole square, and their mirrors.
    """
    crops = []
    for shorter_side in (256, 288, 320, 352):
        side = round(shorter_side * view.size / 224)
        scaled = resize_shorter_side(image, side, view.interpolation)
        room = tf.shape(scaled)[:2] - side
        for corner in (0 * room, _half(room), room):
            square = crop(scaled, corner, side)
            whole = resize(square, view.size, view.size, view.interpolation)
            crops += [*_five_crops(square, view.size), whole]
    return _with_mirrors(crops)


def _window(image: tf.Tensor, view: View) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Return the corner and sides of what `one_crop` shows, and the image's sides at that scale."""
    own, frame = tf.shape(image)[:2], tf.constant([view.size, view.width or view.size])
    if view.pads:
        inner = largest_part(frame, tf.cast(own[1] / own[0], "float32"))
        return -((frame - inner) // 2), frame, inner
    if view.width and view.keep_aspect:
        part = largest_part(own, view.width / view.size)
        return _half(own - part), part, own
    if view.width or view.longest:
        return 0 * own, own, own
    resized, border = tf.stack(_resized_sides(image, view)), view.border
    return _half(resized + 2 * border - frame) - border, frame, resized


def _middle_of_a_strip(image: tf.Tensor) -> tf.Tensor:
    if None not in image.shape[:2] and max(image.shape[:2]) <= LONGEST_STRIP * min(image.shape[:2]):
        return image
    own = tf.shape(image)[:2]
    kept = tf.minimum(own, LONGEST_STRIP * tf.reduce_min(own))
    top, left = tf.unstack(_half(own - kept))
    return image[top : top + kept[0], left : left + kept[1]]


def _padded(image: tf.Tensor, view: View) -> tf.Tensor:
    sides, (_, _, inner_sides) = (view.size, view.width or view.size), _window(image, view)
    inner = _resize_as_pillow(image, inner_sides[0], inner_sides[1], view.interpolation) - FILL
    framed = tf.image.resize_with_crop_or_pad(inner, *sides) + FILL
    return tf.ensure_shape(framed, (*sides, image.shape[-1]))


def _resize_first_axis(image: tf.Tensor, side: Size, interpolation: str) -> tf.Tensor:
    """Each row passes for one pixel, which TensorFlow resizes much faster."""
    length, across, _ = tf.unstack(tf.shape(image))
    rows = tf.reshape(image, (length, 1, -1))
    rows = tf.image.resize(rows, (side, 1), interpolation, antialias=True)
    return tf.reshape(rows, (side, image.shape[1] or across, image.shape[2]))


def _resized_sides(image: tf.Tensor, view: View) -> tuple[Size, Size]:
    side = view.resize
    return _with_shorter_side(image, side) if view.keep_aspect else (side, side)


def _with_shorter_side(image: tf.Tensor, side: Size) -> tuple[Size, Size]:
    if image.shape[0] is not None and image.shape[0] == image.shape[1]:
        return side, side
    sides = tf.cast(tf.shape(image)[:2], tf.float64)
    scaled = tf.cast(sides * tf.cast(side, tf.float64) / tf.reduce_min(sides), tf.int32)
    return scaled[0], scaled[1]


def _five_crops(image: tf.Tensor, size: int) -> list[tf.Tensor]:
    room = tf.shape(image)[:2] - size
    corners = [room * (0, 0), room * (0, 1), room * (1, 0), room, _half(room)]
    return [crop(image, corner, size) for corner in corners]


def _with_mirrors(crops: list[tf.Tensor]) -> tf.Tensor:
    return tf.concat([tf.stack(crops), tf.reverse(tf.stack(crops), [2])], axis=0)


def _half(room: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.round(room / 2), tf.int32)
