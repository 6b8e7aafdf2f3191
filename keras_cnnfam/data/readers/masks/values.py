"""From the values in a data set's masks to its classes."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.account import count_and_list
from keras_cnnfam.data.listing import files_under, normal_name
from keras_cnnfam.data.readers.masks.pictures import STRAY_ADVICE, Mask
from keras_cnnfam.data.readers.text_files import read_text
from keras_cnnfam.formats.legend import BACKGROUND, VOID, Legend, value_of

NOTHING = "none"  # as what to ignore
_NAME_FILES = re.compile(r"_?(classes|class_?names|class_?dict|label_?map|labels)\.(txt|csv)")
_SOLID, _MOST_STRAYS = 0.3, 12
_LEAST_SOFT = 64  # A soft edge has brighter pixels, and indices seldom do.


def legend_of(masks: Sequence[Mask], ignore: Sequence[str]) -> tuple[Legend, list[Mask]]:
    """Return the legend, and the masks with values that it has."""
    shown_as = {pair for x in masks for pair in zip(x.values, x.colours, strict=False)}
    colours = dict(shown_as)
    is_grey = not any(colour.startswith("#") for colour in colours.values())
    is_mixed = any(not x.colours and (is_grey or "#" in "".join(x.values)) for x in masks)
    if len(colours) < len(shown_as) or is_mixed:
        # A program that shrinks PNGs gives each file a palette of its own, or none.
        masks, colours = [x._replace(values=x.colours or x.values) for x in masks], {}
    ignored = [_as_value(x, colours) for x in ignore if x.lower() != NOTHING]
    areas, solid = _totals(masks)
    if _have_soft_edges(areas, solid, ignored):
        hard = {x: x if x in ignored else "255" if int(x) > 127 else "0" for x in areas}
        masks, colours = [x._replace(values=[hard[y] for y in x.values]) for x in masks], {}
        areas, solid = _totals(masks)
    strays = [x for x in areas if x not in ignored and solid[x] < _SOLID * areas[x]]
    if len(strays) > _MOST_STRAYS or len(areas.keys() - ignored) > VOID:
        worst = max(masks, key=lambda mask: len(mask.values))
        raise UsageError(
            f"The masks have {len(areas):,} values, of which {len(strays):,} fill no region. "
            f"{worst.origin} has {len(worst.values)}. {STRAY_ADVICE}"
        )
    values = sorted(areas.keys() - ignored, key=lambda x: (x.startswith("#"), len(x), x))
    if not ignore and _ends_in_void(values, masks):
        warnings.warn(
            "Pixels of 255 are taken as unlabelled. To learn them, give --ignore none.",
            stacklevel=2,
        )
        ignored.append(values.pop())
    palette = tuple(colours[x] for x in values) if colours.keys() >= set(values) else ()
    return Legend(tuple(values), tuple(ignored), palette), list(masks)


def plain_names(legend: Legend) -> tuple[str, ...]:
    is_binary = len(legend.values) == 2 and legend.values[0] == "0"
    return (BACKGROUND, "foreground") if is_binary else legend.values


def names_for(legend: Legend, root: Path) -> tuple[str, ...]:
    """Return the classes' names, from a list such as classes.txt if the folder has one."""
    for file in sorted(files_under(root), key=lambda file: len(file.parts)):
        if _NAME_FILES.fullmatch(file.name.lower()):
            by_value, in_order = _listed_names(file)
            for keys in (legend.values, legend.palette or legend.values):
                if by_value.keys() >= set(keys):
                    in_order = [by_value[key] for key in keys]
            if len(set(in_order)) == len(in_order) == len(legend.values):
                return tuple(in_order)
            values = count_and_list(list(legend.values), "value(s)")
            warnings.warn(f"{file} does not give a name each to the masks' {values}.", stacklevel=2)
    return plain_names(legend)


def _listed_names(file: Path) -> tuple[dict[str, str], list[str]]:
    """Read lines of a name, with a number or a colour before or after it, or with neither."""
    by_value, bare = {}, []
    for line in map(str.strip, read_text(file, 2**20).splitlines()):
        cells = [x for x in re.split(r"[\s,;:\"]+", line) if x]
        numbers = [int(cell) for cell in cells if cell.isdecimal()]
        name = normal_name(" ".join(cell for cell in cells if not cell.isdecimal()))
        if line.startswith("#") or not name or name == "__ignore__":
            continue
        if len(numbers) in (1, 3):
            by_value[value_of(*(numbers * 3)[:3])] = name
        bare.append(normal_name(line))
    if len(by_value) >= max(1, len(bare) - 1):  # All but a heading have values.
        return by_value, []
    return {str(number): name for number, name in enumerate(bare)}, bare


def _totals(masks: Sequence[Mask]) -> tuple[Counter[str], Counter[str]]:
    areas, solid = Counter[str](), Counter[str]()
    for mask in masks:
        for value, area, filled in zip(mask.values, mask.areas, mask.solid, strict=True):
            areas[value] += int(area)
            solid[value] += int(filled)
    return areas, solid


def _have_soft_edges(areas: Counter[str], solid: Counter[str], ignored: Sequence[str]) -> bool:
    if "255" not in areas or "255" in ignored or not all(map(str.isdecimal, areas)):
        return False
    greys = areas.keys() - {"0", "255", *ignored}
    is_bright = any(_LEAST_SOFT <= int(grey) < 255 for grey in greys)
    return is_bright and all(solid[x] < 2 * _SOLID * areas[x] for x in greys if 16 < int(x) < 240)


def _ends_in_void(values: Sequence[str], masks: Sequence[Mask]) -> bool:
    """Return whether the last value is 255, far beyond indices, as in VOC."""
    if (
        len(values) < 3
        or values[-1] != "255"
        or int(values[-2]) >= max(_LEAST_SOFT, 2 * len(values))
    ):
        return False
    if list(values) == ["0", "1", "255"] and not any({"1", "255"} <= {*x.values} for x in masks):
        one, white = (next(x.origin for x in masks if y in x.values) for y in ("1", "255"))
        raise UsageError(
            f"{one} marks with 1 and {white} with 255. Save them alike, or if 255 is unlabelled, "
            "give --ignore 255."
        )
    return True


def _as_value(typed: str, colours: dict[str, str]) -> str:
    """Read a number or a colour. Of masks with a palette, a colour means its index."""
    if typed.isdecimal():
        return str(int(typed))
    if not re.fullmatch(r"#[0-9a-fA-F]{6}", typed):
        raise UsageError(f"--ignore takes a number, #rrggbb or none; got {typed!r}.")
    colour = value_of(*bytes.fromhex(typed[1:]))
    return next((value for value in colours if colours[value] == colour), colour)
