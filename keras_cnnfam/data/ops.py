"""Named augmentation ops.

Each function returns an op, `(image, seed) -> image`, for one float32 image in 0..255. An op's
only randomness is its seed: two integers, as TensorFlow's stateless random functions take.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from keras_cnnfam.data import views
from keras_cnnfam.data.auto_augment import auto_augment
from keras_cnnfam.data.rand_augment import rand_augment
from keras_cnnfam.data.warping import Move, Moved, MovingOp, about_centre, to_window, turn
from keras_cnnfam.data.windows import WindowOp, resize_window
from keras_cnnfam.formats.card import View

__all__ = ["area_crop", "center_crop", "pad_crop", "random_crop", "scale_jitter", "squash"]
__all__ += ["brightness_saturation", "color_jitter", "hue_contrast", "pca_color", "pixel_jitter"]
__all__ += ["cutout", "flip", "random_erasing", "rotate", "shift", "warp"]
__all__ += ["auto_augment", "rand_augment"]

Op = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]

_LUMA = (0.299, 0.587, 0.114)
# Of ImageNet's RGB values in 0..1; the eigenvectors are the columns.
_EIGENVALUES = np.array([0.2175, 0.0188, 0.0045])
_EIGENVECTORS = np.array(
    [[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]]
)
_AREA_CROP_TRIES = 10


@dataclass(frozen=True)
class ExampleOp:
    """An op that is given the whole example, so that it can move targets with the pixels."""

    apply: Callable[[dict[str, tf.Tensor], tf.Tensor], dict[str, tf.Tensor]]

    def __call__(self, image: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        return self.apply({"image": image}, seed)["image"]


def center_crop(view: View) -> Op:
    """Resize and crop the image as at test time.

    Args:
        view: How to do so, as a `View`.

    Returns:
        A function `(image, seed) -> image`.

    Example:
        op = cf.data.ops.center_crop(cf.data.View(32))
        changed = op(np.full((48, 64, 3), 128, "float32"), np.int64([0, 1]))
    """
    return MovingOp(lambda image, seed: views.Framing(view).move(image))


def squash(size: int) -> Op:
    """Resize the whole image to a square.

    Args:
        size: Side of the square.

    Returns:
        A function `(image, seed) -> image`.

    Example:
        op = cf.data.ops.squash(32)
        changed = op(np.full((48, 64, 3), 128, "float32"), np.int64([0, 1]))
    """
    return MovingOp(lambda image, seed: (views.resize(image, size, size, "bilinear"), []))


def shift(offset: ArrayLike) -> Op:
    """Add the same offset to every image, such as minus the mean.

    Args:
        offset: A number, one for each channel, or a whole image.

    Returns:
        A function `(image, seed) -> image`.

    Example:
        op = cf.data.ops.shift([-124, -116, -104])
        changed = op(np.full((48, 64, 3), 128, "float32"), np.int64([0, 1]))
    """
    values = np.asarray(offset, np.float32)
    return lambda image, seed: image + values


def flip() -> Op:
    """Mirror half of the images, left to right.

    Returns:
        A function `(image, seed) -> image`.

    Example:
        op = cf.data.ops.flip()
        changed = op(np.full((48, 64, 3), 128, "float32"), np.int64([0, 1]))
    """

    def op(image: tf.Tensor, seed: tf.Tensor) -> Moved:
        mirrored = tf.random.stateless_uniform((), seed) < 0.5
        left = tf.where(mirrored, [1.0, 0.0], 0.0)
        move = Move(tf.linalg.diag(1 - 2 * left), left)
        return tf.cond(mirrored, lambda: tf.reverse(image, [1]), lambda: image), [move]

    return MovingOp(op)


def random_crop(size: int, width: int | None = None) -> Op:
    """Cut a square from a random place.

    Args:
        size: Side of the square.
        width: For an oblong, whose height is then `size`.

    Returns:
        A function `(image, seed) -> image`.

    Example:
        op = cf.data.ops.random_crop(32)
        changed = op(np.full((48, 64, 3), 128, "float32"), np.int64([0, 1]))
    """
    return pad_crop(size, 0, width)


def pad_crop(size: int, padding: int = 4, width: int | None = None) -> Op:
    """Pad every side with zeros, and cut a square from a random place.

    Args:
        size: Side of the square.
        padding: Pixels added to each side.
        width: For an oblong, whose height is then `size`.

    Returns:
        A function `(image, seed) -> image`.

    Example:
        op = cf.data.ops.pad_crop(48, padding=4)
        changed = op(np.full((48, 64, 3), 128, "float32"), np.int64([0, 1]))
    """
    border, part = [[padding, padding], [padding, padding], [0, 0]], (size, width or size)

    def op(image: tf.Tensor, seed: tf.Tensor) -> Moved:
        padded = tf.pad(image, border) if padding else image
        corner = _integers_below(tf.shape(padded)[:2] - part + 1, seed)
        move = to_window(corner - padding, part, tf.shape(image)[:2])
        return views.crop(padded, corner, size, width), [move]

    return MovingOp(op)


def scale_jitter(smallest: int, largest: int) -> Op:
    """Resize the shorter side to a random length.

    Args:
        smallest: The least length, in pixels.
        largest: The greatest.

    Returns:
        A function `(image, seed) -> image`.

    Example:
        op = cf.data.ops.scale_jitter(32, 64)
        changed = op(np.full((48, 64, 3), 128, "float32"), np.int64([0, 1]))
    """

    def op(image: tf.Tensor, seed: tf.Tensor) -> Moved:
        side = tf.random.stateless_uniform((), seed, smallest, largest + 1, tf.int32)
        return views.resize_shorter_side(image, side, "bilinear"), []

    return MovingOp(op)


def area_crop(
    size: int,
    min_area: float = 0.08,
    interpolation: str = "bicubic",
    width: int | None = None,
    squashes: bool = False,
) -> Op:
    """Cut a random part of the image and resize it, as GoogLeNet does.

    The part's aspect is from 3/4 to 4/3. After ten draws that do not fit, the centre is taken.

    Args:
        size: Side of the result.
        min_area: The least share of the image to keep.
        interpolation: "bicubic" or "bilinear".
        width: For an oblong, whose height is then `size`.
        squashes: Cut a part of about the image's own shape, and squash it to the result's.

    Returns:
        A function `(image, seed) -> image`.

    Example:
        op = cf.data.ops.area_crop(32, min_area=0.4)
        changed = op(np.full((48, 64, 3), 128, "float32"), np.int64([0, 1]))
    """

    def window(whole: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        draws, lengths = tf.random.stateless_uniform((5, _AREA_CROP_TRIES), seed), _floats(whole)
        usual = lengths[1] / lengths[0] if squashes else (width or size) / size
        area = _floats(tf.reduce_prod(whole)) * (min_area + (1 - min_area) * draws[0])
        aspect = 3 / 4 + (4 / 3 - 3 / 4) * draws[1]
        aspect = usual * tf.where(draws[2] < 0.5, aspect, 1 / aspect)
        sides = tf.stack([tf.sqrt(area / aspect), tf.sqrt(area * aspect)], axis=1)
        sides = tf.maximum(tf.cast(tf.round(sides), tf.int32), 1)
        fits = tf.reduce_all(sides <= whole, axis=1)
        found = tf.reduce_any(fits)
        part = tf.where(found, sides[tf.argmax(fits)], views.largest_part(whole, usual))
        anywhere = tf.cast(draws[3:, 0] * _floats(whole - part + 1), tf.int32)
        return tf.concat([tf.where(found, anywhere, (whole - part) // 2), part], 0)

    return WindowOp(window, lambda part: resize_window(part, size, interpolation, width))


def pad_to_shape(view: View) -> Op:
    """Give the image the view's shape by a grey border, at up to twice its size."""
    larger = replace(view, size=2 * view.size, width=view.width and 2 * view.width)
    return center_crop(larger)


def pca_color(std: float = 0.1) -> Op:
    """Add AlexNet's lighting noise, along the principal axes of ImageNet's colours.

    Args:
        std: The standard deviation of the factor on each axis.

    Returns:
        A function `(image, seed) -> image`.

    Example:
        op = cf.data.ops.pca_color()
        changed = op(np.full((48, 64, 3), 128, "float32"), np.int64([0, 1]))
    """
    axes = (255 * _EIGENVECTORS * _EIGENVALUES).astype(np.float32)

    def op(image: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        offset = tf.linalg.matvec(axes, tf.random.stateless_normal([3], seed, stddev=std))
        return image + (offset if _is_rgb(image) else tf.reduce_mean(offset))

    return op


def color_jitter(strength: float = 0.4) -> Op:
    """Scale the brightness, contrast and saturation by random factors.

    fb.resnet.torch shuffles the three. It does not clip, so they commute, and one order will do.

    Args:
        strength: Each factor lies within `1 +- strength`.

    Returns:
        A function `(image, seed) -> image`.

    Example:
        op = cf.data.ops.color_jitter(0.4)
        changed = op(np.full((48, 64, 3), 128, "float32"), np.int64([0, 1]))
    """

    def op(image: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        factors = tf.random.stateless_uniform([3], seed, 1 - strength, 1 + strength)
        brightness, contrast, saturation = tf.unstack(factors)
        image = tf.convert_to_tensor(image)
        grey = tf.reduce_sum(image * _LUMA, -1, keepdims=True) if _is_rgb(image) else image
        image = saturation * image + (1 - saturation) * grey
        return brightness * (contrast * image + (1 - contrast) * tf.reduce_mean(grey))

    return op


def brightness_saturation(max_shift: float = 32, strength: float = 0.5) -> Op:
    """Change the brightness and saturation, as TF-slim's fast colour distortion does.

    Args:
        max_shift: The most to add to every pixel, or take from it.
        strength: The saturation is scaled by a factor within `1 +- strength`.

    Returns:
        A function `(image, seed) -> image`.

    Example:
        op = cf.data.ops.brightness_saturation()
        changed = op(np.full((48, 64, 3), 128, "float32"), np.int64([0, 1]))
    """

    def op(image: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        draws = tf.random.stateless_uniform([2], seed, -1, 1)
        image = tf.clip_by_value(image + max_shift * draws[0], 0, 255)
        if _is_rgb(image):
            image = tf.image.adjust_saturation(image / 255, 1 + strength * draws[1]) * 255
        return tf.clip_by_value(image, 0, 255)

    return op


def hue_contrast(max_turn: float = 0.2, strength: float = 0.5) -> Op:
    """Change the hue and contrast, as the rest of TF-slim's full colour distortion does.

    Args:
        max_turn: The most to turn the hue, as a share of the colour circle.
        strength: The contrast is scaled by a factor within `1 +- strength`.

    Returns:
        A function `(image, seed) -> image`.

    Example:
        op = cf.data.ops.hue_contrast()
        changed = op(np.full((48, 64, 3), 128, "float32"), np.int64([0, 1]))
    """

    def op(image: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        draws = tf.random.stateless_uniform([2], seed, -1, 1)
        if _is_rgb(image):
            image = tf.image.adjust_hue(image / 255, max_turn * draws[0]) * 255
        return tf.clip_by_value(tf.image.adjust_contrast(image, 1 + strength * draws[1]), 0, 255)

    return op


def pixel_jitter(max_shift: float = 20) -> Op:
    """Add a random number to each channel, and clip to 0..255.

    Args:
        max_shift: The most to add or take away.

    Returns:
        A function `(image, seed) -> image`.

    Example:
        op = cf.data.ops.pixel_jitter(20)
        changed = op(np.full((48, 64, 3), 128, "float32"), np.int64([0, 1]))
    """

    def op(image: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        shifts = tf.random.stateless_uniform(image.shape[-1:], seed, -max_shift, max_shift)
        return tf.clip_by_value(image + shifts, 0, 255)

    return op


def rotate(max_degrees: float = 10) -> Op:
    """Turn the image about its centre, and fill the corners by reflection.

    Args:
        max_degrees: The largest turn either way.

    Returns:
        A function `(image, seed) -> image`.

    Example:
        op = cf.data.ops.rotate(15)
        changed = op(np.full((48, 64, 3), 128, "float32"), np.int64([0, 1]))
    """

    def op(image: tf.Tensor, seed: tf.Tensor) -> Moved:
        angle = tf.random.stateless_uniform((), seed, -1, 1) * float(np.radians(max_degrees))
        return about_centre(image, turn(angle), "REFLECT")

    return MovingOp(op)


def warp(strength: float = 0.2) -> Op:
    """Turn, stretch, shear and move the image a little, and extend its border. It never mirrors.

    Args:
        strength: The largest stretch or shear, as a share. The largest move is half of it.

    Returns:
        A function `(image, seed) -> image`.

    Example:
        op = cf.data.ops.warp(0.2)
        changed = op(np.full((48, 64, 3), 128, "float32"), np.int64([0, 1]))
    """

    def op(image: tf.Tensor, seed: tf.Tensor) -> Moved:
        draws = tf.random.stateless_uniform((3, 2), seed, -strength, strength)
        affine = tf.concat([tf.eye(2) + draws[:2], draws[2, :, None] / 2], 1)
        return about_centre(image, affine, "NEAREST")

    return MovingOp(op)


def cutout(size: int, fill: ArrayLike = 0.0) -> Op:
    """Blank a square at a random place. It may overhang the border.

    Args:
        size: Side of the square.
        fill: Its value: a number, or one for each channel.

    Returns:
        A function `(image, seed) -> image`.

    Example:
        op = cf.data.ops.cutout(16)
        changed = op(np.full((48, 64, 3), 128, "float32"), np.int64([0, 1]))
    """
    values = np.asarray(fill, np.float32)

    def op(image: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        whole = tf.shape(image)[:2]
        corner = _integers_below(whole, seed) - size // 2
        return _painted(image, corner, tf.constant([size, size]), values)

    return op


def random_erasing(chance: float = 0.25, mean: ArrayLike = 128.0, std: ArrayLike = 58.0) -> Op:
    """Fill an oblong of 2% to a third of the image with noise (Zhong and others, 2020).

    Args:
        chance: That an image gets one.
        mean: Of the normal noise: a number, or one for each channel.
        std: Its standard deviation, in the same forms.

    Returns:
        A function `(image, seed) -> image`.

    Example:
        op = cf.data.ops.random_erasing(0.25)
        changed = op(np.full((48, 64, 3), 128, "float32"), np.int64([0, 1]))
    """
    centre, spread = np.asarray(mean, np.float32), np.asarray(std, np.float32)

    def op(image: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        shape_seed, place_seed, noise_seed = tf.unstack(tf.random.split(seed, 3))
        draws, whole = tf.random.stateless_uniform((3,), shape_seed), tf.shape(image)[:2]

        def erased() -> tf.Tensor:
            area = _floats(tf.reduce_prod(whole)) * (0.02 + draws[1] * (1 / 3 - 0.02))
            aspect = 0.3 ** (2 * draws[2] - 1)
            sides = tf.round(tf.sqrt(area * tf.stack([aspect, 1 / aspect])))
            sides = tf.minimum(tf.cast(sides, tf.int32), whole)
            noise = centre + spread * tf.random.stateless_normal(tf.shape(image), noise_seed)
            return _painted(image, _integers_below(whole - sides + 1, place_seed), sides, noise)

        return tf.cond(draws[0] < chance, erased, lambda: tf.identity(image))

    return op


def _painted(image: tf.Tensor, corner: tf.Tensor, sides: tf.Tensor, fill: ArrayLike) -> tf.Tensor:
    rows, columns = (tf.range(tf.shape(image)[axis]) - corner[axis] for axis in (0, 1))
    inside = ((rows >= 0) & (rows < sides[0]))[:, None] & ((columns >= 0) & (columns < sides[1]))
    return tf.ensure_shape(tf.where(inside[..., None], fill, image), image.shape)


def _integers_below(limits: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    return tf.random.stateless_uniform([2], seed, 0, tf.int32.max, tf.int32) % limits


def _floats(values: tf.Tensor) -> tf.Tensor:
    return tf.cast(values, tf.float32)


def _is_rgb(image: tf.Tensor) -> bool:
    return image.shape[-1] == 3
