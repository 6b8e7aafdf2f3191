"""What every format in JSON shares, and the CreateML JSON that LabelImg also writes."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.readers.annotations import marks
from keras_cnnfam.data.readers.annotations.marks import Box, Marked
from keras_cnnfam.data.readers.text_files import read_text

_MOST_BYTES = 2**30  # twice the largest of COCO's own

Parser = Callable[[Any, Path], Iterable[Marked]]


def read_json(file: Path, parse: Parser, form: str) -> list[Marked]:
    text = read_text(file, _MOST_BYTES)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is not valid JSON: {error}.") from error
    return parsed(content, file, parse, f"{form} JSON")


def parsed(content: Any, file: Path, parse: Parser, form: str) -> list[Marked]:
    """Return what `parse` makes of a file's content, or say how that is not of its form."""
    try:
        return list(parse(content, file))
    except UsageError:
        raise
    except KeyError as error:
        raise UsageError(f"{file} is not whole {form}: an entry lacks {error}.") from error
    except (TypeError, AttributeError, ValueError, IndexError, OverflowError) as error:
        raise UsageError(f"{file} is not laid out as {form}: {error}.") from error


def read_createml(files: Sequence[Path]) -> list[Marked]:
    return [each for file in files for each in read_json(file, _createml, "CreateML")]


def _createml(content: Any, file: Path) -> Iterator[Marked]:
    for image in content:
        marked = Marked(file, (str(image.get("imagefilename") or image["image"]),))
        for entry in image["annotation" if "annotation" in image else "annotations"]:
            values = (entry["coordinates"][key] for key in ("x", "y", "width", "height"))
            corners = marks.from_centre(*(marks.number(each, file) for each in values))
            marked.boxes.append(Box(marks.class_name(entry["label"], file), corners))
        yield marked
