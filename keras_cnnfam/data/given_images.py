"""The images that a caller hands to `predict` or `explain`: files, bytes, arrays or Pillow's."""

import functools
import os
import tempfile
import threading
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from PIL import Image

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data import depth
from keras_cnnfam.data.exclusion import Globs, excluding, is_excluded
from keras_cnnfam.data.inspection import Transform, Unreadable, image_reader, traced_on_cpu
from keras_cnnfam.data.listing import files_under
from keras_cnnfam.data.pillow_decoding import count_frames, may_be_image, open_image, pixels_of
from keras_cnnfam.data.split import WHITE

_MOST_CHANNELS = 4
_OVERSHOOT = 64  # grey levels
_ENCODED = (str, os.PathLike, bytes, bytearray, Image.Image)


class Frame(NamedTuple):
    """One frame of an animation, or one page of a stack, counted from 0."""

    path: Path
    number: int


def list_images(given: Any, channels: int) -> list[Any]:
    """Return each image as a path, bytes, a Pillow image or an array with a channel axis."""
    if hasattr(given, "shape") and np.asarray(given).dtype.kind in "buif":
        return _split_array(np.asarray(given), channels)
    if not (isinstance(given, _ENCODED) or hasattr(given, "read")):
        if not hasattr(given, "__iter__"):
            raise UsageError(f"An image is a path, bytes, an array or Pillow's; got {given!r:.60}.")
        return [image for each in given for image in list_images(each, channels)]
    if channels not in (1, 3):  # Files are read as RGB.
        raise UsageError(f"The model takes {channels} channels; the data has 3.")
    if not isinstance(given, str | os.PathLike):
        return [given.read() if hasattr(given, "read") else given]
    path = Path(given).expanduser()
    if not path.is_dir():
        return [] if is_excluded(path) else [path]
    found = list(filter(may_be_image, files_under(path)))
    if not found:
        raise UsageError(f"{path} has no images.")
    return found


def list_as_they_come(
    given: Any, channels: int, exclude: Globs = ()
) -> tuple[Iterable[list[Any]], int | None]:
    """Return lists of images that are at hand together, and their count if that is known.

    Each item of a generator or camera is a list of its own, which is fetched when it is needed.
    """
    if _is_stream(given):
        return (y for x in given for y in list_as_they_come(x, channels, exclude)[0]), None
    with excluding(exclude):
        images = list_images(given, channels)
    return [images], len(images)


def _is_stream(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return any(map(_is_stream, given))
    is_at_hand = isinstance(given, Collection) or hasattr(given, "read") or hasattr(given, "shape")
    return hasattr(given, "__iter__") and not is_at_hand


def _split_array(array: np.ndarray, channels: int) -> list[np.ndarray]:
    has_channels = array.ndim > 2 and (
        array.shape[-1] <= _MOST_CHANNELS or array.shape[-1] == channels
    )
    images = array if has_channels else array[..., None]
    if images.ndim not in (3, 4) or not all(images.shape[-3:]):
        raise UsageError(
            f"An array must be ([images,] height, width[, channels]); got {array.shape}."
        )
    if images.shape[-1] != channels and {images.shape[-1], channels} - {1, 3}:
        raise UsageError(f"The model takes {channels} channels; the array has {images.shape[-1]}.")
    if not has_channels and len(array) == channels == 3:
        raise UsageError(f"An array of {array.shape} looks channels-first. Put its channels last.")
    if array.dtype == bool:
        images = images * np.uint8(WHITE)
    elif array.dtype != np.uint8 and array.size:
        _require_raw(array)
    return list(images) if images.ndim == 4 else [images]


def _require_raw(array: np.ndarray) -> None:
    """Refuse pixels that plainly are scaled or centred. A resize may overshoot a little."""
    low, high = array.min(), array.max()
    is_scaled = array.dtype.kind == "f" and 0 < high <= 1
    is_centred = low < -min(_OVERSHOOT, high / 4)
    if is_scaled or is_centred or not high <= depth.WHITES[-1]:
        raise UsageError(
            f"These pixels run from {low:g} to {high:g}. Give raw ones, in 0..255 or of up to 16 "
            "bits: the model normalises them itself."
        )


def with_frames(images: list[Any]) -> list[Any]:
    """Return the images, with a `Frame` for each frame of any file that has several."""
    counts = (_frames_in(image) if isinstance(image, Path) else 1 for image in images)
    pairs = zip(images, counts, strict=True)
    return [
        y
        for x, count in pairs
        for y in ([x] if count == 1 else [Frame(x, n) for n in range(count)])
    ]


def _frames_in(path: Path) -> int:
    if path.suffix.lower() in (".jpg", ".jpeg"):
        return 1
    try:
        with open_image(path) as image:
            return count_frames(image)
    except Exception:  # Pillow raises many kinds. Reading the file will name the cause.
        return 1


def _pixels_in(image: Any, white: int | None) -> np.ndarray:
    if isinstance(image, Frame):
        with open_image(image.path) as stored:
            stored.seek(image.number)
            return pixels_of(stored, white)
    if isinstance(image, Image.Image):
        return pixels_of(image, white)
    if image.dtype == np.uint8:
        return image
    is_deep = image.max() > WHITE + _OVERSHOOT * (image.dtype.kind == "f")
    if is_deep or (white and image.dtype in (np.uint16, np.int16)):
        return depth.scaled(image, white)
    return image.astype(np.float32, copy=False)


def any_image_reader(
    transform: Transform, least_side: int, white: int | None = None
) -> Callable[[Any], Any]:
    """Return a function from one of `list_images` to `transform` of it. It raises `Unreadable`.

    Pixels of more than 8 bits are scaled so that `white` becomes 255.
    """
    # Each kind of image is traced when it is first met, for any size, and by only one thread.
    for_files = functools.cache(lambda: image_reader(transform, least_side, white))
    for_arrays = functools.cache(lambda spec: traced_on_cpu(transform, spec))
    tracing = threading.Lock()

    def read(image: Any) -> Any:
        if isinstance(image, Path):
            with tracing:
                read_file = for_files()
            return read_file(image)
        if isinstance(image, bytes | bytearray):
            with tempfile.TemporaryDirectory() as scratch:
                Path(scratch, "image").write_bytes(image)
                return read(Path(scratch, "image"))
        try:
            pixels = _pixels_in(image, white)
        except (OSError, ValueError, EOFError) as error:
            raise Unreadable(str(error)) from error
        with tracing:
            read_array = for_arrays(tf.TensorSpec((None, None, pixels.shape[-1]), pixels.dtype))
        with tf.device("CPU"):
            return read_array(tf.constant(pixels))

    return read
