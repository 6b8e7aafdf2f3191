"""YOLO's text files, in the layouts of Ultralytics, Roboflow, Darknet, CVAT and LabelImg."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.listing import count_and_list, entries, leave_out
from keras_cnnfam.data.readers.annotations import marks
from keras_cnnfam.data.readers.annotations.images import ImageIndex
from keras_cnnfam.data.readers.annotations.marks import Box, Marked
from keras_cnnfam.data.readers.roles import role_named_by
from keras_cnnfam.data.readers.text_files import read_text

YAML_SUFFIXES = (".yaml", ".yml")

_MOST_BYTES = 2**22
_NAME_FILES = ("classes.txt", "labels.txt", "labelmap.txt")


def read_yolo(files: Sequence[Path], index: ImageIndex, chosen: Path | None) -> list[Marked]:
    """Read YOLO's text files.

    An image with no file, beside images with one, has no objects. `chosen` is a yaml file.
    """
    folders, claimed = sorted({file.parent for file in files}), set(files)
    settings_file, settings = _settings([chosen] if chosen else _near(index, YAML_SUFFIXES))
    names, found = _names(settings, settings_file, index), []
    for file in (x for folder in folders for x in entries(folder) if x.suffix.lower() == ".txt"):
        marked = Marked(file, (file.stem,), in_fractions=True)
        marked.image = index.find(marked)
        if marked.image or file in claimed:
            marked.boxes = _boxes(file, names, "kpt_shape" in settings)
            found.append(marked)
    labelled = {marked.image for marked in found if marked.image}
    found += [Marked(image, (image.name,), image=image) for image in index.others(labelled)]
    leave_out("In a folder with no labels", index.others(labelled, is_beside=False), "image(s)")
    return _with_roles(found, settings, settings_file) if settings_file else found


def folder_named_by(file: Path) -> Path:
    """Return the folder of the data set that a yaml file describes."""
    path = _settings([file])[1].get("path")
    folder = file.parent / os.path.expanduser(path if isinstance(path, str) else ".")  # noqa: PTH111
    return folder if folder.is_dir() else file.parent


def _near(index: ImageIndex, suffixes: Sequence[str]) -> list[Path]:
    found = (file for file in index.files if file.suffix.lower() in suffixes)
    return sorted(found, key=lambda file: len(file.parts))


def _settings(files: Sequence[Path]) -> tuple[Path | None, dict[str, Any]]:
    for file in files:
        try:
            # The base loader keeps every value as text, so a class named "no" stays one.
            content = yaml.load(read_text(file, _MOST_BYTES).rstrip("\x1a"), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            raise UsageError(f"{file} is not valid YAML: {error}") from error
        if isinstance(content, dict) and "names" in content:
            return file, content
    return None, {}


def _names(
    settings: Mapping[str, Any], file: Path | None, index: ImageIndex
) -> dict[str, str] | None:
    listed = settings.get("names")
    if listed is None:
        lists = _near(index, (".names", ".labels"))
        lists += [each for each in _near(index, (".txt",)) if each.name.lower() in _NAME_FILES]
        if not lists:
            warnings.warn(
                f"{index.root} has no class names, so they are numbers. List them in classes.txt.",
                stacklevel=2,
            )
            return None
        file, (listed, *others) = lists[0], (_lines(each) for each in lists)
        if any(other != listed for other in others):
            raise UsageError(f"The class names differ among {count_and_list([*map(str, lists)])}.")
    if not isinstance(listed, list | dict):
        raise UsageError(f"The names in {file} must be a list, or a map from numbers.")
    pairs = listed.items() if isinstance(listed, dict) else enumerate(listed)
    return {str(key): marks.class_name(name, file) for key, name in pairs}


def _lines(file: Path) -> list[str]:
    lines = (line.strip("\ufeff\x1a").strip() for line in read_text(file, _MOST_BYTES).splitlines())
    return [line for line in lines if line]


def _boxes(file: Path, names: Mapping[str, str] | None, has_keypoints: bool) -> list[Box]:
    boxes = []
    for line in _lines(file):
        if line.startswith("#"):
            continue
        where = f"The row {line!r:.60} of {file}"
        cells = line.split() if len(line.split()) > 1 else line.split(",")
        label, *values = (marks.number(cell.rstrip(","), where) for cell in cells)
        if len(values) in (4, 5) or (has_keypoints and len(values) > 4):
            corners = marks.from_centre(*values[:4])  # a fifth is a score
        elif len(values) > 4 and len(values) % 2 == 0:
            corners = marks.around(values)
        else:
            raise UsageError(f"{where} is not a class, then a centre and a size, or a polygon.")
        key = f"{label:g}"
        if not key.isdecimal() or (names is not None and key not in names):
            count = f", and there are {len(names)} names" if names else ""
            raise UsageError(f"{where} has the class {key}. Classes count from 0{count}.")
        boxes.append(Box(names[key] if names else key, corners))
    return boxes


def _with_roles(found: list[Marked], settings: Mapping[str, Any], file: Path) -> list[Marked]:
    """Keep the images that the yaml lists. If it lists none, its paths are another machine's."""
    base, roles = folder_named_by(file), dict[Path, str]()
    for key in ("train", "val", "valid", "test"):
        listed = settings.get(key)
        for name in listed if isinstance(listed, list) else [listed]:
            for path in _paths(name, base) if name and isinstance(name, str) else ():
                roles.setdefault(path, str(role_named_by([key])))
    for marked in found:
        image = marked.image and Path(os.path.abspath(marked.image))  # noqa: PTH100 (links stay)
        places = (image, *image.parents) if image else ()
        marked.role = next((roles[each] for each in places if each in roles), None)
    if not any(marked.role for marked in found):
        return found
    unlisted = [each.image for each in found if each.image and not each.role]
    leave_out(f"Not in {file}", unlisted, "image(s)")
    return [marked for marked in found if marked.role or not marked.image]


def _paths(name: str, base: Path) -> list[Path]:
    """Return a folder, or the images of a list. Roboflow's "../train" lies beside the yaml."""
    name = name.replace("\\", "/")
    path = next(filter(Path.exists, (base / name.removeprefix("../"), base / name)), base / name)
    paths = [path.parent / line for line in _lines(path)] if path.is_file() else [path]
    return [Path(os.path.abspath(each)) for each in paths]  # noqa: PTH100
