"""Text files, as editors and spreadsheets save them."""

import contextlib
import unicodedata
import warnings
from collections.abc import Mapping
from pathlib import Path

import charset_normalizer

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import Location
from keras_cnnfam.data.account import current_account

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def read_text(file: Path, most_bytes: int = 2**32) -> str:
    require_at_most(file, most_bytes)
    current_account().read.add(file)
    return as_text(file.read_bytes(), file)


def as_text(contents: bytes, file: Location) -> str:
    """Decode a file's contents."""
    form = "'CSV UTF-8'" if file.suffix.lower() in (".csv", ".tsv") else "UTF-8"
    # Bytes are hardly ever valid UTF-8 by chance, however odd their symbols look.
    if b"\0" not in contents:
        with contextlib.suppress(UnicodeDecodeError):
            return contents.decode("utf-8-sig")
    text = charset_normalizer.from_bytes(contents, cp_isolation=_ENCODINGS).best()
    if text is None:
        raise UsageError(f"{file} is not text that we can read. Save it as {form}.")
    if not text.encoding.startswith("utf"):
        warnings.warn(
            f"{file} is read as Western European text. If names look wrong, save it as {form}.",
            stacklevel=2,
        )
    return str(text)


def require_at_most(file: Path, most_bytes: int) -> None:
    size = file.stat().st_size
    if size > most_bytes:
        raise UsageError(
            f"{file} has {size / 2**20:,.0f} MiB, past the limit of {most_bytes / 2**20:,.0f}."
        )


def as_heading(cell: str) -> str:
    return "".join(filter(str.isalnum, cell.lower()))


def refuse_two_spellings(origin: Path, places: Mapping[str, str]) -> None:
    """Refuse labels that differ only in case, spacing or a full stop. `places` locates each."""
    first_spellings: dict[str, str] = {}
    for label, place in places.items():
        # Letters, such as a and A, may be meant to differ.
        key = unicodedata.normalize("NFKC", label).strip()
        if len(key) > 1:
            key = " ".join(key.casefold().split()).removesuffix(".")
        with contextlib.suppress(ValueError):
            # Only whole numbers: "1.1" and "1.10" are different sections.
            key = str(int(key.removesuffix(".00").removesuffix(".0").removesuffix(",0")))
        other = first_spellings.setdefault(key, label)
        if other != label:
            raise UsageError(
                f"{origin} has the labels {other!r} ({places[other]}) and {label!r} ({place}). "
                "Spell them alike, or give them clearly different names."
            )
