"""Finding which column of a table names the images, and the files that it means."""

import filecmp
import functools
import itertools
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.listing import normal_name
from keras_cnnfam.data.readers.image_index import (
    ImageIndex,
    folded,
    has_a_files_suffix,
    written_parts,
)
from keras_cnnfam.data.readers.roles import role_named_by
from keras_cnnfam.data.readers.tables.table import DELIMITERS, Row, parse_rows
from keras_cnnfam.data.readers.text_files import as_heading

PATH_HEADING = re.compile(r"(image|img|photo|picture|file)?s?(path|name|id|file|filename|url)?s?")

_ROWS_SAMPLED = 200
_MOST_NAMESAKES = 64  # With more, a cell is a class or the like, and no image's name.
_MOST_FOREIGN_FOLDERS = 12
_FEW_LABELS = 20

Find = Callable[[str], list[Path]]


class PathColumn(NamedTuple):
    """`find` gives the files that a cell could mean, or with `means_all` those that it does."""

    find: Find
    delimiter: str
    column: int
    means_all: bool = False


def find_paths(table: Path, text: str, index: ImageIndex) -> PathColumn:
    """Return the plainest reading under which most of a column's cells name files."""
    samples = {
        delimiter: list(itertools.islice(parse_rows(table, text, delimiter), _ROWS_SAMPLED))
        for delimiter in DELIMITERS + " "
    }
    if not samples[" "]:
        raise UsageError(f"{table} is empty. It needs a row for each image, of its path and label.")
    columns = _candidates(samples)
    partly = None
    for find, is_loose in _readings(table, index, columns):
        for delimiters in (DELIMITERS, " "):
            own = {key: x for key, x in columns.items() if key[0] in delimiters}
            best, share = _best(table, own, find, is_loose)
            if best and share >= 0.5:
                return PathColumn(find, *best)
            partly = partly or (best and not is_loose and PathColumn(find, *best))
    found = partly or _naming_folders(columns, index)
    if found:
        return found
    if len(samples[" "]) == 1 and not any(map(has_a_files_suffix, re.split(r"[\s,;|]", text))):
        raise UsageError(f"{table} has a header, but no rows under it.")
    raise UsageError(
        f"No column of {table} names files that exist. Expected rows of path and label, with "
        f"images in or under {table.absolute().parent}, or else with absolute paths."
    )


def with_images(table: Path, rows: Sequence[Row], paths: PathColumn) -> list[Row]:
    """Give each row its image, which may not exist. A row for a folder becomes one for each."""
    found = [paths.find(row.cell(paths.column)) for row in rows]
    homes = Counter(folder for each in found for folder in {image.parent for image in each})
    count = sum(map(bool, found))
    # Where two folders number their images alike, only one may have all that the table names.
    full = {folder for folder in homes if homes[folder] == count}
    placed = []
    for row, images in zip(rows, found, strict=True):
        if len(images) > 1 and not paths.means_all:
            images = [_likeliest(table, row, paths.column, images, full)]
        missing = table.parent / row.cell(paths.column).replace("\\", "/").replace("\0", "")
        placed += [row._replace(image=image) for image in images or [missing]]
    return placed


def _candidates(samples: dict[str, list[Row]]) -> dict[tuple[str, int], list[str]]:
    """Return the cells of each column. If any columns have files' suffixes, only those count."""
    columns = {
        (delimiter, at): [row.cell(at) for row in rows]
        for delimiter, rows in samples.items()
        for at in range(max((len(row.cells) for row in rows), default=0))
    }

    def has_suffixes(cells: list[str]) -> bool:
        return 2 * sum(map(has_a_files_suffix, cells)) >= len(cells)

    return {key: cells for key, cells in columns.items() if has_suffixes(cells)} or columns


def _readings(
    table: Path, index: ImageIndex, columns: dict[tuple[str, int], list[str]]
) -> Iterator[tuple[Find, bool]]:
    """Yield each way to read a cell, and whether it is loose enough to fit by chance."""
    yield functools.partial(_as_written, table.parent), False
    deepest = max(len(written_parts(cell)) for cells in columns.values() for cell in cells)
    if deepest > 1:
        for above in table.absolute().parents[1:3]:
            yield functools.partial(_as_written, above), False
    # The first folders of each path may be another machine's.
    for first in (*range(min(deepest, _MOST_FOREIGN_FOLDERS)), -1):
        yield functools.partial(_by_its_ending, index, first), False
    yield index.with_id, True


def _by_its_ending(index: ImageIndex, first: int, cell: str) -> list[Path]:
    return index.ending_in(written_parts(cell)[first:])


def _as_written(folder: Path, cell: str) -> list[Path]:
    portable = os.path.expanduser(cell.replace("\\", "/").replace("\0", ""))  # noqa: PTH111 (Path's may raise)
    spellings = (cell, normal_name(portable), unicodedata.normalize("NFD", portable))
    return list(itertools.islice(filter(os.path.isfile, (folder / x for x in spellings)), 1))


def _best(
    table: Path, columns: dict[tuple[str, int], list[str]], find: Find, is_loose: bool
) -> tuple[tuple[str, int] | None, float]:
    """Return the column that names the most images, and the share of its names that do.

    Distinct cells are counted, since the labels 0 and 1 may be two images' stems.
    """
    counts = {}
    for key, cells in columns.items():
        is_row_numbers = not cells[0] or cells[0].startswith("Unnamed")
        if not (is_loose and is_row_numbers):
            counts[key] = sum(0 < len(find(x)) <= _MOST_NAMESAKES for x in set(cells) if x)
    most = max(counts.values(), default=0)
    if not most:
        return None, 0
    tied = [key for key, count in counts.items() if count == most]
    tied = [key for key in tied if key[0] == tied[0][0]]
    headings = {key: as_heading(columns[key][0]) for key in tied}
    tied = [key for key in tied if headings[key] and PATH_HEADING.fullmatch(headings[key])] or tied
    if len(tied) > 1 and not any(map(has_a_files_suffix, columns[tied[0]])):
        raise UsageError(
            f"Columns {tied[0][1] + 1} and {tied[1][1] + 1} of {table} could both name the images. "
            "Give the images' suffixes."
        )
    # Labels repeat where names do not, so a column must name as many as another has.
    names = max(len(set(cells) - {""}) for key, cells in columns.items() if key[0] == tied[0][0])
    own = len(set(columns[tied[0]]) - {""})
    return tied[0], most / (own if 2 * own > names or most > _FEW_LABELS else names)


def _naming_folders(
    columns: dict[tuple[str, int], list[str]], index: ImageIndex
) -> PathColumn | None:
    """Return the column whose cells are folders, such as studies, of which all images are meant."""
    by_folder: dict[tuple[str, ...], list[Path]] = {}
    for image in index.images:
        inner = tuple(map(folded, image.parts[len(index.root.parts) : -1]))
        for ending in {inner[start:end] for end in range(len(inner) + 1) for start in range(end)}:
            by_folder.setdefault(ending, []).append(image)

    def find(cell: str) -> list[Path]:
        parts = tuple(map(folded, written_parts(cell)))
        return by_folder.get(parts) or by_folder.get(parts[1:], [])

    counts = {key: sum(bool(find(cell)) for cell in set(cells)) for key, cells in columns.items()}
    best = max(counts, key=counts.__getitem__)
    return PathColumn(find, *best, True) if 2 * counts[best] > len(columns[best]) else None


def _likeliest(table: Path, row: Row, column: int, images: list[Path], full: set[Path]) -> Path:
    """Choose among namesakes by the row's other cells, such as a folder or a set."""
    cell = row.cell(column)
    hints = {folded(each) for at, each in enumerate(row.cells) if at != column}
    role = role_named_by(x for x in row.cells if x != cell) or role_named_by([table.stem])

    def agreement(image: Path) -> tuple[object, ...]:
        folders = image.parts[len(table.parent.parts) : -1]
        named = {*map(folded, folders), *re.split(r"[-_ ]", folded(image.stem))}
        is_of_its_set = role is not None and role_named_by(folders) == role
        return cell.endswith(image.name), len(hints & named), is_of_its_set, image.parent in full

    best, second, *_ = sorted(images, key=agreement, reverse=True)
    tied = [image for image in images if agreement(image) == agreement(best)]
    if not all(filecmp.cmp(best, other, shallow=False) for other in tied if other != best):
        raise UsageError(
            f"Line {row.line} of {table}: {cell!r} could be {best} or {second}. Give its path from "
            "the table's folder, or pass the others over by --exclude."
        )
    return best
