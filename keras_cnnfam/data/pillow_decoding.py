"""Image headers, and files decoded as a viewer shows them. It needs no TensorFlow."""

import functools
import io
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageSequence

from keras_cnnfam.data import depth

MOST_PIXELS = 2**28
PIXEL_LIMIT = f"the limit of {MOST_PIXELS / 1e6:.0f} megapixels"
HUGE_PIXELS = 2**24  # past which an image is averaged down as soon as it is decoded
FULL_SIZE = 2**16  # as a least side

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
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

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


def decoded_side(resized_side: int) -> int:
    """Return the shorter side to decode an image at, leaving detail for crops of it."""
    return max(512, 2 * resized_side)


@contextmanager
def open_image(file: Path | bytes) -> Iterator[Image.Image]:
    """Read the header alone. Raises an `OSError` or `ValueError` that names the cause."""
    suffix = file.suffix.lower() if isinstance(file, Path) else ""
    unsupported = f"{suffix} is not supported; convert it to JPEG"
    if suffix in _RAW_SUFFIXES:
        raise ValueError(unsupported)
    if not (file.stat().st_size if isinstance(file, Path) else file):
        raise ValueError("the file is empty")
    with _own_pixel_limit:
        try:
            source = file if isinstance(file, Path) else io.BytesIO(file)
            image = Image.open(source, formats=_FORMATS)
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
        is_turned = _orientation(image) in _TURNED_SIDEWAYS
        return image.size if is_turned else (image.height, image.width)


def _orientation(image: Image.Image) -> Any:
    # Not `getexif`, which decodes the whole of a PNG, and reads tags that viewers do not.
    exif = Image.Exif()
    with suppress(Exception):  # malformed EXIF raises many kinds, and is read as upright
        exif.load(image.info.get("exif", b""))
        return exif.get(ExifTags.Base.Orientation)
    return None


def turn_of(path: Path) -> Image.Transpose | None:
    """Return what a viewer does to a file's pixels. One that cannot be read gets None."""
    with suppress(OSError, ValueError), open_image(path) as image:
        return _TURNS.get(_orientation(image))
    return None


def upright(image: Image.Image) -> Image.Image:
    image.load()  # A PNG's EXIF may follow its pixels. A TIFF turns itself now.
    turn = _TURNS.get(_orientation(image))
    return image if turn is None else image.transpose(turn)


def count_frames(image: Image.Image) -> int:
    """Return the frames of an animation, or the pages of a stack. Previews and layers are none."""
    if image.format in ("MPO", "PSD") or not getattr(image, "is_animated", False):
        return 1
    if image.format != "TIFF":
        return image.n_frames  # type: ignore[attr-defined]
    sizes = [page.size for page in ImageSequence.Iterator(image)]
    image.seek(0)
    return len(sizes) if len(set(sizes)) == 1 else 1


def deep_pixels(image: Image.Image, file: Path | bytes | None = None) -> np.ndarray | None:
    """Return the pixels of an opaque image of 16 bits, of which Pillow would keep 8.

    A colour PNG is decoded twice for that, which needs its `file`.
    """
    if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
        return np.asarray(upright(image))
    if file is None or image.format != "PNG" or image.mode != "RGB":
        return None
    with open_image(file) as again:
        tiles: Any = getattr(again, "tile", ())
        if [tile.args for tile in tiles] != ["RGB;16B"]:
            return None
        tiles[0] = tiles[0]._replace(args="RGB;16L")  # so that Pillow keeps the low byte
        return 256 * np.asarray(upright(image), np.uint16) + np.asarray(upright(again))


def decode_with_pillow(path: Path | bytes | np.ndarray, white: Any = None) -> np.ndarray:
    """Decode a file, whose name may come from TensorFlow as bytes, at its full size."""
    file = Path(os.fsdecode(np.asarray(path).item()))
    return np.asarray(decode(file, FULL_SIZE, int(white) if white else None))


def decode(file: Path | bytes, least_side: int, white: int | None = None) -> Image.Image:
    """Decode a file's first frame. A large one comes out smaller, but not under `least_side`."""
    with open_image(file) as stored:
        is_jpeg = stored.format in ("JPEG", "MPO")
        if is_jpeg and min(stored.size) >= 2 * least_side:
            stored.draft(None, (least_side, least_side))
        picture = as_shown(stored, white, file)
    ratio = min(picture.size) // least_side
    if ratio > 1 and picture.width * picture.height > HUGE_PIXELS and not is_jpeg:
        return picture.resize([side // ratio for side in picture.size], Image.Resampling.BOX)
    return picture


def as_shown(
    stored: Image.Image, white: int | None = None, file: Path | bytes | None = None
) -> Image.Image:
    """Return the image upright, in RGB and on white. Of 16 bits, `white` becomes 255."""
    deep = deep_pixels(stored, file)
    if deep is not None:
        return Image.fromarray(depth.scaled(deep, white).round().astype(np.uint8)).convert("RGB")
    image = upright(stored)
    bits = getattr(stored, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, (8,))
    if max(bits) == 16 and image.mode == "RGB" and np.asarray(image).max() < _DIMMEST_HIGH_BYTE:
        raise ValueError("it is a colour TIFF that fills under 16 bits; save it as PNG")
    if image.mode in ("I", "F"):
        raise ValueError("signed or 32-bit pixels have no fixed range; save it as 8 or 16 bits")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
