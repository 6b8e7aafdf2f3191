"""`pillow_decoding` in TensorFlow's own ops, for input pipelines and for SavedModels."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import tensorflow as tf
from PIL import Image

from keras_cnnfam.data import headers
from keras_cnnfam.data.depth import WHITE, WHITES
from keras_cnnfam.data.pillow_decoding import (
    HUGE_PIXELS,
    MOST_PIXELS,
    PIXEL_LIMIT,
    decode_with_pillow,
)
from keras_cnnfam.data.windows import ChooseWindow, cut

# In place of an orientation: the file is not one for TensorFlow.
BY_PILLOW = 0

_UPRIGHT = 1
_COLOUR_MARGIN = 4  # columns: a JPEG's colour is interpolated from its neighbours
_DCT_METHOD = "INTEGER_ACCURATE"  # The default is several levels off Pillow's.
_JPEG_RATIOS = (1, 2, 4, 8)
_MOST_JPEG_PIXELS = 2**27 - 1  # TensorFlow refuses to produce more


def decode_file(
    path: tf.Tensor,
    orientation: tf.Tensor,
    least_side: int,
    choose: ChooseWindow | None = None,
    white: int | None = None,
) -> tf.Tensor:
    """Decode an image file to upright RGB.

    `orientation` is what `inspect_file` found. With `choose`, only that window.
    """
    contents = tf.io.read_file(path)

    def whole() -> tf.Tensor:
        image = tf.cond(
            orientation == BY_PILLOW,
            lambda: shrunk_if_huge(_by_pillow(path, white), least_side),
            lambda: decode_bytes(contents, orientation, least_side, white),
        )
        return tf.ensure_shape(image, (None, None, 3))

    if choose is None:
        return whole()
    image = tf.cond(
        headers.is_jpeg(contents) & (orientation == _UPRIGHT),
        lambda: _decode_jpeg(contents, least_side, choose),
        lambda: cut(whole(), choose),
    )
    return tf.ensure_shape(image, (None, None, 3))


def decode_request(contents: tf.Tensor, least_side: int, white: int | None = None) -> tf.Tensor:
    """Decode an image's bytes as `decode_file` does, where nothing has inspected them."""
    is_webp = tf.strings.substr(tf.strings.join([contents, " " * 12]), 8, 4) == b"WEBP"
    is_known = headers.is_jpeg(contents) | headers.is_png(contents) | is_webp
    with tf.control_dependencies([tf.Assert(is_known, ["An image is not JPEG, PNG or WebP."])]):
        contents = tf.identity(contents)
    is_small = _declared_pixels(contents) <= MOST_PIXELS
    with tf.control_dependencies([tf.Assert(is_small, [f"An image is past {PIXEL_LIMIT}."])]):
        contents = tf.identity(contents)
    return decode_bytes(contents, headers.read_orientation(contents), least_side, white)


def decode_bytes(
    contents: tf.Tensor, orientation: tf.Tensor, least_side: int, white: Any = None
) -> tf.Tensor:
    """Decode an image's bytes to upright RGB.

    A large JPEG comes out at a half, quarter or eighth, if that leaves `least_side` pixels. In a
    PNG of 16 bits, `white` becomes 255. If that is None or 0, the bits that it fills give one.
    """
    numbers = (tf.cast(0 if each is None else each, tf.int32) for each in (orientation, white))
    return _decoder(least_side)(contents, *numbers)


@lru_cache(maxsize=16)
def _decoder(least_side: int) -> Callable[..., tf.Tensor]:
    """Trace the decoder once. It takes a second, which every pass and epoch would pay again."""
    signature = tf.TensorSpec((), tf.string), *[tf.TensorSpec((), tf.int32)] * 2

    def decode(contents: tf.Tensor, orientation: tf.Tensor, white: tf.Tensor) -> tf.Tensor:
        return _decode_any_format(contents, orientation, least_side, white)

    with tf.init_scope(), tf.device("CPU"):
        return tf.function(decode, autograph=False).get_concrete_function(*signature)


def _decode_any_format(
    contents: tf.Tensor, orientation: tf.Tensor, least_side: int, white: tf.Tensor
) -> tf.Tensor:
    def decode(channels: int) -> tf.Tensor:
        image = tf.io.decode_image(contents, channels, expand_animations=False)
        image = shrunk_if_huge(tf.ensure_shape(image, (None, None, None)), least_side)
        return image if channels == 3 else _on_white(image)

    def decode_deep_png() -> tf.Tensor:
        stored = tf.cast(tf.io.decode_png(contents, 3, tf.uint16), tf.float32)
        whites = tf.constant(WHITES, tf.float32)
        own = tf.reduce_min(tf.where(whites >= tf.reduce_max(stored), whites, WHITES[-1]))
        scale = WHITE / tf.where(white > 0, tf.cast(white, tf.float32), own)
        return shrunk_if_huge(tf.saturate_cast(tf.round(stored * scale), tf.uint8), least_side)

    def decode_png() -> tf.Tensor:
        def opaque() -> tf.Tensor:
            return tf.cond(headers.is_deep_png(contents), decode_deep_png, partial(decode, 3))

        # Below 8 bits, the alpha that TensorFlow adds to an opaque image is nearly transparent.
        return tf.cond(headers.png_has_transparency(contents), partial(decode, 4), opaque)

    image = tf.case(
        [
            (headers.is_jpeg(contents), partial(_decode_jpeg, contents, least_side)),
            (headers.is_png(contents), decode_png),
        ],
        default=partial(decode, 0),  # WebP gives only the channels that it has
    )
    return tf.ensure_shape(headers.turn_upright(image, orientation), (None, None, 3))


def decode_if_plain(contents: bytes, header: Image.Image, least_side: int) -> tf.Tensor | None:
    """Decode as `decode_bytes` does, if nothing calls for more than one op; or else return None.

    For a small image, running that function's graph takes several times as long as decoding.
    """
    if header.width * header.height > HUGE_PIXELS:
        return None
    if header.format == "JPEG" and b"Exif\0" not in contents:
        ratio = max(x for x in _JPEG_RATIOS if x == 1 or min(header.size) // x >= least_side)
        return tf.io.decode_jpeg(contents, 3, ratio, dct_method=_DCT_METHOD)
    is_opaque = header.mode in ("L", "RGB") and b"tRNS" not in contents
    if header.format == "PNG" and is_opaque and contents[24] == 8 and b"eXIf" not in contents:
        return tf.io.decode_png(contents, 3)
    return None


def shrunk_if_huge(image: tf.Tensor, least_side: int) -> tf.Tensor:
    """Average a very large image down while it is bytes, since floats take four times the room."""
    sides = tf.shape(image, tf.int64)[:2]
    ratio = tf.reduce_min(sides) // least_side

    def shrunk() -> tf.Tensor:
        means = tf.image.resize(image, tf.cast(sides // ratio, tf.int32), "area")
        return tf.cast(tf.round(means), tf.uint8)

    return tf.cond((ratio > 1) & (tf.reduce_prod(sides) > HUGE_PIXELS), shrunk, lambda: image)


def _by_pillow(path: tf.Tensor, white: int | None) -> tf.Tensor:
    image = tf.numpy_function(decode_with_pillow, [path, white or 0], tf.uint8, stateful=False)
    return tf.ensure_shape(image, (None, None, 3))


def _decode_jpeg(
    contents: tf.Tensor, least_side: int, choose: ChooseWindow | None = None
) -> tf.Tensor:
    sides = tf.io.extract_jpeg_shape(contents, tf.int64)[:2]
    halvings = tf.math.count_nonzero(tf.reduce_min(sides) // _JPEG_RATIOS[1:] >= least_side)
    halvings = tf.maximum(halvings, tf.cast(tf.reduce_prod(sides) > _MOST_JPEG_PIXELS, tf.int64))

    def run(decode: Callable[..., tf.Tensor]) -> tf.Tensor:
        decode = partial(decode, channels=3, dct_method=_DCT_METHOD)
        by_ratio = [partial(decode, ratio=ratio) for ratio in _JPEG_RATIOS]
        return tf.switch_case(tf.cast(halvings, tf.int32), by_ratio)

    if choose is None:
        return run(partial(tf.io.decode_jpeg, contents))
    reduced = tf.cast(-(-sides // 2**halvings), tf.int32)
    top, left, height, width = tf.unstack(choose(reduced), 4)
    start = tf.maximum(left - _COLOUR_MARGIN, 0)
    end = tf.minimum(left + width + _COLOUR_MARGIN, reduced[1])
    wider = run(partial(tf.io.decode_and_crop_jpeg, contents, [top, start, height, end - start]))
    return tf.slice(wider, (0, left - start, 0), (-1, width, -1))


def _on_white(image: tf.Tensor) -> tf.Tensor:
    colours, alpha = image[..., :3], image[..., 3:]

    def blend() -> tf.Tensor:
        darkness = (255 - tf.cast(colours, tf.float32)) * tf.cast(alpha, tf.float32) / 255
        return tf.cast(tf.round(255 - darkness), tf.uint8)

    return tf.cond(tf.reduce_all(alpha == 255), lambda: colours, blend)


def _declared_pixels(contents: tf.Tensor) -> tf.Tensor:
    def of_png() -> tf.Tensor:
        header = tf.io.decode_raw(tf.strings.substr(contents, 0, 24), tf.uint8)
        return headers.read_number(header, tf.constant([16, 20]), 4)

    sides = tf.case(
        [
            (headers.is_jpeg(contents), lambda: tf.io.extract_jpeg_shape(contents, tf.int64)[:2]),
            (headers.is_png(contents), of_png),
        ],
        default=lambda: tf.zeros(2, tf.int64),  # WebP's own limit is below ours
    )
    return tf.reduce_prod(tf.cast(sides, tf.float64))
