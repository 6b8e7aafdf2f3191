"""Plain-text tables."""

import io
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text


def format_table(headers: Sequence[str], rows: Iterable[Sequence[str]], numeric: range) -> str:
    """Cells are never cut or read as markup. Columns in `numeric` are aligned to the right."""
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
