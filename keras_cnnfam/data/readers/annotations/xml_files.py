"""PASCAL VOC's XML, with a file for each image, and CVAT's, with one for all."""

import math
from collections import defaultdict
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
_WITHOUT_AREA = ("points", "polyline", "skeleton")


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
        name = marks.class_name(entry.findtext("name"), file)
        box = _voc_box(entry, name, file)
        marked.boxes.append(box._replace(is_difficult=marks.is_set(entry.findtext("difficult"))))
    return marked


def _voc_box(entry: Any, name: str, file: Path) -> Box:
    def numbers(holder: str, keys: str) -> list[float]:
        found = entry.find(holder)
        return [marks.number((found.findtext(x) or "").strip() or None, file) for x in keys.split()]

    if entry.find("robndbox") is not None:  # roLabelImg's
        *values, radians = numbers("robndbox", "cx cy w h angle")
        return Box(name, marks.from_centre(*values), degrees=math.degrees(radians))
    if entry.find("bndbox") is None:
        raise UsageError(f"{file} has an object with no <bndbox>.")
    # CVAT leaves a turned box unturned here too.
    attributes = {x.findtext("name"): x.findtext("value") for x in entry.iter("attribute")}
    degrees = marks.number(attributes.get("rotation") or 0, file)
    return Box(name, tuple(numbers("bndbox", "xmin ymin xmax ymax")), degrees=degrees)


def _cvat(root: Any, file: Path) -> Iterator[Marked]:
    with_lines = []
    for marked, shapes in (*_cvat_images(root, file), *_cvat_frames(root, file)):
        where = f"{marked.names[0]} in {file}"
        for shape, label in shapes:
            if shape.tag in _WITHOUT_AREA:
                with_lines.append(where)
            elif shape.tag == "tag":
                marked.tags.append(marks.class_name(label, where))
            else:
                marked.boxes.append(_cvat_box(shape, marks.class_name(label, where), where))
        yield marked
    marks.warn_of_lines(with_lines)


def _cvat_images(root: Any, file: Path) -> Iterator[tuple[Marked, list[Any]]]:
    for image in root.findall("image"):
        size = marks.declared_size(image.get("width"), image.get("height"))
        role = role_named_by([image.get("subset", "")])
        marked = Marked(file, (image.get("name", ""),), size=size, role=role)
        yield marked, [(shape, shape.get("label")) for shape in image]


def _cvat_frames(root: Any, file: Path) -> Iterator[tuple[Marked, list[Any]]]:
    """Yield the frames of a video that any track is in."""
    frames = defaultdict(list)
    for track in root.findall("track"):
        for shape in track:
            if shape.get("frame") and not marks.is_set(shape.get("outside")):
                frames[shape.get("frame")].append((shape, track.get("label")))
    for frame, shapes in frames.items():
        yield Marked(file, (f"frame_{frame:0>6}",)), shapes


def _cvat_box(shape: Any, name: str, where: str) -> Box:
    def numbers(keys: str) -> list[float]:
        return [marks.number(shape.get(key), where) for key in keys.split()]

    degrees = marks.number(shape.get("rotation", 0), where)
    if shape.tag == "box":
        return Box(name, tuple(numbers("xtl ytl xbr ybr")), degrees=degrees)
    if shape.tag == "ellipse":
        x, y, across, down = numbers("cx cy rx ry")
        return Box(name, marks.around_ellipse(x, y, across, down, degrees))
    if shape.tag == "mask":
        return Box(name, marks.from_corner(*numbers("left top width height")))
    if shape.tag == "cuboid":
        corners = (f"x{at}{face} y{at}{face}" for at in ("tl", "bl", "tr", "br") for face in "12")
        return Box(name, marks.around(numbers(" ".join(corners))))
    values = shape.get("points", "").replace(";", ",").split(",")
    return Box(name, marks.around([marks.number(value or None, where) for value in values]))
