"""The images that a caller hands to `predict` or `explain`: files, bytes, arrays or Pillow's."""

import os
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.inspection import Transform, Unreadable, image_reader
from keras_cnnfam.data.listing import files_under
from keras_cnnfam.data.pillow_decoding import may_be_image, pixels_of
from keras_cnnfam.data.split import WHITE

_MOST_CHANNELS = 4


def list_images(given: Any, channels: int) -> list[Any]:
    """Return each image as a path, bytes, a Pillow image or an array with a channel axis."""
    if isinstance(given, str | os.PathLike):
        path = Path(given).expanduser()
        found = list(filter(may_be_image, files_under(path))) if path.is_dir() else [path]
        if not found:
            raise UsageError(f"{path} has no images.")
        return found
    if isinstance(given, bytes | bytearray | Image.Image):
        return [given]
    if hasattr(given, "read"):
        return [given.read()]
    if hasattr(given, "shape") and (array := np.asarray(given)).dtype.kind in "buif":
        return _split_array(array, channels)
    if not hasattr(given, "__iter__"):
        raise UsageError(f"An image is a path, bytes, an array or Pillow's; got {given!r:.60}.")
    return [image for each in given for image in list_images(each, channels)]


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
    transform: Transform, least_side: int, reads_files: bool, white: int | None = None
) -> Callable[[Any], tf.Tensor]:
    """Return a function from one of `list_images` to `transform` of it, or `Unreadable`.

    An array of more than 8 bits is scaled so that `white` becomes 255.
    """
    read_file: Any = image_reader(transform, least_side) if reads_files else None

    def read(image: Any) -> tf.Tensor:
        if isinstance(image, Path):
            return read_file(image)
        if isinstance(image, bytes | bytearray):
            with tempfile.TemporaryDirectory() as scratch:
                Path(scratch, "image").write_bytes(image)
                return read_file(Path(scratch, "image"))
        try:
            pixels = pixels_of(image) if isinstance(image, Image.Image) else image
        except (OSError, ValueError) as error:
            raise Unreadable(str(error)) from error
        if white and (pixels.dtype in (np.uint16, np.int16) or pixels.max() > WHITE):
            pixels = pixels * (WHITE / white)
        with tf.device("CPU"):
            return transform(tf.constant(pixels.astype(np.float32)))

    return read
