"""Budgets as users type them: 0.5MB, 4M params, 20 ms. Imports no Keras."""

import numbers
import re
from typing import NamedTuple

from keras_cnnfam._support.errors import UsageError

# Each measure's name on a plot, and the unit that it is plotted in.
AXES = {
    "params": ("parameters, millions", 1e6),
    "megabytes": ("megabytes", 1),
    "macs": ("multiply-adds, millions", 1e6),
    "milliseconds": ("milliseconds an image", 1),
}
MEASURES = tuple(AXES)

_PREFIXES = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "ki": 2**10, "mi": 2**20, "gi": 2**30}
_UNITS = {
    "params": r"param(?:eter)?s?",
    "megabytes": r"b|bytes?",
    "macs": r"macs?|multiply-adds|mult-adds",
}
# A comma only between thousands: "0,5MB" is refused rather than read as 5.
_NUMBER = r"([1-9]\d{0,2}(?:,\d{3})+|\d[\d_]*\.?\d*(?:e\d{1,2})?|\.\d+)"


class Budget(NamedTuple):
    measure: str
    limit: float


def parse_budget(text: str) -> Budget:
    typed = str(text).strip().lower()
    if match := re.fullmatch(rf"{_NUMBER}\s*(?:ms|milliseconds?)", typed):
        return Budget("milliseconds", _as_number(match[1]))
    for measure, unit in _UNITS.items():
        if match := re.fullmatch(rf"{_NUMBER}\s*([kmg]i?|)\s*(?:{unit})", typed):
            amount = _as_number(match[1]) * _PREFIXES[match[2]]
            return Budget(measure, amount / 1e6 if measure == "megabytes" else amount)
    raise UsageError(
        f"A budget is a number and a unit, as 2MB, 1.5Mparams, 300Mmacs or 20ms; got {text!r}."
    )


def parse_bytes(size: int | str) -> int:
    """Read a size such as 0.5MB, in bytes. A bare number is bytes."""
    is_bare = isinstance(size, numbers.Real) or re.fullmatch(_NUMBER, str(size).strip())
    measure, megabytes = parse_budget(f"{size}B" if is_bare else str(size))
    if measure != "megabytes":
        raise UsageError(f"A file's budget is a size, such as 0.5MB; got {size!r}.")
    return round(megabytes * 1e6)


def _as_number(text: str) -> float:
    return float(text.replace(",", "").replace("_", ""))
