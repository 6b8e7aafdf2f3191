"""Reading image files that nothing has checked yet, and saying why one cannot be read."""

import contextlib
import functools
import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_cnnfam.data import depth, headers
from keras_cnnfam.data.decoding import BY_PILLOW, decode_bytes, decode_if_plain, shrunk_if_huge
from keras_cnnfam.data.depth import WHITE
from keras_cnnfam.data.likeness.sketches import sketch_of
from keras_cnnfam.data.listing import Entry
from keras_cnnfam.data.pillow_decoding import (
    count_frames,
    decode_with_pillow,
    deep_pixels,
    open_image,
)
from keras_cnnfam.data.read_ahead import Unreadable

_TENSORFLOW_FORMATS = ("JPEG", "MPO", "PNG")
_SKETCHED_FROM = 96  # pixels; from fewer, a JPEG's rounded size would shift its sketch
_ROWS_COMPARED = 32
_FIRST_SIDEWAYS = 5  # of the EXIF orientations


class ImageFile(NamedTuple):
    path: Path
    orientation: int  # or BY_PILLOW
    digest: bytes
    stamp: int  # from `stamp_of`
    sketch: np.ndarray
    white: int = WHITE  # of the fewest bits that hold its pixels
    frames: int = 1
    size: tuple[int, int] = (0, 0)  # the upright width and height
    flatness: float = 0.0  # the share of its pixels that are just like the next


# Listed files that have been read, each with what the user says of it.
Checked = list[tuple[Entry, ImageFile]]


def inspect_file(path: Path, digest: bytes | None = None) -> ImageFile:
    """Really decode the file, a JPEG at down to an eighth of its size. Raises `Unreadable`."""
    read = _read_if_plain(path) or _read(path)
    pixels = read.image.numpy()
    return ImageFile(
        path,
        read.orientation,
        digest or digest_of(path),
        stamp_of(path),
        sketch_of(pixels),
        read.white,
        read.frames,
        read.size,
        _flatness(pixels),
    )


def _flatness(pixels: np.ndarray) -> float:
    rows = pixels[:: 1 + len(pixels) // _ROWS_COMPARED, :, 1]
    return np.count_nonzero(rows[:, 1:] == rows[:, :-1]) / max(1, rows.size - len(rows))


def digest_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()[:16]


def stamp_of(path: Path) -> int:
    """Return a number that changes when the file does, without reading it."""
    status = path.stat()
    return hash((status.st_size, status.st_mtime_ns, status.st_ino))


class _Read(NamedTuple):
    image: tf.Tensor
    orientation: int  # or BY_PILLOW
    white: int
    frames: int
    size: tuple[int, int]


def _read(path: Path) -> _Read:
    """Return the first frame, decoded as training will decode it, and what else was found."""
    try:
        with open_image(path) as header:
            suits_tensorflow = header.format in _TENSORFLOW_FORMATS
            size, frames = header.size, count_frames(header)
            deep = deep_pixels(header, path)
        white = WHITE if deep is None else depth.white_for(deep.max())
        with tf.device("CPU"):
            try:
                if suits_tensorflow:
                    image, orientation = _decoder()(tf.constant(path.read_bytes()))
                    turn = int(orientation.numpy())
                    upright = size[::-1] if turn >= _FIRST_SIDEWAYS else size
                    return _Read(image, turn, white, frames, upright)
            except tf.errors.OpError:
                pass  # Pillow may manage, and otherwise says why not
            pixels = decode_with_pillow(path)
            image = shrunk_if_huge(tf.constant(pixels), _SKETCHED_FROM)
            return _Read(image, BY_PILLOW, white, frames, (pixels.shape[1], pixels.shape[0]))
    except Exception as error:  # Pillow's decoders raise many kinds
        raise Unreadable.from_error(error) from error


def _read_if_plain(path: Path) -> _Read | None:
    # Pillow and TensorFlow raise many kinds. The whole reader will name the cause.
    with contextlib.suppress(Exception), open_image(path) as header, tf.device("CPU"):
        if header.format in _TENSORFLOW_FORMATS and count_frames(header) == 1:
            image = decode_if_plain(path.read_bytes(), header, _SKETCHED_FROM)
            return None if image is None else _Read(image, 1, WHITE, 1, header.size)
    return None


@functools.cache
def _decoder() -> Any:
    """Return a function from bytes to pixels and orientation. It takes a second to trace."""

    def decode(contents: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        orientation = headers.read_orientation(contents)
        return decode_bytes(contents, orientation, _SKETCHED_FROM), orientation

    with tf.device("CPU"):
        function = tf.function(decode, autograph=False)
        return function.get_concrete_function(tf.TensorSpec((), tf.string))
