"""Tables that we write and the user may correct. One is ours only while it is as we wrote it."""

import hashlib
import itertools
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from keras_cnnfam._support.files import Location, replacing


def is_as_written(table: Location) -> bool:
    note = _note_of(table)
    return table.is_file() and note.is_file() and _digest(table) in note.read_text().split()


@contextmanager
def replacing_table(table: Location) -> Iterator[Path]:
    """Yield a scratch path for the table. One that has been edited is kept, under another name."""
    with replacing(table) as draft:
        yield draft
        digests = [_digest(draft)]
        if is_as_written(table):
            digests.append(_digest(table))  # A kill may leave either.
        elif table.is_file() and _digest(table) != digests[0]:
            names = (f"{table.stem}.edited-{n}{table.suffix}" for n in itertools.count(1))
            kept = next(path for path in map(table.with_name, names) if not path.exists())
            table.replace(kept)
            warnings.warn(f"{table} was not as we wrote it, so it is kept as {kept}.", stacklevel=3)
        with replacing(_note_of(table)) as note:
            note.write_text("\n".join(digests))


def _note_of(table: Location) -> Location:
    return table.with_name(f".{table.name}.sha256")


def _digest(file: Location) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
