"""What an annotation file says, in one form for every format."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.account import count_and_list
from keras_cnnfam.data.listing import normal_name


class Box(NamedTuple):
    name: str
    corners: tuple[float, ...]  # xmin, ymin, xmax, ymax
    is_crowd: bool = False
    is_difficult: bool = False
    area: float | None = None  # COCO's, which is that of the mask
    degrees: float = 0.0  # by which it is turned about its centre


class Outline(NamedTuple):
    """An object's polygons, each as x, y, x, y and so on; or COCO's run lengths for these sides."""

    name: str
    polygons: Sequence[Sequence[float]] = ()
    runs: Sequence[int] | str = ()
    sides: Sequence[int] = ()

    def run_lengths(self) -> Sequence[int]:
        """Read any text as COCO writes it: five bits a letter, each less the last but one."""
        if not isinstance(self.runs, str):
            return self.runs
        counts, value, shift = list[int](), 0, 0
        for code in (ord(letter) - 48 for letter in self.runs):
            value, shift = value | (code & 0x1F) << shift, min(shift + 5, 64)
            if not code & 0x20:
                value -= 1 << shift if code & 0x10 else 0
                counts.append(value + (counts[-2] if len(counts) > 2 else 0))
                value = shift = 0
        return counts


def unreadable(name: str) -> Box:
    """Return the box of an object that is there, though we cannot tell where."""
    return Box(name, (math.nan,) * 4)


@dataclass
class Marked:
    """One image's boxes.

    Attributes:
        origin: The annotation file.
        names: What the image may be called, the likeliest first.
        in_fractions: The corners are fractions of the image's sides, and not pixels.
        size: The width and height that the file declares, if any.
        image_id: COCO's, as are `category_ids`.
        tags: Labels of the whole image.
    """

    origin: Path
    names: tuple[str, ...]
    boxes: list[Box] = field(default_factory=list)
    in_fractions: bool = False
    size: tuple[float, float] | None = None
    role: str | None = None
    image_id: int | str | None = None
    category_ids: Mapping[str, Any] | None = None
    image: Path | None = None
    tags: list[str] = field(default_factory=list)
    outlines: list[Outline] = field(default_factory=list)


def number(value: Any, where: object) -> float:
    """Read a number, which may be text with a decimal comma. JSON writes NaN as null."""
    if value is None:
        return math.nan
    try:
        return float(value.replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        raise UsageError(f"{where} has {value!r:.40} in place of a number.") from None


def is_set(flag: Any) -> bool:
    return str(flag).strip().lower() in ("1", "1.0", "1,0", "true", "yes")


def class_name(value: Any, where: object) -> str:
    if not isinstance(value, str | int) or not (name := " ".join(str(value).split())):
        raise UsageError(f"{where} has a box with no class name.")
    return normal_name(name)


def declared_size(width: Any, height: Any) -> tuple[float, float] | None:
    """Return the image size that an annotation states, or None if it is empty or 0."""
    try:
        size = number(width, ""), number(height, "")
    except UsageError:
        return None
    return size if all(1 <= side < math.inf for side in size) else None


def from_centre(x: float, y: float, width: float, height: float) -> tuple[float, ...]:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def from_corner(x: float, y: float, width: float, height: float) -> tuple[float, ...]:
    return x, y, x + width, y + height


def around(points: Sequence[float]) -> tuple[float, ...]:
    """Return the box around a polygon of x, y, x, y and so on."""
    if len(points) < 2 or math.isnan(sum(points)):
        return (math.nan,) * 4
    xs, ys = points[::2], points[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def around_turned(corners: Sequence[float], degrees: float) -> tuple[float, ...]:
    """Return the upright box around one that is turned about its centre."""
    left, top, right, bottom = corners
    cos, sin = map(abs, cos_and_sin(degrees))
    width, height = right - left, bottom - top
    sides = width * cos + height * sin, width * sin + height * cos
    return from_centre((left + right) / 2, (top + bottom) / 2, *sides)


def around_ellipse(x: float, y: float, a: float, b: float, degrees: float) -> tuple[float, ...]:
    cos, sin = cos_and_sin(degrees)
    return from_centre(x, y, 2 * math.hypot(a * cos, b * sin), 2 * math.hypot(a * sin, b * cos))


def cos_and_sin(degrees: float) -> tuple[float, float]:
    angle = math.radians(degrees) if math.isfinite(degrees) else math.nan
    return math.cos(angle), math.sin(angle)


def warn_of_lines(images: Sequence[object]) -> None:
    """Say that some images' points and lines are not learnt."""
    if images:
        listed = count_and_list(list(dict.fromkeys(map(str, images))), "image(s)")
        warnings.warn(
            f"Points and lines have no box, so are passed over in {listed}.", stacklevel=2
        )
