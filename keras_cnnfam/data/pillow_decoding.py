"""Image headers, and the formats that TensorFlow cannot decode."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageOps, ImageSequence

from keras_cnnfam.data import depth

MOST_PIXELS = 2**28
PIXEL_LIMIT = f"the limit of {MOST_PIXELS / 1e6:.0f} megapixels"

# Not all of Pillow's: EPS runs Ghostscript, and icons are decoded before their size is known.
_FORMATS = (
    "JPEG",
    "PNG",
    "WEBP",
    "TIFF",
    "AVIF",
    "BMP",
    "GIF",
    "JPEG2000",
    "PPM",
    "TGA",
    "PSD",
    "HEIF",
)
# Pillow would open most of these as TIFF, and give their thumbnail.
_RAW_SUFFIXES = (".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2")
_UNSUPPORTED_SUFFIXES = (*_RAW_SUFFIXES, ".jxl")
_DIMMEST_HIGH_BYTE = 64  # Of 16 bits in colour, Pillow reads only the high byte.
_TURNED_SIDEWAYS = (5, 6, 7, 8)

pi_heif.register_heif_opener()


class _OwnPixelLimit:
    """Lifts Pillow's lower limit, which is global, for only as long as some thread is inside."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._before, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                Image.MAX_IMAGE_PIXELS = self._before


_own_pixel_limit = _OwnPixelLimit()


def has_image_suffix(file: Path) -> bool:
    """Return whether a file is named as an image.

    That holds also of photos that we cannot read: they are an error, not stray files to pass over.
    """
    return file.suffix.lower() in image_suffixes()


@functools.cache
def image_suffixes() -> frozenset[str]:
    known = Image.registered_extensions().items()
    readable = (suffix for suffix, form in known if form in (*_FORMATS, "MPO"))
    return frozenset((*readable, *_UNSUPPORTED_SUFFIXES))


def may_be_image(file: Path) -> bool:
    """Return whether a file's suffix or header is an image's."""
    if has_image_suffix(file):
        return True
    try:
        with open_image(file):
            return True
    except (OSError, ValueError):
        return False


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Read the header alone. Raises an `OSError` or `ValueError` that names the cause."""
    suffix = path.suffix.lower()
    unsupported = f"{suffix} is not supported; convert it to JPEG"
    if suffix in _RAW_SUFFIXES:
        raise ValueError(unsupported)
    if path.stat().st_size == 0:
        raise ValueError("the file is empty")
    with _own_pixel_limit:
        try:
            image = Image.open(path, formats=_FORMATS)
        except Image.UnidentifiedImageError:
            cause = unsupported if suffix in _UNSUPPORTED_SUFFIXES else "not a known image format"
            raise ValueError(cause) from None
        with image:
            if image.width * image.height > MOST_PIXELS:
                raise ValueError(f"{image.width}x{image.height} is past {PIXEL_LIMIT}")
            yield image


def upright_sides(path: Path) -> tuple[int, int]:
    """Return the height and width that a viewer shows, from the header."""
    with open_image(path) as image:
        # Not `getexif`, which decodes the whole of a PNG.
        exif, is_turned = Image.Exif(), False
        with suppress(Exception):  # malformed EXIF raises many kinds, and is read as upright
            exif.load(image.info.get("exif", b""))
            is_turned = exif.get(ExifTags.Base.Orientation) in _TURNED_SIDEWAYS
        return image.size if is_turned else (image.height, image.width)


def count_frames(image: Image.Image) -> int:
    """Return the frames of an animation, or the pages of a stack. Previews and layers are none."""
    if image.format in ("MPO", "PSD") or not getattr(image, "is_animated", False):
        return 1
    if image.format != "TIFF":
        return image.n_frames  # type: ignore[attr-defined]
    sizes = [page.size for page in ImageSequence.Iterator(image)]
    image.seek(0)
    return len(sizes) if len(set(sizes)) == 1 else 1


def deep_pixels(image: Image.Image) -> np.ndarray | None:
    """Return the pixels of a grey image of 16 bits, which Pillow would clip at 255."""
    is_deep = image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM")
    return np.asarray(ImageOps.exif_transpose(image)) if is_deep else None


def decode_with_pillow(path: Path | bytes | np.ndarray, white: Any = None) -> np.ndarray:
    with open_image(Path(os.fsdecode(np.asarray(path).item()))) as stored:
        return pixels_of(stored, int(white) if white else None)


def pixels_of(stored: Image.Image, white: int | None = None) -> np.ndarray:
    """Return RGB bytes, as a viewer shows the image. Of 16 bits, `white` becomes 255."""
    deep = deep_pixels(stored)
    if deep is not None:
        return np.repeat(depth.scaled(deep, white).round().astype(np.uint8)[..., None], 3, -1)
    image = ImageOps.exif_transpose(stored)
    bits = getattr(stored, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, (8,))
    if max(bits) == 16 and image.mode == "RGB" and np.asarray(image).max() < _DIMMEST_HIGH_BYTE:
        raise ValueError("it is a colour TIFF that fills under 16 bits; save it as PNG")
    if image.mode in ("I", "F"):
        raise ValueError("signed or 32-bit pixels have no fixed range; save it as 8 or 16 bits")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB"))
