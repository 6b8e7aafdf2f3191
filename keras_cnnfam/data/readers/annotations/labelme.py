"""LabelMe's JSON, with a file for each image. X-AnyLabeling writes it too."""

import base64
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from keras_cnnfam.data.readers import archives
from keras_cnnfam.data.readers.annotations import marks
from keras_cnnfam.data.readers.annotations.json_files import read_json
from keras_cnnfam.data.readers.annotations.marks import Box, Marked, Outline
from keras_cnnfam.data.readers.annotations.matching import image_of
from keras_cnnfam.data.readers.image_index import ImageIndex

_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_BACKGROUND, _IGNORED = "_background_", "__ignore__"


def read_labelme(files: Sequence[Path], index: ImageIndex) -> list[Marked]:
    with_lines, scratch = list[Path](), functools.cache(archives.scratch_folder)

    def parse(content: Any, file: Path) -> Iterator[Marked]:
        size = marks.declared_size(content.get("imageWidth"), content.get("imageHeight"))
        # The name inside goes stale when files are renamed.
        marked = Marked(file, (file.stem, str(content.get("imagePath") or "")), size=size)
        marked.boxes = _boxes(content["shapes"], file)
        marked.outlines = list(_outlines(content["shapes"], file))
        flags = content.get("flags") or {}
        marked.tags = [marks.class_name(x, file) for x in flags if flags[x] and x != _IGNORED]
        if any(shape.get("shape_type") in _WITHOUT_AREA for shape in content["shapes"]):
            with_lines.append(file)
        marked.image = image_of(marked, index) or _embedded(content, file, index.root, scratch)
        yield marked

    found = [each for file in files for each in read_json(file, parse, "LabelMe")]
    marks.warn_of_lines(with_lines)
    return found


def _boxes(shapes: Any, file: Path) -> list[Box]:
    """Return a box for each object. Shapes with one label and group are parts of one."""
    objects = dict[tuple[str, str], Box]()
    for number, shape in enumerate(shapes):
        name, kind = marks.class_name(shape["label"], file), shape.get("shape_type")
        if kind in _WITHOUT_AREA or name in (_BACKGROUND, _IGNORED):
            continue
        values = [marks.number(value, file) for point in shape["points"] for value in point[:2]]
        corners = marks.around(values)
        if kind == "circle":
            width = 2 * math.dist(values[:2], values[2:])
            corners = marks.from_centre(values[0], values[1], width, width)
        group = shape.get("group_id")
        is_a_part = group is not None and kind in ("polygon", None)
        key = name, f"group {group}" if is_a_part else str(number)
        if key in objects:
            corners = marks.around([*objects[key].corners, *corners])
        objects[key] = Box(name, corners, is_difficult=marks.is_set(shape.get("difficult")))
    return list(objects.values())


def _outlines(shapes: Any, file: Path) -> Iterator[Outline]:
    for shape in shapes:
        kind = shape.get("shape_type")
        if kind in (*_WITHOUT_AREA, "mask"):
            continue
        values = [marks.number(value, file) for point in shape["points"] for value in point[:2]]
        if kind == "rectangle":
            left, top, right, bottom = marks.around(values)
            values = [left, top, right, top, right, bottom, left, bottom]
        elif kind == "circle":
            x, y, radius = *values[:2], math.dist(values[:2], values[2:])
            turns = map(marks.cos_and_sin, range(0, 360, 5))
            values = [each for cos, sin in turns for each in (x + radius * cos, y + radius * sin)]
        yield Outline(marks.class_name(shape["label"], file), [values])


def _embedded(content: Any, file: Path, root: Path, scratch: Callable[[], Path]) -> Path | None:
    """Write out the image that the file itself holds, for as long as the process lasts."""
    if not content.get("imageData"):
        return None
    contents = base64.b64decode(content["imageData"])
    suffix = ".png" if contents.startswith(b"\x89PNG") else ".jpg"
    image = scratch() / file.relative_to(root).with_suffix(suffix)
    image.parent.mkdir(parents=True, exist_ok=True)
    image.write_bytes(contents)
    return image
