"""Label Studio's own exports: JSON, JSON-MIN, and CSV with that JSON in its cells."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.account import leave_out
from keras_cnnfam.data.readers.annotations import marks
from keras_cnnfam.data.readers.annotations.json_files import parsed, read_json
from keras_cnnfam.data.readers.annotations.marks import Box, Marked
from keras_cnnfam.data.readers.image_index import has_a_files_suffix, written_parts
from keras_cnnfam.data.readers.tables.table import DELIMITERS, parse_rows
from keras_cnnfam.data.readers.text_files import read_text

_UPLOADED = re.compile(r"[0-9a-f]{8}-")  # which it puts before a file's own name
_OF_THE_EXPORT = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time")


def read_label_studio(files: Sequence[Path]) -> list[Marked]:
    found = []
    for file in files:
        if file.suffix.lower() == ".json":
            found += read_json(file, _tasks, "Label Studio")
        else:
            found += parsed(read_text(file), file, _table, "Label Studio CSV")
    return found


def _table(text: str, file: Path) -> Iterable[Marked]:
    delimiter = max(DELIMITERS, key=text.partition("\n")[0].count)
    header, *rows = (row.cells for row in parse_rows(file, text, delimiter))

    def value_of(cell: str) -> Any:
        return json.loads(cell) if cell.startswith(("[", "{")) else cell

    return _tasks([dict(zip(header, map(value_of, row), strict=False)) for row in rows], file)


def _tasks(content: Any, file: Path) -> Iterable[Marked]:
    """Read each task's last annotation. JSON-MIN has a record for every one."""
    images, undone, with_lines = dict[str, Marked](), [], list[str]()
    for task in content if isinstance(content, list) else [content]:
        is_short = "data" not in task
        name = _image_in(task if is_short else task["data"], file)
        values = _short_values(task, name) if is_short else _values(task)
        if values is None:
            undone.append(name)
            continue
        marked = images[name] = Marked(file, _names_for(name), in_fractions=True)
        for value in values:
            if not _add(marked, value):
                with_lines.append(name)
    leave_out("Not annotated", [name for name in undone if name not in images], "task(s)")
    marks.warn_of_lines(with_lines)
    return images.values()


def _image_in(data: Any, file: Path) -> str:
    texts = (value for value in data.values() if isinstance(value, str))
    name = next((x for x in texts if has_a_files_suffix("".join(written_parts(x)[-1:]))), None)
    if name is None:
        raise UsageError(f"A task of {file} names no image file.")
    return name


def _names_for(name: str) -> tuple[str, ...]:
    *folders, own = written_parts(name)
    originals = (_UPLOADED.sub("", each, count=1) for each in (own, unquote(own)))
    # It stores a space in an uploaded name as an underscore.
    spellings = [x for each in originals for x in (each, each.replace("_", " "))]
    return tuple(dict.fromkeys("/".join((*folders, each)) for each in (own, *spellings)))


def _values(task: Any) -> list[Any] | None:
    annotations = task.get("annotations") or task.get("completions") or ()
    done = [each for each in annotations if not each.get("was_cancelled")]
    if not done:
        return None
    chosen = max(reversed(done), key=lambda each: bool(each.get("ground_truth")))
    # A region's shape, its labels and its choices may be several results with one id.
    regions = dict[Any, Any]()
    for number, result in enumerate(chosen["result"]):
        region = regions.setdefault(result.get("id") or number, {})
        region |= result | result.get("value", {})
    return list(regions.values())


def _short_values(record: Any, image: str) -> list[Any] | None:
    answers = {k: x for k, x in record.items() if k not in _OF_THE_EXPORT and x and x != image}
    regions = [x for each in answers.values() if isinstance(each, list) for x in each]
    values = [x for x in (*regions, *answers.values()) if isinstance(x, dict)]
    texts = {key: value for key, value in answers.items() if isinstance(value, str)}
    # A lone choice is plain text, as is any other column of the task's data.
    choices = [texts[key] for key in texts if len(texts) == 1 or key in ("choice", "label")]
    if not (values or choices or record.get("annotation_id")):
        return None
    return values or [{"choices": choices}]


def _add(marked: Marked, value: Any) -> bool:
    """Add a region's box or the image's choices. Return False for a point, which gives neither."""
    file = marked.origin
    labels = next((value[key] for key in value if key.endswith("labels") and value[key]), None)
    if not value.keys() & {"x", "points", "rle"}:
        marked.tags += [marks.class_name(x, file) for x in value.get("choices", ())]
        return True
    if "x" in value and not value.keys() & {"height", "radiusX"}:
        return False
    marked.size = marks.declared_size(value.get("original_width"), value.get("original_height"))
    name = marks.class_name((labels or value.get("choices") or ["object"])[0], file)
    if "rle" in value:
        marked.boxes.append(marks.unreadable(name))
        return True
    size = marked.size or (1, 1)
    corners = marks.around(list(_outline(value, size, file)))
    marked.boxes.append(Box(name, tuple(x / size[at % 2] for at, x in enumerate(corners))))
    return True


def _outline(value: Any, size: tuple[float, float], file: Path) -> Iterator[float]:
    """Yield x and y in pixels of points around a region, which is given in percent of the sides."""

    def in_pixels(across: Any, down: Any) -> tuple[float, float]:
        return marks.number(across, file) * size[0] / 100, marks.number(down, file) * size[1] / 100

    if "points" in value:
        yield from (each for point in value["points"] for each in in_pixels(*point))
        return
    (x, y), degrees = (
        in_pixels(value["x"], value["y"]),
        marks.number(value.get("rotation") or 0, file),
    )
    if "radiusX" in value:
        yield from marks.around_ellipse(
            x, y, *in_pixels(value["radiusX"], value["radiusY"]), degrees
        )
        return
    # A rectangle is turned about its first corner.
    (width, height), (cos, sin) = (
        in_pixels(value["width"], value["height"]),
        marks.cos_and_sin(degrees),
    )
    for across, down in ((0, 0), (width, 0), (width, height), (0, height)):
        yield from (x + across * cos - down * sin, y + across * sin + down * cos)
