"""The images of a report, as the contents of files."""

import io
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure
from PIL import Image

from keras_cnnfam.data.passes import images_at
from keras_cnnfam.data.split import Split

CASES_SHOWN = 24

_THUMBNAIL_SIDE = 256


class Case(NamedTuple):
    """An example for the template's `gallery`."""

    path: Path
    picture: bytes
    lines: Sequence[str]


def cases(split: Split, positions: Sequence[int], captions: Sequence[Sequence[str]]) -> list[Case]:
    pictures = thumbnails(split, set(positions))
    pairs = zip(positions, captions, strict=True)
    return [Case(Path(split.describe(at)), pictures[at], lines) for at, lines in pairs]


def thumbnails(split: Split, positions: Collection[int]) -> dict[int, bytes]:
    """Return a JPEG of the example at each position."""
    found = {}
    for position, pixels in images_at(split.for_resizing_to(_THUMBNAIL_SIDE), positions).items():
        image = Image.fromarray(pixels[..., :3] if split.channels >= 3 else pixels[..., 0])
        image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
        image.save(contents := io.BytesIO(), "JPEG", quality=88)
        found[position] = contents.getvalue()
    return found


def new_figure(height: float = 3.4) -> Figure:
    return Figure(figsize=(11, height), layout="constrained")


def as_png(figure: Figure) -> bytes:
    figure.savefig(contents := io.BytesIO(), format="png", dpi=110)
    return contents.getvalue()
