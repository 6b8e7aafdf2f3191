"""What every task draws answers with. It needs only Pillow."""

import functools
import importlib.util
import io
import itertools
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

# Tableau's ten, less their grey, which marks what is ignored.
_PALETTE = "1f77b4 ff7f0e 2ca02c d62728 9467bd 8c564b e377c2 bcbd22 17becf"
_COLOURS = itertools.cycle(ImageColor.getrgb(f"#{code}") for code in _PALETTE.split())
_LEAST_CAPTIONED_WIDTH, _MOST_ENLARGED_HEIGHT = 320, 4000
_LEAST_FONT = 11


@functools.cache
def colour_of(name: str) -> tuple[int, ...]:
    """Return the next colour for a new name, and the same one for it from then on."""
    return next(_COLOURS)


def font_for(picture: Image.Image, zoom: float = 1) -> Any:
    usual = max(_LEAST_FONT, max(picture.size) // 50)
    return _font(max(_LEAST_FONT, zoom * usual))


@functools.lru_cache(maxsize=16)
def _font(size: float) -> Any:
    """Return Matplotlib's font, which has far more letters than Pillow's, if that is installed."""
    spec = importlib.util.find_spec("matplotlib")
    fonts = Path(spec.origin or "").parent.glob("mpl-data/fonts/ttf/DejaVuSans.ttf") if spec else ()
    for file in fonts:
        return ImageFont.truetype(file, size)
    return ImageFont.load_default(size)


def captioned(photo: np.ndarray, caption: str) -> Image.Image:
    """Return the photo above a band of text, which is cut to its width."""
    picture = as_picture(photo).convert("RGB")
    zoom = -(-_LEAST_CAPTIONED_WIDTH // picture.width)
    zoom = max(1, min(zoom, _MOST_ENLARGED_HEIGHT // picture.height))
    picture = picture.resize((zoom * picture.width, zoom * picture.height))
    font = font_for(picture, 1.4)
    margin = round(font.size / 2)
    sheet = Image.new("RGB", (picture.width, picture.height + 4 * margin))
    sheet.paste(picture)
    line = " ".join(caption.split())
    if font.getlength(line) > picture.width - 2 * margin:
        fitting = int(len(line) * (picture.width - 4 * margin) / font.getlength(line))
        line = line[: max(0, fitting)].rsplit(", ", 1)[0]
    ImageDraw.Draw(sheet).text((margin, picture.height + 2 * margin), line, "white", font, "lm")
    return sheet


def as_picture(pixels: np.ndarray) -> Image.Image:
    """Return pixels of any number of channels as a picture in colour or grey."""
    pixels = np.clip(pixels, 0, 255).astype(np.uint8)
    return Image.fromarray(pixels[..., :3] if pixels.shape[-1] >= 3 else pixels[..., 0])


def size_within(picture: Image.Image, longest: int) -> tuple[int, int]:
    """Return its size, scaled to that longest side. Pillow's `thumbnail` rounds a thin one to 0."""
    width, height = (max(1, round(side * longest / max(picture.size))) for side in picture.size)
    return width, height


def shrunk(
    picture: Image.Image, longest: int, resampling: Image.Resampling = Image.Resampling.BICUBIC
) -> Image.Image:
    if max(picture.size) <= longest:
        return picture
    return picture.resize(size_within(picture, longest), resampling, reducing_gap=2)


def as_jpeg(image: Image.Image) -> bytes:
    contents = io.BytesIO()
    image.save(contents, "JPEG", quality=88)
    return contents.getvalue()


def as_png(image: Image.Image) -> bytes:
    contents = io.BytesIO()
    image.save(contents, "PNG")
    return contents.getvalue()


def in_a_grid(pictures: list[Image.Image], columns: int) -> Image.Image:
    width, height = (side + 4 for side in pictures[0].size)
    sheet = Image.new("RGB", (width * columns, height * -(-len(pictures) // columns)), "white")
    for number, picture in enumerate(pictures):
        row, column = divmod(number, columns)
        sheet.paste(picture, (column * width + 2, row * height + 2))
    return sheet
