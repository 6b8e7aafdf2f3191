"""The images that a caller hands to `predict` or `explain`: files, bytes, arrays or Pillow's."""

import os
import warnings
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data import depth
from keras_cnnfam.data.depth import WHITE
from keras_cnnfam.data.exclusion import Globs, excluding, is_excluded
from keras_cnnfam.data.frames import Frame, is_video
from keras_cnnfam.data.framing import Pixels
from keras_cnnfam.data.listing import files_under
from keras_cnnfam.data.pillow_decoding import as_shown, decode, may_be_image
from keras_cnnfam.data.read_ahead import Unreadable

_MOST_CHANNELS = 4
_OVERSHOOT = 64  # grey levels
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
    if not path.is_dir():
        return [] if is_excluded(path) else [path]
    return images_in(path)


def images_in(folder: Path) -> list[Path]:
    """Return a folder's images, to any depth; or its videos, if it has nothing but those."""
    files = files_under(folder)
    images, videos = list(filter(may_be_image, files)), list(filter(is_video, files))
    if not (images or videos):
        raise UsageError(f"{folder} has no images.")
    if images and videos:  # as from a phone, which keeps a clip beside each photo
        warnings.warn(
            f"Passing over {len(videos):,} video(s) in {folder}. To read them, name them.",
            stacklevel=2,
        )
    return images or videos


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


def pixels_in(image: Any, least_side: int, white: int | None = None) -> Pixels:
    """Return the upright pixels of a frame, or of one of `list_images`. Raises `Unreadable`.

    A large file comes out smaller, but not under `least_side`. Pixels of more than 8 bits are
    scaled so that `white` becomes 255.
    """
    try:
        if isinstance(image, np.ndarray):
            return _in_range(image, white)
        if isinstance(image, Frame):
            return as_shown(image.picture(), white)
        if isinstance(image, Image.Image):
            return as_shown(image, white)
        return decode(image if isinstance(image, Path) else bytes(image), least_side, white)
    except Exception as error:  # Pillow's decoders raise many kinds
        raise Unreadable.from_error(error) from error


def _in_range(array: np.ndarray, white: int | None) -> np.ndarray:
    if array.dtype == np.uint8:
        return array
    is_deep = array.max() > WHITE + _OVERSHOOT * (array.dtype.kind == "f")
    if is_deep or (white and array.dtype in (np.uint16, np.int16)):
        return depth.scaled(array, white).round().clip(0).astype(np.uint8)  # as its file would be
    as_bytes = array.astype(np.uint8)
    return as_bytes if np.array_equal(as_bytes, array) else array.astype(np.float32, copy=False)
