"""Parts of images, so that a decoder can skip what a crop would throw away.

A window is four integers: top, left, height and width.
"""

from collections.abc import Callable
from dataclasses import dataclass

import tensorflow as tf

from keras_cnnfam.data.warping import Moved, to_window

ChooseWindow = Callable[[tf.Tensor], tf.Tensor]  # from an image's height and width


@dataclass(frozen=True)
class WindowOp:
    """An augmentation op that reads one window of its image."""

    window: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]  # from the height and width, and a seed
    finish: Callable[[tf.Tensor], tf.Tensor]  # from the window's pixels, of any type, to float32

    def __call__(self, image: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        return self.move(image, seed)[0]

    def move(self, image: tf.Tensor, seed: tf.Tensor) -> Moved:
        whole = tf.shape(image)[:2]
        window = self.window(whole, seed)
        return self.finish(cut(image, lambda _: window)), [to_window(window[:2], window[2:], whole)]


def cut(image: tf.Tensor, choose: ChooseWindow | None) -> tf.Tensor:
    if choose is None:
        return image
    top, left, height, width = tf.unstack(choose(tf.shape(image)[:2]), 4)
    return image[top : top + height, left : left + width]


def resize_window(
    part: tf.Tensor, size: int, interpolation: str, new_width: int | None = None
) -> tf.Tensor:
    """Return what `views.resize` gives, in about half the time for a window of bytes.

    TensorFlow's antialiasing kernel is vectorised over channels alone. So it is run along one
    axis at a time, with all else as channels.
    """
    (height, width, channels), across = tf.unstack(tf.shape(part), 3), new_width or size

    def resize_first_axis(values: tf.Tensor, length: tf.Tensor, to: int) -> tf.Tensor:
        column = tf.reshape(values, (length, 1, -1))
        return tf.image.resize(column, (to, 1), interpolation, antialias=True)

    def resize_width() -> tf.Tensor:
        columns = resize_first_axis(tf.transpose(tf.reshape(part, (height, -1))), width, across)
        return tf.transpose(tf.reshape(columns, (-1, height)))

    def enlarge_width() -> tf.Tensor:
        # Nothing can alias, and the plain kernel is faster still.
        return tf.reshape(tf.image.resize(part, (height, across)), (height, -1))

    is_plain = interpolation == "bilinear"
    rows = tf.cond(width <= across, enlarge_width, resize_width) if is_plain else resize_width()
    resized = tf.reshape(resize_first_axis(rows, height, size), (size, across, channels))
    return tf.ensure_shape(resized, (size, across, part.shape[-1]))
