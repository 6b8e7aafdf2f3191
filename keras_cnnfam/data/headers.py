"""An encoded image's orientation and other headers, in standard ops so that servers have them."""

from collections.abc import Callable
from functools import partial

import numpy as np
import tensorflow as tf

# From a segment's position: whether it is the wanted one, where its content starts, and the next.
Step = Callable[[tf.Tensor, tf.Tensor], tuple[tf.Tensor, tf.Tensor, tf.Tensor]]

_ORIENTATION_TAG = 274
_PNG_DEPTH_AT, _PNG_COLOUR_TYPE_AT = 24, 25
_LONG = 4
_ENTRY_BYTES = 12
_APP1, _START_OF_SCAN, _FILL = 0xFFE1, 0xFFDA, 0xFFFF


def is_jpeg(contents: tf.Tensor) -> tf.Tensor:
    return tf.strings.substr(contents, 0, 3) == b"\xff\xd8\xff"


def is_png(contents: tf.Tensor) -> tf.Tensor:
    return tf.strings.substr(contents, 0, 4) == b"\x89PNG"


def read_orientation(contents: tf.Tensor) -> tf.Tensor:
    """Return a JPEG, PNG or WebP file's EXIF orientation, 1 to 8. With no valid tag it is 1."""
    octets = tf.io.decode_raw(contents, tf.uint8)
    start = tf.case(
        [
            (is_jpeg(contents), partial(_find_segment, octets, 2, _jpeg_segment)),
            (is_png(contents), partial(_find_segment, octets, 8, partial(_png_chunk, b"eXIf"))),
        ],
        default=partial(_find_segment, octets, 12, _webp_chunk),
    )
    return tf.cond(start > 0, partial(_orientation_tag, octets, start), lambda: tf.constant(1))


def is_deep_png(contents: tf.Tensor) -> tf.Tensor:
    """Return whether it is a PNG of 16 bits a channel."""
    depth = tf.strings.substr(
        tf.strings.join([tf.strings.substr(contents, 0, 25), " " * 25]), _PNG_DEPTH_AT, 1
    )
    return is_png(contents) & (depth == b"\x10")


def png_has_transparency(contents: tf.Tensor) -> tf.Tensor:
    octets = tf.io.decode_raw(contents, tf.uint8)
    has_alpha = read_number(octets, _PNG_COLOUR_TYPE_AT, 1) >= 4
    return has_alpha | (_find_segment(octets, 8, partial(_png_chunk, b"tRNS")) > 0)


def turn_upright(image: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    def turn(is_transposed: bool, mirrored_axes: list[int]) -> tf.Tensor:
        turned = tf.transpose(image, (1, 0, 2)) if is_transposed else image
        return tf.reverse(turned, mirrored_axes) if mirrored_axes else turned

    turns = [partial(turn, t, axes) for t in (False, True) for axes in ([], [1], [0, 1], [0])]
    return tf.switch_case(orientation - 1, turns)


def read_number(
    octets: tf.Tensor, at: int | tf.Tensor, size: int, little_endian: bool | tf.Tensor = False
) -> tf.Tensor:
    """Return the unsigned number at each position. One past the end reads the last byte again."""
    positions = tf.cast(at, tf.int64)[..., None] + np.arange(size)
    digits = tf.gather(octets, tf.minimum(positions, tf.size(octets, tf.int64) - 1))
    places = 256 ** np.arange(size, dtype=np.int64)
    places = tf.where(little_endian, places, places[::-1])
    return tf.reduce_sum(tf.cast(digits, tf.int64) * places, axis=-1)


def _has_text(octets: tf.Tensor, at: tf.Tensor, text: bytes) -> tf.Tensor:
    return read_number(octets, at, len(text)) == int.from_bytes(text)


def _find_segment(octets: tf.Tensor, first: int, step: Step) -> tf.Tensor:
    """Return where a header segment's content starts, or 0.

    A plain search could find a thumbnail's instead.
    """

    def advance(at: tf.Tensor, found: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        is_wanted, content, following = step(octets, at)
        return following, tf.where(is_wanted, content, found)

    return tf.while_loop(
        lambda at, found: (at < tf.size(octets, tf.int64)) & (found == 0),
        advance,
        (tf.constant(first, tf.int64), tf.constant(0, tf.int64)),
    )[1]


def _jpeg_segment(octets: tf.Tensor, at: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    marker = read_number(octets, at, 2)
    following = tf.where(marker == _FILL, at + 1, at + 2 + read_number(octets, at + 2, 2))
    is_last = (marker == _START_OF_SCAN) | (marker < 0xFF00)
    is_exif = (marker == _APP1) & _has_text(octets, at + 4, b"Exif\0")
    return is_exif, at + 4, tf.where(is_last, tf.size(octets, tf.int64), following)


def _png_chunk(
    name: bytes, octets: tf.Tensor, at: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    return _has_text(octets, at + 4, name), at + 8, at + 12 + read_number(octets, at, 4)


def _webp_chunk(octets: tf.Tensor, at: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    size = read_number(octets, at + 4, 4, little_endian=True)
    return _has_text(octets, at, b"EXIF"), at + 8, at + 8 + size + size % 2


def _orientation_tag(octets: tf.Tensor, start: tf.Tensor) -> tf.Tensor:
    header = tf.where(_has_text(octets, start, b"Exif"), start + 6, start)
    read = partial(read_number, octets, little_endian=_has_text(octets, header, b"II"))
    directory = header + read(header + 4, 4)
    entries = directory + 2 + _ENTRY_BYTES * tf.range(read(directory, 2))
    values = tf.where(read(entries + 2, 2) == _LONG, read(entries + 8, 4), read(entries + 8, 2))
    is_valid = (read(entries, 2) == _ORIENTATION_TAG) & (values >= 1) & (values <= 8)
    return tf.cast(tf.concat([tf.boolean_mask(values, is_valid), [1]], 0)[0], tf.int32)
