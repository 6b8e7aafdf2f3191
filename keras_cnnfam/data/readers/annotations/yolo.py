"""YOLO's text files, in the layouts of Ultralytics, Roboflow, Darknet, CVAT and LabelImg."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.account import count_and_list, leave_out
from keras_cnnfam.data.listing import entries
from keras_cnnfam.data.readers.annotations import marks
from keras_cnnfam.data.readers.annotations.marks import Marked
from keras_cnnfam.data.readers.annotations.matching import image_of
from keras_cnnfam.data.readers.annotations.yolo_rows import row_reader
from keras_cnnfam.data.readers.image_index import ImageIndex, written_parts
from keras_cnnfam.data.readers.roles import ROLE_OF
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
    names, rows, found = _names(settings, settings_file, index), {}, []
    for file in (x for folder in folders for x in entries(folder) if x.suffix.lower() == ".txt"):
        marked = Marked(file, (file.stem,), in_fractions=True)
        marked.image = image_of(marked, index)
        if marked.image or file in claimed:
            rows[file] = _rows(file, names)
            found.append(marked)
    add_row = row_reader([values for each in rows.values() for _, values in each], settings)
    for marked in found:
        for row in rows[marked.origin]:
            add_row(marked, *row)
    labelled = {marked.image for marked in found if marked.image}
    found += [Marked(image, (image.name,), image=image) for image in index.others(labelled)]
    leave_out("In a folder with no labels", index.others(labelled, is_beside=False), "image(s)")
    found = _with_roles(found, settings, settings_file, index) if settings_file else found
    bare = [str(marked.image) for marked in found if marked.image == marked.origin]
    if bare:
        listed = count_and_list(bare, "image(s)")
        warnings.warn(f"No label file, so learnt as background: {listed}.", stacklevel=2)
    return found


def has_settings(index: ImageIndex) -> bool:
    """Return whether a yaml file names the classes."""
    return "names" in _settings(_near(index, YAML_SUFFIXES))[1]


def folder_named_by(file: Path) -> Path:
    """Return the folder of the data set that a yaml file describes."""
    path = _settings([file])[1].get("path")
    folder = file.parent / os.path.expanduser(path if isinstance(path, str) else ".")  # noqa: PTH111
    return folder if os.path.isdir(folder) else file.parent  # noqa: PTH112 (Path's may raise)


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
        if isinstance(content, dict) and content.keys() & {"names", "task", "kpt_shape"}:
            return file, {key.lower(): value for key, value in content.items()}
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


def _rows(file: Path, names: Mapping[str, str] | None) -> list[tuple[str, list[float]]]:
    """Return the class and the other numbers of each row."""
    rows = []
    for line in _lines(file):
        if line.startswith("#"):
            continue
        try:
            label, *values = map(float, line.split())
        except ValueError:
            cells = line.split() if len(line.split()) > 1 else line.split(",")
            label, *values = (marks.number(cell.rstrip(","), _where(line, file)) for cell in cells)
        if len(values) < 4:
            raise UsageError(
                f"{_where(line, file)} is not a class, then a centre and a size, or a polygon."
            )
        key = f"{label:g}"
        if not key.isdecimal() or (names is not None and key not in names):
            count = f", and there are {len(names)} names" if names else ""
            raise UsageError(
                f"{_where(line, file)} has the class {key}. Classes count from 0{count}."
            )
        rows.append((names[key] if names else key, values))
    return rows


def _where(line: str, file: Path) -> str:
    return f"The row {line!r:.60} of {file}"


def _with_roles(
    found: list[Marked], settings: Mapping[str, Any], file: Path, index: ImageIndex
) -> list[Marked]:
    """Keep the images that the yaml lists. If it lists none, its paths are another machine's."""
    base, roles = folder_named_by(file), dict[str, str]()
    for role in ("train", "validation", "test"):
        given = [settings[key] for key in settings if ROLE_OF.get(key) == role]
        for name in (x for each in given for x in (each if isinstance(each, list) else [each])):
            images = _images_of(name, base, index) if name and isinstance(name, str) else []
            for image in images:
                roles.setdefault(_plain(image), role)
    for marked in found:
        marked.role = roles.get(_plain(marked.image)) if marked.image else None
    if not any(marked.role for marked in found):
        return found
    unlisted = [each.image for each in found if each.image and not each.role]
    leave_out(f"Not in {file}", unlisted, "image(s)")
    return [marked for marked in found if marked.role or not marked.image]


def _images_of(name: str, base: Path, index: ImageIndex) -> list[Path]:
    """Return the images of a folder or a list.

    Its first folders may be another machine's. Roboflow's "../train" lies beside the yaml.
    """
    parts, as_written = written_parts(name), base / name.replace("\\", "/")
    endings = [base.joinpath(*parts[start:]) for start in range(len(parts))]
    tried = (*endings[:1], as_written, *endings[1 : max(2, len(parts) - 1)])
    path = next(filter(os.path.exists, tried), None)
    if path is None:
        return []
    if path.is_dir():
        inside = os.path.join(_plain(path), "")  # noqa: PTH118
        return [image for image in index.images if _plain(image).startswith(inside)]
    listed = (image_of(Marked(path, (line,)), index) for line in _lines(path))
    return [image for image in listed if image]


def _plain(path: Path) -> str:
    return os.path.abspath(path)  # noqa: PTH100 (links stay)
