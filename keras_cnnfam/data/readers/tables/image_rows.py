"""The rows of one table of images, or of a folder's tables joined, each with its image."""

from collections.abc import Callable, Sequence
from pathlib import Path

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.account import Noted, leave_out, note_left_out, on_trial
from keras_cnnfam.data.listing import files_in, subfolders
from keras_cnnfam.data.readers.image_index import ImageIndex, has_a_files_suffix
from keras_cnnfam.data.readers.roles import roles_in
from keras_cnnfam.data.readers.tables.number_cells import holds_numbers, readings
from keras_cnnfam.data.readers.tables.paths import PATH_HEADING, PathColumn, find_paths, with_images
from keras_cnnfam.data.readers.tables.table import Row, Table, parse_rows
from keras_cnnfam.data.readers.tables.tag_cells import holds_answers
from keras_cnnfam.data.readers.text_files import as_heading, read_text

_LEVELS_SEARCHED = 3


class ImageRows(Table):
    """A table less its title. `names_folders` says that each row stood for a folder of images."""

    def __init__(self, file: Path, index: ImageIndex | None = None) -> None:
        text = read_text(file)
        index = index or ImageIndex(file.parent)
        paths = find_paths(file, text, index)
        self.is_by_id = paths.find == index.with_id
        self.path_column, self.names_folders = paths.column, paths.means_all
        rows = list(parse_rows(file, text, paths.delimiter))
        first = _first_of_data(rows, paths)
        above = rows[first - 1].cells if first else []
        header = above if any(above[1:]) else []  # A title has only a first cell.
        super().__init__(file, paths.delimiter, header, rows[first:])
        if self.delimiter == " " and self.path_column == 0:
            self._mend_spaced_rows()
        self.rows = with_images(file, self.rows, paths)

    def count_images(self) -> int:
        return len({row.image for row in self.rows})

    def filled(self) -> list[int]:
        """Return the columns that hold anything, besides that of the images."""
        columns = {column for row in self.rows for column, cell in enumerate(row.cells) if cell}
        return sorted(columns - {self.path_column})

    def extend(self, other: "ImageRows", role: str) -> bool:
        """Add the rows of another set's table, unless that lacks some of these columns."""
        theirs = {other.name(at) or at: at for at in other.filled()}
        ours = {self.name(at) or at: at for at in self.filled()}
        # A set may lack a class, and so its column.
        are_answers = all(holds_answers(x.cells(at)) for x in (self, other) for at in x.filled())
        if not theirs or not (theirs.keys() >= ours.keys() or (are_answers and self.header)):
            return False
        if are_answers and self.header:
            self.header = [
                *self.header,
                *(str(x) for x in theirs if x not in (*self.header, *ours)),
            ]
            ours = {self.name(at) or at: at for at in range(len(self.header))}
        sources = {at: theirs.get(name, -1) for name, at in ours.items()}
        sources[self.path_column] = other.path_column
        for row in other.rows:
            taken = (sources.get(at, -1) for at in range(max(sources) + 1))
            cells = [row.cell(at) if at >= 0 else "" for at in taken]
            self.rows.append(row._replace(cells=cells, file=other.file, role=role))
        return True

    def _mend_spaced_rows(self) -> None:
        headings, *rows = ([*filter(None, x)] for x in (self.header, *(y.cells for y in self.rows)))
        lengths = set(map(len, rows))
        if len(lengths) > 1 and len(headings) <= 2:  # labels have spaces too
            pairs = zip(self.rows, rows, strict=True)
            self.rows = [Row(row.line, [cells[0], " ".join(cells[1:])]) for row, cells in pairs]
        elif headings and lengths == {len(headings) + 1}:
            self.header = ["", *headings]  # CelebA's paths have no heading


def tables_in(root: Path, is_other: Callable[[Path], object]) -> ImageRows | None:
    """Return the rows of a folder's tables that label its images, or None if it has none.

    `is_other` tells the files that hold something else, such as boxes.
    """
    index, folders, found = ImageIndex(root), [root], dict[Path, ImageRows]()
    for _ in range(_LEVELS_SEARCHED):
        files = (
            x for each in folders for x in files_in(each) if x.suffix.lower() in (".csv", ".tsv")
        )
        for file in (x for x in files if "submission" not in x.stem.lower() and not is_other(x)):
            found |= _if_labelled(file, index)
        folders = [inner for folder in folders for inner in subfolders(folder)]
    if not found:
        return None

    names = {file: (*file.relative_to(root).parts[:-1], file.stem) for file in found}
    roles = roles_in({x for each in names.values() for x in each}, {x.stem for x in found})
    by_role: dict[str | None, list[Path]] = {}
    for file in found:
        role = next((roles[name] for name in reversed(names[file]) if name in roles), None)
        by_role.setdefault(role, []).append(file)
    unnamed = by_role.pop(None, [])
    if "train" in by_role:
        leave_out("Of no set", unnamed, "table(s)")
    elif unnamed:
        by_role["train"] = unnamed
    else:
        by_role = {"train": list(found)}

    chosen = {role: _fullest([found[x] for x in files], root) for role, files in by_role.items()}
    rows = chosen.pop("train")
    lacking = [other.file for role, other in chosen.items() if not rows.extend(other, str(role))]
    leave_out(f"Without the labels of {rows.file.name}", lacking, "table(s)")
    return rows


def _fullest(tables: Sequence[ImageRows], root: Path) -> ImageRows:
    """Return the one table that names far more images than the others, and more plainly."""
    plain = [table for table in tables if not table.is_by_id] or tables
    best, *others = sorted(plain, key=ImageRows.count_images, reverse=True)
    if others and best.count_images() < 2 * others[0].count_images():
        raise UsageError(
            f"{best.file.relative_to(root)} and {others[0].file.relative_to(root)} could each "
            f"label the images of {root}. Name one as the data, or --exclude the others."
        )
    leave_out(
        f"{best.file.name} labels more", [x.file for x in tables if x is not best], "table(s)"
    )
    return best


def _if_labelled(file: Path, index: ImageIndex) -> dict[Path, ImageRows]:
    try:
        with on_trial():
            find_paths(file, read_text(file), index)
    except UsageError as error:
        note_left_out("Names none of the images", [Noted(file, str(error))])
        return {}
    rows = ImageRows(file, index)
    is_predicted = rows.header[:1] + rows.header[-1:] == ["path", "error"]  # by our own `predict`
    if is_predicted or not rows.filled():
        leave_out("Without labels", [file], "table(s)")
        return {}
    return {file: rows}


def _first_of_data(rows: Sequence[Row], paths: PathColumn) -> int:
    """Return the number of the table's first row of data.

    Rows above the first file that exists may be a title, the header, or lost files.
    """
    names = [row.cell(paths.column) for row in rows]
    headings = [as_heading(name) for name in names]

    def is_heading(at: int) -> bool:
        return bool(headings[at] and PATH_HEADING.fullmatch(headings[at]))

    suffixed = (at for at, name in enumerate(names) if has_a_files_suffix(name))
    found = (at for at, name in enumerate(names) if paths.find(name) and not is_heading(at))
    has_suffixes = 2 * sum(map(has_a_files_suffix, names)) >= len(names)
    first = next(suffixed if has_suffixes else found, 0)
    headers = list(filter(is_heading, range(first)))
    if headers:
        return headers[-1] + 1

    def fits(column: int, cell: str) -> bool:
        below = [row.cell(column) for row in rows[first:]]
        return cell in below or (bool(readings(cell)) and holds_numbers(below))

    while first and names[first - 1] and len(cells := rows[first - 1].cells) > 1:
        if not all(x and fits(at, x) for at, x in enumerate(cells) if at != paths.column):
            break
        first -= 1
    return first
