"""Reading image files that nothing has checked yet, and saying why one cannot be read."""

import contextlib
import functools
import hashlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf
from PIL import Image

from keras_cnnfam.data import depth, headers
from keras_cnnfam.data.decoding import BY_PILLOW, decode_bytes, decode_if_plain, shrunk_if_huge
from keras_cnnfam.data.depth import WHITE
from keras_cnnfam.data.likeness.sketches import sketch_of
from keras_cnnfam.data.pillow_decoding import (
    count_frames,
    decode_with_pillow,
    deep_pixels,
    open_image,
)

Result = TypeVar("Result")
Transform = Callable[[tf.Tensor], Any]

_TENSORFLOW_FORMATS = ("JPEG", "MPO", "PNG")
# Each may hold a whole decoded photo.
_THREADS = min(8, os.cpu_count() or 1)
_QUEUED = 32
_SKETCHED_FROM = 96  # pixels; from fewer, a JPEG's rounded size would shift its sketch
_ROWS_COMPARED = 32
_FIRST_SIDEWAYS = 5  # of the EXIF orientations
_BYTES, _PIXELS = tf.TensorSpec((), tf.string), tf.TensorSpec((None, None, 3), tf.uint8)


class Unreadable(Exception):
    """The message is the cause, without the path."""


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


def inspect_file(path: Path, digest: bytes | None = None) -> ImageFile:
    """Really decode the file, a JPEG at down to an eighth of its size. Raises `Unreadable`."""
    read = _read_if_plain(path) or _trial_reader().read(path, counts_frames=True)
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


def image_reader(
    transform: Transform, least_side: int, white: int | None = None
) -> Callable[[Path], tf.Tensor]:
    """Return a function from a file to `transform` of its pixels. It raises `Unreadable`."""
    reader = _Reader(transform, least_side, white)
    return lambda path: reader.read(path).image


def read_each(
    read: Callable[[Path], Result], paths: Iterable[Path]
) -> Iterator[Result | Unreadable]:
    """Yield `read` of each path in order, from several threads that never run far ahead."""

    def attempt(path: Path) -> Result | Unreadable:
        try:
            return read(path)
        except Unreadable as error:
            # A new one, since the traceback holds the file's contents.
            return Unreadable(str(error))

    if isinstance(paths, list) and len(paths) == 1:  # Starting a thread would only add delay.
        yield attempt(paths[0])
        return
    paths = iter(paths)
    with ThreadPoolExecutor(_THREADS) as pool:
        while chunk := list(itertools.islice(paths, _QUEUED)):
            yield from pool.map(attempt, chunk)


class _Read(NamedTuple):
    image: tf.Tensor
    orientation: int  # or BY_PILLOW
    white: int
    frames: int
    size: tuple[int, int]


class _Reader:
    def __init__(self, transform: Transform, least_side: int, white: int | None = None) -> None:
        decode, self._white = _decoder(least_side, white), white

        def from_bytes(contents: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            image, orientation = decode(contents)
            return transform(image), orientation

        def from_pixels(image: tf.Tensor) -> tf.Tensor:
            return transform(shrunk_if_huge(image, least_side))

        self._from_bytes = traced_on_cpu(from_bytes, _BYTES)
        self._from_pixels = traced_on_cpu(from_pixels, _PIXELS)

    def read(self, path: Path, counts_frames: bool = False) -> _Read:
        """Return the transformed image of the first frame, and what else was found."""
        try:
            with open_image(path) as header:
                suits_tensorflow = header.format in _TENSORFLOW_FORMATS
                size = header.size
                frames = count_frames(header) if counts_frames else 1
                deep = _deep_pixels(header, path)
            if deep is not None:
                depth.require_within(deep, self._white)
            facts = WHITE if deep is None else depth.white_for(deep.max()), frames
            with tf.device("CPU"):
                try:
                    if suits_tensorflow:
                        image, orientation = self._from_bytes(tf.constant(path.read_bytes()))
                        turn = int(orientation.numpy())
                        upright = size[::-1] if turn >= _FIRST_SIDEWAYS else size
                        return _Read(image, turn, *facts, upright)
                except tf.errors.OpError:
                    pass  # Pillow may manage, and otherwise says why not
                pixels = decode_with_pillow(path, self._white)
                image = self._from_pixels(tf.constant(pixels))
                return _Read(image, BY_PILLOW, *facts, (pixels.shape[1], pixels.shape[0]))
        except Exception as error:  # Pillow's decoders raise many kinds
            raise Unreadable(getattr(error, "strerror", None) or str(error)) from error


def _read_if_plain(path: Path) -> _Read | None:
    # Pillow and TensorFlow raise many kinds. The whole reader will name the cause.
    with contextlib.suppress(Exception), open_image(path) as header, tf.device("CPU"):
        if header.format in _TENSORFLOW_FORMATS and count_frames(header) == 1:
            image = decode_if_plain(path.read_bytes(), header, _SKETCHED_FROM)
            return None if image is None else _Read(image, 1, WHITE, 1, header.size)
    return None


def _deep_pixels(header: Image.Image, path: Path) -> np.ndarray | None:
    """Return the stored pixels of an opaque image of 16 bits."""
    if header.format != "PNG" or header.mode != "RGB":
        return deep_pixels(header)
    with path.open("rb") as file:
        is_deep = file.read(25)[-1] == 16
    with tf.device("CPU"):
        return tf.io.decode_png(path.read_bytes(), 3, tf.uint16).numpy() if is_deep else None


@functools.lru_cache(maxsize=8)
def _decoder(least_side: int, white: int | None) -> Any:
    """Return a function from bytes to pixels and orientation. It takes a second to trace."""

    def decode(contents: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        orientation = headers.read_orientation(contents)
        return decode_bytes(contents, orientation, least_side, white), orientation

    return traced_on_cpu(decode, _BYTES)


def traced_on_cpu(function: Callable[[tf.Tensor], Any], spec: tf.TensorSpec) -> Any:
    with tf.device("CPU"):
        return tf.function(function, autograph=False).get_concrete_function(spec)


@functools.cache
def _trial_reader() -> _Reader:
    return _Reader(tf.identity, _SKETCHED_FROM)
