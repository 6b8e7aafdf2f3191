"""An experiment's rows as a table on the terminal."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from keras_cnnfam._support.tables import format_table, printable

_FORMATS = {
    **dict.fromkeys(("top1", "top5", "top1_std", "val_top1", "val_top1_std", "sparsity"), "{:.2%}"),
    **dict.fromkeys(("balanced_top1", "recall", "precision", "false_alarm_rate"), "{:.2%}"),
    **dict.fromkeys(("training_error", "test_error", "published_error"), "{:.2%}"),
    **dict.fromkeys(("bytes", "params", "macs"), "{:,}"),
    **dict.fromkeys(("ratio", "megabytes", "milliseconds"), "{:.2f}"),
}


def print_rows(rows: Sequence[Mapping[str, Any]], shares: Sequence[str] = ()) -> None:
    """Print results as a table. `shares` names more columns to show as percentages."""
    formats = _FORMATS | dict.fromkeys(shares, "{:.2%}")
    columns = list(dict.fromkeys(key for row in rows for key in row))
    cells = (
        [_cell(row[key], formats.get(key)) if key in row else "" for key in columns] for row in rows
    )
    print(format_table(columns, cells, range(1, len(columns) - ("error" in columns))))


def print_files(out: str) -> None:
    print(printable(f"Table and plot: {Path(out, 'results.csv')}, {Path(out, 'results.png')}"))


def _cell(value: Any, style: str | None) -> str:
    if value is None:
        return "-"
    if style:
        return style.format(value)
    return printable(f"{value:.4g}" if isinstance(value, float) else str(value))
