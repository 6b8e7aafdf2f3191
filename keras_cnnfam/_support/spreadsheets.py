"""CSV files whose text a spreadsheet will not run as a formula."""

import csv
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from keras_cnnfam.tasks.classification.tally import Tally


@contextmanager
def row_writer(path: Path) -> Iterator[Callable[[Iterable[Any]], Any]]:
    # Excel reads UTF-8 only after a byte-order mark.
    with path.open("w", newline="", encoding="utf-8-sig", errors="backslashreplace") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        yield lambda row: writer.writerow(map(_as_text, row))


def write_classes(classes: list[dict[str, Any]], path: Path) -> None:
    with row_writer(path) as write:
        write(classes[0])
        for row in classes:
            write(row.values())


def write_confusion(tally: Tally, path: Path) -> None:
    shown = sorted({each for pair in tally.confusion for each in pair})
    with row_writer(path) as write:
        write(["true \\ predicted", *(tally.class_names[each] for each in shown)])
        for label in shown:
            write([tally.class_names[label], *(tally.confusion[label, each] for each in shown)])


def _as_text(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
