"""Tables for a terminal, and for a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any


def format_table(headers: Sequence[str], rows: Iterable[Sequence[str]], numeric: range) -> str:
    """Return a table as aligned text.

    Cells are never cut or read as markup. Columns in `numeric` are aligned to the right.
    """
    from rich.console import Console  # which `predict` has no need of
    from rich.table import Column, Table
    from rich.text import Text

    columns = [
        Column(header, justify="right" if index in numeric else "left")
        for index, header in enumerate(headers)
    ]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(Text, row))
    text = io.StringIO()
    Console(file=text, width=10_000, color_system=None, force_jupyter=False).print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def describe_score(key: str) -> str:
    words = re.sub(r"(?<![a-z])top(?=\d)", "top-", key).replace("_at_1", "@1").split("_")
    return " ".join({"ap": "AP", "iou": "IoU", "r2": "R²"}.get(word, word) for word in words)


def write_csv(path: Path, header: Iterable[Any], rows: Iterable[Iterable[Any]]) -> None:
    """Write a CSV file whose text a spreadsheet will not run as a formula."""
    # Excel reads UTF-8 only after a byte-order mark.
    with path.open("w", newline="", encoding="utf-8-sig", errors="backslashreplace") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_as_text, header))
        writer.writerows(map(_as_text, row) for row in rows)


def _as_text(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def printable(text: str) -> str:
    """Escape the line breaks, terminal codes and bad bytes that a file's name may hold."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
