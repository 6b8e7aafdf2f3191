"""Where photos were taken: from a table's columns, or from their EXIF."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import ExifTags

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.account import leave_out
from keras_cnnfam.data.listing import Entry, Listing
from keras_cnnfam.data.pillow_decoding import open_image
from keras_cnnfam.data.readers.tables.image_table import ImageTable

NAMES = ("lat", "lon")

_HEADINGS = (r"(gps)?lat(itude)?(deg)?", r"(gps)?(lon(g|gitude)?|lng)(deg)?")
_HEMISPHERES = ("NS", "EW")
_BLANKS = ("", "-", "na", "n/a", "nan", "null", "none")
_NUMBER = r"\d*[.,]?\d+(?:E[-+]\d+)?"
_ANGLE = re.compile(
    rf"(?P<before>[-+NSEW]?)\s*(?P<degrees>{_NUMBER})\s*(?:(?:°|º|DEG)\s*"
    rf"(?:(?P<minutes>{_NUMBER})\s*['\u2032\u2019]\s*"
    rf"(?:(?P<seconds>{_NUMBER})\s*(?:''|[\"\u2033\u201d]))?)?)?\s*(?P<after>[NSEW]?)"
)


def place_columns(headings: Sequence[str]) -> list[int]:
    """Return the positions of the latitude and the longitude, or nothing without both."""
    found = [[at for at, x in enumerate(headings) if re.fullmatch(y, x)] for y in _HEADINGS]
    return [each[0] for each in found] if all(found) else []


def as_degrees(cell: str, hemispheres: str) -> float:
    """Read 48.86, "48,86 S" or 48°51'30"N. A blank is NaN. Raises `ValueError`."""
    if cell.lower() in _BLANKS:
        return math.nan
    match = _ANGLE.fullmatch(cell.upper().replace("\u2212", "-"))
    if not match or (sign := match["before"] + match["after"]) not in ("", *"+-", *hemispheres):
        raise ValueError(cell)
    parts = (match[name] or "0" for name in ("degrees", "minutes", "seconds"))
    degrees = _sexagesimal([float(part.replace(",", ".")) for part in parts])
    return -degrees if sign in ("-", hemispheres[1]) else degrees


def read_places(table: ImageTable, names: Sequence[str]) -> Listing:
    """Read each photo's latitude and longitude.

    A table without the two columns only lists the photos, and their EXIF is read.
    """
    table.require_no_spill()
    columns = table.named(names) or place_columns([*map(table.heading, range(len(table.header)))])
    if not table.header and len(table.columns) == len(NAMES):
        columns = table.columns
    table.learn_from(columns, names)
    if not columns:
        return placed_by_exif(table.entries(table.rows))
    if len(columns) != len(NAMES):
        raise UsageError(f"A place has two columns, latitude then longitude; got {[*names]}.")
    values = np.zeros((len(table.rows), len(NAMES)))
    for place, row in zip(values, table.rows, strict=True):
        try:
            place[:] = [*map(as_degrees, map(row.cell, columns), _HEMISPHERES)]
        except ValueError as error:
            raise UsageError(f"{table.where(row)}: {str(error)!r} is not degrees.") from None
        require_on_earth(place, table.where(row))
    return Listing(table.entries(values), NAMES)


def require_on_earth(places: np.ndarray, where: str) -> None:
    if (np.abs(places) > (90, 360)).any():
        raise UsageError(
            f"{where} has a latitude past 90 or a longitude past 360. Are the two swapped, or "
            "not in degrees?"
        )


def placed_by_exif(entries: Sequence[Entry]) -> Listing:
    """Give each photo the latitude and longitude in its EXIF, or NaN."""
    return Listing([entry._replace(target=_exif_place(entry.path)) for entry in entries], NAMES)


def is_located(entry: Entry) -> bool:
    # A camera without a fix may write 0, 0.
    return bool(np.isfinite(entry.target).all() and entry.target.any())


def only_located(listing: Listing, origin: object) -> Listing:
    """Leave out the photos with no position."""
    located = [entry for entry in listing.entries if is_located(entry)]
    if not located:
        raise UsageError(
            f"No photo of {origin} has a position. Give a table with lat and lon columns, or "
            "photos with GPS in their EXIF."
        )
    lost = (entry.path for entry in listing.entries if not is_located(entry))
    leave_out("No position", lost, "photo(s)")
    return listing._replace(entries=located)


def _exif_place(path: Path) -> np.ndarray:
    tags = ExifTags.GPS
    keys = ((tags.GPSLatitudeRef, tags.GPSLatitude), (tags.GPSLongitudeRef, tags.GPSLongitude))
    try:
        with open_image(path) as image:
            gps = image.getexif().get_ifd(ExifTags.IFD.GPSInfo)
        signs = [{"N": 1, "E": 1, "S": -1, "W": -1}[gps[key][:1].upper()] for key, _ in keys]
        place = np.multiply(signs, [_sexagesimal(np.ravel(gps[key])) for _, key in keys])
        require_on_earth(place, str(path))
    except Exception:  # Pillow raises many kinds on a damaged header
        return np.full(len(NAMES), np.nan)
    return place


def _sexagesimal(parts: Sequence[float] | np.ndarray) -> float:
    """Join degrees, minutes and seconds.

    Some cameras write unused seconds as 0/0, which Pillow reads as NaN.
    """
    degrees, *rest = map(float, parts)
    return degrees + sum(x / 60**n for n, x in enumerate(rest, 1) if not math.isnan(x))
