"""PASCAL VOC's XML, with a file for each image, and CVAT's, with one for all."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import defusedxml
from defusedxml import ElementTree

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.listing import entries
from keras_cnnfam.data.readers.annotations import marks
from keras_cnnfam.data.readers.annotations.marks import Box, Marked
from keras_cnnfam.data.readers.roles import role_named_by
from keras_cnnfam.data.readers.text_files import read_text

_MOST_BYTES = 2**28
_CVAT_SHAPES = ("ellipse", "mask", "cuboid")


def read_voc(files: Sequence[Path]) -> list[Marked]:
    """Read VOC's XML files.

    Corners are taken as they stand. VOC counts from 1, but the tools that write it do not.
    """
    folders = sorted({file.parent for file in files})
    # A file beside these that looks like none of them is damaged, and must be named.
    listed = (x for folder in folders for x in entries(folder) if x.suffix.lower() == ".xml")
    return [_voc(root, file) for file in listed if (root := _parse(file)).tag == "annotation"]


def read_cvat(files: Sequence[Path]) -> list[Marked]:
    return [each for file in files for each in _cvat(_parse(file), file)]


def _parse(file: Path) -> Any:
    try:
        root = ElementTree.fromstring(read_text(file, _MOST_BYTES).strip().rstrip("\x1a"))
    except defusedxml.DefusedXmlException as error:
        raise UsageError(f"{file} defines XML entities, which annotations never need.") from error
    except ElementTree.ParseError as error:
        raise UsageError(f"{file} is not valid XML: {error}.") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]  # without any namespace
    return root


def _voc(root: Any, file: Path) -> Marked:
    size = marks.declared_size(root.findtext("size/width"), root.findtext("size/height"))
    # The name inside goes stale when files are renamed.
    names = (file.stem, (root.findtext("filename") or "").strip())
    marked = Marked(file, tuple(filter(None, names)), size=size)
    for entry in root.findall("object"):  # and not the parts inside one
        values = (entry.findtext(f"bndbox/{key}") for key in ("xmin", "ymin", "xmax", "ymax"))
        if entry.find("bndbox") is None:
            raise UsageError(f"{file} has an object with no <bndbox>.")
        name = marks.class_name(entry.findtext("name"), file)
        corners = tuple(marks.number(value, file) for value in values)
        marked.boxes.append(Box(name, corners, False, marks.is_set(entry.findtext("difficult"))))
    return marked


def _cvat(root: Any, file: Path) -> Iterator[Marked]:
    if root.find("track") is not None:
        raise UsageError(f"{file} is CVAT XML for video. Export it as 'CVAT for images'.")
    for image in root.findall("image"):
        size = marks.declared_size(image.get("width"), image.get("height"))
        role = role_named_by([image.get("subset", "")])
        marked = Marked(file, (image.get("name", ""),), size=size, role=role)
        where = f"{marked.names[0]} in {file}"
        for entry in image:
            if entry.tag in _CVAT_SHAPES or marks.number(entry.get("rotation", 0), where):
                kind = "rotated box" if entry.tag == "box" else entry.tag
                raise UsageError(f"{where} has a {kind}. Export the task as COCO, which has boxes.")
            if entry.tag == "box":
                values = [entry.get(key) for key in ("xtl", "ytl", "xbr", "ybr")]
            elif entry.tag == "polygon":
                values = entry.get("points", "").replace(";", ",").split(",")
            else:
                continue
            numbers = [marks.number(value, where) for value in values]
            corners = tuple(numbers) if entry.tag == "box" else marks.around(numbers)
            marked.boxes.append(Box(marks.class_name(entry.get("label"), where), corners))
        yield marked
