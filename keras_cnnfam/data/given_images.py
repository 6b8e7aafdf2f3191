"""The images that a caller hands to `predict` or `explain`: files, bytes, arrays or Pillow's."""

import functools
import os
import tempfile
import threading
import warnings
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.inspection import Transform, Unreadable, image_reader, traced_on_cpu
from keras_cnnfam.data.listing import files_under
from keras_cnnfam.data.pillow_decoding import may_be_image, pixels_of
from keras_cnnfam.data.split import WHITE

_MOST_CHANNELS = 4
_ENCODED = (str, os.PathLike, bytes, bytearray, Image.Image)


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
    found = list(filter(may_be_image, files_under(path))) if path.is_dir() else [path]
    if not found:
        raise UsageError(f"{path} has no images.")
    return found


def list_as_they_come(given: Any, channels: int) -> tuple[Iterable[list[Any]], int | None]:
    """Return lists of images that are at hand together, and their count if that is known.

    Each item of a generator or camera is a list of its own, which is fetched when it is needed.
    """
    if _is_stream(given):
        return (group for each in given for group in list_as_they_come(each, channels)[0]), None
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
    if array.dtype.kind == "f" and array.size and 0 < array.max() <= 1:
        warnings.warn("These pixels end at 1, and our models take 0..255.", stacklevel=4)
    return list(images) if images.ndim == 4 else [images]


def any_image_reader(
    transform: Transform, least_side: int, white: int | None = None
) -> Callable[[Any], Any]:
    """Return a function from one of `list_images` to `transform` of it. It raises `Unreadable`.

    An array of more than 8 bits is scaled so that `white` becomes 255.
    """
    # Each kind of image is traced when it is first met, for any size, and by only one thread.
    for_files = functools.cache(lambda: image_reader(transform, least_side))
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
            pixels = pixels_of(image) if isinstance(image, Image.Image) else image
        except (OSError, ValueError) as error:
            raise Unreadable(str(error)) from error
        if white and (pixels.dtype in (np.uint16, np.int16) or pixels.max() > WHITE):
            pixels = pixels * (WHITE / white)
        if pixels.dtype != np.uint8:
            pixels = pixels.astype(np.float32, copy=False)
        with tracing:
            read_array = for_arrays(tf.TensorSpec((None, None, pixels.shape[-1]), pixels.dtype))
        with tf.device("CPU"):
            return read_array(tf.constant(pixels))

    return read
