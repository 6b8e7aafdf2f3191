"""Numbers as people type them, with a decimal point or a decimal comma."""

import re
from collections.abc import Collection, Iterable, Sequence

_LARGEST = 1e18  # whose square float32 still holds
_SYMBOLS = re.compile(r"^([-+]?)[$€£¥₹]\s*|\s*[$€£¥₹%]$")
_GROUPING_SPACE = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(\D|$))")
# By the decimal mark. The other one may group thousands.
_FORMS = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)([1-9]\d{{0,2}}([{other}]\d{{3}})+|\d*)([{mark}]\d*)?([eE][-+]?\d+)?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}


def readings(cell: str) -> dict[str, float]:
    """Return what a cell means under each decimal mark that it fits. "1,234" fits both."""
    text = _GROUPING_SPACE.sub("", _SYMBOLS.sub(r"\1", cell.replace("\u2212", "-")))
    return {
        mark: float(text.replace(",."[mark == ","], "").replace(mark, "."))
        for mark, form in _FORMS.items()
        if form.fullmatch(text)
    }


def marks_shown(cells: Iterable[str]) -> set[str]:
    """Return the decimal marks of the cells that can be read in only one way."""
    return {mark for cell in set(cells) if len(each := readings(cell)) == 1 for mark in each}


def as_number(cell: str, marks: Collection[str], delimiter: str = ",") -> float:
    """Read a cell as a number.

    `marks` are those of the cell's neighbours. Raises `ValueError`, with what is wrong.
    """
    each = readings(cell)
    if not each or not all(abs(value) < _LARGEST for value in each.values()):
        raise ValueError(f"is not a number under {_LARGEST:g}" if each else "is not a number")
    if len(set(each.values())) == 1:
        return each.popitem()[1]
    if len(marks) == 1:
        return each[next(iter(marks))]
    if "." in cell or (not marks and delimiter == ";"):
        return min(each.values(), key=abs)
    raise ValueError(f"could be {each['.']:g} or {each[',']:g}. Write it with a point, or none")


def holds_numbers(cells: Sequence[str]) -> bool:
    """Return whether a column's cells are numbers.

    Most will do, so that a slip in one cell is reported and does not hide the column.
    """
    filled = [cell for cell in cells if cell]
    return 2 * sum(bool(readings(cell)) for cell in filled) > len(filled)
