"""COCO JSON, as its authors and the labelling tools write it."""

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.account import leave_out
from keras_cnnfam.data.readers.annotations import marks
from keras_cnnfam.data.readers.annotations.json_files import read_json
from keras_cnnfam.data.readers.annotations.marks import Box, Marked, Outline

_SHAPES = ("bbox", "segmentation")


def read_coco(files: Sequence[Path]) -> list[Marked]:
    # COCO's captions and keypoints lie beside its boxes.
    instances = [file for file in files if file.name.lower().startswith("instances")]
    found = {file: read_json(file, _coco, "COCO") for file in instances or files}
    # Such a file lists a competition's test images, whose objects are kept back.
    blank = [x for x in found if not any(marked.boxes or marked.tags for marked in found[x])]
    if len(blank) < len(found):
        leave_out("No annotations", blank)
        found = {file: each for file, each in found.items() if file not in blank}
    return [marked for each in found.values() for marked in each]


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

    entries = content.get("annotations") or ()
    has_shapes = any(key in entry for entry in entries for key in (*_SHAPES, "box", "keypoints"))
    # Some tools call every mask a crowd, since COCO's own are the ones in run lengths.
    has_crowds = not all(marks.is_set(entry.get("iscrowd")) for entry in entries)
    for entry in entries:
        image, category = _key(entry["image_id"]), _key(entry["category_id"])
        if image not in images or category not in names:
            key = "image_id" if image not in images else "category_id"
            raise UsageError(
                f"{_where(entry, file)} has the {key} {entry[key]!r}, which is not listed."
            )
        if has_shapes:
            images[image].boxes.append(_box(entry, names[category], has_crowds, file))
            if entry.get("segmentation"):
                images[image].outlines.append(_outline(entry["segmentation"], names[category]))
        else:
            images[image].tags.append(names[category])
    yield from images.values()


def _box(entry: Any, name: str, has_crowds: bool, file: Path) -> Box:
    outline = entry.get("segmentation")
    bbox = entry.get("bbox") if outline else entry["bbox"]
    if bbox and len(bbox) != 4:
        raise UsageError(f"{_where(entry, file)} needs a bbox of x, y, width and height.")
    corners = marks.from_corner(*(marks.number(x, file) for x in bbox or [None] * 4))
    if outline and not (corners[0] < corners[2] and corners[1] < corners[3]):
        corners = _around(_outline(outline, name), file)

    # CVAT adds attributes. It leaves a turned box unturned, and calls every mask a crowd.
    attributes = entry.get("attributes")
    is_crowd, degrees = has_crowds and marks.is_set(entry.get("iscrowd")), 0.0
    if isinstance(attributes, dict):
        if isinstance(outline, dict):
            is_crowd = marks.is_set(attributes.get("is_crowd"))
        elif not outline:
            degrees = marks.number(attributes.get("rotation") or 0, file)
    area = marks.number(entry.get("area") or 0, file)
    known_area = area if 0 < area < math.inf else None
    return Box(name, corners, is_crowd, marks.is_set(entry.get("ignore")), known_area, degrees)


def _outline(given: Any, name: str) -> Outline:
    if not isinstance(given, dict):
        return Outline(name, given if isinstance(given[0], list) else [given])
    return Outline(name, (), given["counts"], given["size"])


def _around(outline: Outline, file: Path) -> tuple[float, ...]:
    """Return the box around polygons, or around a mask's run lengths, which go down the columns."""
    if outline.polygons:
        return marks.around([marks.number(x, file) for x in itertools.chain(*outline.polygons)])
    ends, height = list(itertools.accumulate(outline.run_lengths())), max(1, outline.sides[0])
    points: list[float] = []
    for start, end in zip(ends[::2], ends[1::2], strict=False):
        (left, top), (right, bottom) = divmod(start, height), divmod(end - 1, height)
        if start < end:
            points += (
                (left, top, right + 1, bottom + 1)
                if left == right
                else (left, 0, right + 1, height)
            )
    return marks.around(points)


def _where(entry: Any, file: Path) -> str:
    return f"Annotation {entry.get('id')} of {file}"


def _key(identifier: Any) -> str:
    """Return one spelling of an id, which converters write as 7, 7.0 and "7"."""
    return str(identifier).removesuffix(".0")
