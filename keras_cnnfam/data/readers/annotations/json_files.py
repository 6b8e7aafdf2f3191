"""COCO JSON, and the CreateML JSON that LabelImg also writes."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.readers.annotations import marks
from keras_cnnfam.data.readers.annotations.marks import Box, Marked
from keras_cnnfam.data.readers.text_files import read_text

_MOST_BYTES = 2**30  # twice the largest of COCO's own


def read_coco(files: Sequence[Path]) -> list[Marked]:
    # COCO's captions and keypoints lie beside its boxes.
    instances = [file for file in files if file.name.lower().startswith("instances")]
    return [each for file in instances or files for each in _read(file, _coco, "COCO")]


def read_createml(files: Sequence[Path]) -> list[Marked]:
    return [each for file in files for each in _read(file, _createml, "CreateML")]


def _read(file: Path, parse: Callable[[Any, Path], Iterator[Marked]], form: str) -> list[Marked]:
    text = read_text(file, _MOST_BYTES)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is not valid JSON: {error}.") from error
    try:
        return list(parse(content, file))
    except KeyError as error:
        raise UsageError(f"{file} is not whole {form} JSON: an entry lacks {error}.") from error
    except (TypeError, AttributeError) as error:
        raise UsageError(f"{file} is not laid out as {form} JSON: {error}.") from error


def _coco(content: Any, file: Path) -> Iterator[Marked]:
    names = {_key(x["id"]): marks.class_name(x["name"], file) for x in content["categories"]}
    ids = {names[_key(each["id"])]: each["id"] for each in content["categories"]}
    images = dict[str, Marked]()
    for image in content["images"]:
        size = marks.declared_size(image.get("width"), image.get("height"))
        marked = Marked(file, (str(image["file_name"]),), size=size, image_id=image["id"])
        marked.category_ids = ids
        if images.setdefault(_key(image["id"]), marked) is not marked:
            raise UsageError(f"{file} gives two images the id {image['id']!r}.")
    for entry in content.get("annotations") or ():
        where = f"Annotation {entry.get('id')} of {file}"
        for key, known in (("image_id", images), ("category_id", names)):
            if _key(entry[key]) not in known:
                raise UsageError(f"{where} has the {key} {entry[key]!r}, which is not listed.")
        if not isinstance(entry["bbox"], list) or len(entry["bbox"]) != 4:
            raise UsageError(f"{where} needs a bbox of x, y, width and height.")
        corners = marks.from_corner(*(marks.number(each, where) for each in entry["bbox"]))
        area = marks.number(entry.get("area") or 0, where)
        flags = marks.is_set(entry.get("iscrowd")), marks.is_set(entry.get("ignore"))
        box = Box(names[_key(entry["category_id"])], corners, *flags, area if area > 0 else None)
        images[_key(entry["image_id"])].boxes.append(box)
    yield from images.values()


def _key(identifier: Any) -> str:
    """Return one spelling of an id, which converters write as 7, 7.0 and "7"."""
    return str(identifier).removesuffix(".0")


def _createml(content: Any, file: Path) -> Iterator[Marked]:
    for image in content:
        marked = Marked(file, (str(image.get("imagefilename") or image["image"]),))
        for entry in image["annotation" if "annotation" in image else "annotations"]:
            values = (entry["coordinates"][key] for key in ("x", "y", "width", "height"))
            corners = marks.from_centre(*(marks.number(each, file) for each in values))
            marked.boxes.append(Box(marks.class_name(entry["label"], file), corners))
        yield marked
