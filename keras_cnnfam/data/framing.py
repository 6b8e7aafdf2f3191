"""One image resized and cropped to a model's input, as its `View` says.

The resize is Pillow's, and sizes and offsets are rounded as torchvision rounds them, since most
checkpoints were tested so. `views` does the same in TensorFlow's ops, for pipelines and exports.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from PIL import Image

from keras_cnnfam.formats.card import View

# A picture in RGB, or an array of height x width x channels.
Pixels: TypeAlias = Image.Image | np.ndarray

FILL = 115  # the grey around an image, which is near the mean that every model subtracts
LEAST_SIDE = 32  # that a backbone takes
# A longer strip is cut to this shape before it is resized, or it could take gigabytes.
LONGEST_STRIP = 32

_LUMINANCE = np.array([[0.2989], [0.587], [0.114]], np.float32)


def sides_of(image: Pixels) -> tuple[int, int]:
    if isinstance(image, Image.Image):
        return image.height, image.width
    return image.shape[0], image.shape[1]


def with_channels(image: Pixels, channels: int) -> Pixels:
    """Return a grey image as RGB, or the reverse, if the model needs that."""
    own = 3 if isinstance(image, Image.Image) else image.shape[-1]
    if (own, channels) == (3, 1):
        return np.asarray(image, np.float32) @ _LUMINANCE
    return np.repeat(np.asarray(image), 3, -1) if (own, channels) == (1, 3) else image


def frame(image: Pixels, view: View) -> np.ndarray:
    """Return what the model is shown of an image, in float32."""
    if view.frames_itself:
        framed = np.asarray(image)
    elif view.pads:
        framed = _padded(image, view)
    elif view.longest:
        framed = _resized(image, _within_longest(sides_of(image), view.size, view.longest), view)
    elif view.width:
        if view.keep_aspect:
            part = _largest_part(sides_of(image), view.width / view.size)
            image = _centre(np.asarray(image), part)
        framed = _resized(image, (view.size, view.width), view)
    else:
        framed = _square(image, view)
    return framed.astype(np.float32)


def _square(image: Pixels, view: View) -> np.ndarray:
    (height, width), side = sides_of(image), view.resize
    shorter = min(height, width)
    if view.keep_aspect and max(height, width) > LONGEST_STRIP * shorter:
        height, width = (min(each, LONGEST_STRIP * shorter) for each in (height, width))
        image = _centre(np.asarray(image), (height, width))
    sides = (height * side // shorter, width * side // shorter)
    pixels = _resized(image, sides if view.keep_aspect else (side, side), view)
    if view.border:
        pixels = np.pad(pixels, [(view.border,) * 2, (view.border,) * 2, (0, 0)])
    return _centre(pixels, (view.size, view.size))


def _padded(image: Pixels, view: View) -> np.ndarray:
    sides, (own_height, own_width) = (view.size, view.width or view.size), sides_of(image)
    height, width = _largest_part(sides, own_width / own_height)
    inner = _resized(image, (height, width), view)
    framed = np.full((*sides, inner.shape[-1]), FILL, inner.dtype)
    top, left = (sides[0] - height) // 2, (sides[1] - width) // 2
    framed[top : top + height, left : left + width] = inner
    return framed


def _within_longest(sides: tuple[int, int], shorter: int, longest: int) -> tuple[int, int]:
    scale = min(shorter / min(sides), longest / max(sides))
    height, width = (max(int(side * scale + 1e-6), LEAST_SIDE) for side in sides)
    return height, width


def _largest_part(sides: tuple[int, int], aspect: float) -> tuple[int, int]:
    """Return the sides of the largest oblong of this width over height that fits in `sides`."""
    height, width, ratio = np.array([*sides, aspect], np.float32)  # as TensorFlow rounds
    wanted = np.clip(np.round([width / ratio, height * ratio]), 1, sides)
    return int(wanted[0]), int(wanted[1])


def _centre(pixels: np.ndarray, sides: tuple[int, int]) -> np.ndarray:
    top, left = (round((own - side) / 2) for own, side in zip(sides_of(pixels), sides, strict=True))
    return pixels[top : top + sides[0], left : left + sides[1]]


def _resized(image: Pixels, sides: tuple[int, int], view: View) -> np.ndarray:
    if sides_of(image) == sides:
        return np.asarray(image)
    size = sides[::-1]
    if view.interpolation == "aliased":
        whole = (0, 0, *sides_of(image)[::-1])
        how = Image.Transform.EXTENT, whole, Image.Resampling.BILINEAR
        return _by_channel(np.asarray(image, np.float32), lambda x: x.transform(size, *how))

    def resize(picture: Image.Image) -> Image.Image:
        # The width first. From version 13, Pillow would choose the order, and round otherwise.
        resampling = Image.Resampling[view.interpolation.upper()]
        return picture.resize((size[0], picture.height), resampling).resize(size, resampling)

    if isinstance(image, np.ndarray):
        if view.interpolation == "bicubic" and image.dtype != np.uint8:
            image = image.round().clip(0, 255).astype(np.uint8)  # Bytes cut off its overshoot.
        if image.dtype != np.uint8 or image.shape[-1] != 3:
            return _by_channel(image, resize)
        image = Image.fromarray(image)
    return np.asarray(resize(image))


def _by_channel(pixels: np.ndarray, change: Callable[[Image.Image], Image.Image]) -> np.ndarray:
    planes = (Image.fromarray(pixels[..., at]) for at in range(pixels.shape[-1]))
    return np.dstack([np.asarray(change(plane)) for plane in planes])
