"""Image files to RGB pixels, as a viewer shows them."""

import os
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import ExifTags, Image, ImageOps

_JPEG_END = b"\xff\xd9"
UNREADABLE = (OSError, SyntaxError, ValueError, Image.DecompressionBombError)


def needs_pillow(path: Path) -> bool:
    """Whether TensorFlow would misread or refuse the file. Raises one of `UNREADABLE` if bad."""
    with Image.open(path) as image:
        is_plain = (
            image.format in ("JPEG", "PNG")
            and image.mode in ("RGB", "L")
            and not image.has_transparency_data
            and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        )
        # Decoding a million JPEGs just to check them would take hours. A cut one has no end mark.
        if not (is_plain and image.format == "JPEG" and _ends_with(path, _JPEG_END)):
            image.load()
    return not is_plain


def decode_file(path: tf.Tensor, with_pillow: tf.Tensor) -> tf.Tensor:
    def by_tensorflow() -> tf.Tensor:
        # This op reads PNG too. Its default JPEG transform is several levels off Pillow's.
        return tf.io.decode_jpeg(tf.io.read_file(path), channels=3, dct_method="INTEGER_ACCURATE")

    def by_pillow() -> tf.Tensor:
        return tf.numpy_function(_decode_with_pillow, [path], tf.uint8, stateful=False)

    return tf.ensure_shape(tf.cond(with_pillow, by_pillow, by_tensorflow), (None, None, 3))


def _decode_with_pillow(path: bytes | np.ndarray) -> np.ndarray:
    with Image.open(os.fsdecode(np.asarray(path).item())) as stored:
        image = ImageOps.exif_transpose(stored)
    if image.mode.startswith("I;16"):
        # Pillow would clip these at 255 rather than scale them.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB"))


def _ends_with(path: Path, ending: bytes) -> bool:
    with path.open("rb") as file:
        file.seek(-len(ending), os.SEEK_END)
        return file.read() == ending
