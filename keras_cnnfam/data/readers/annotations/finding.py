"""Choosing among a data set's annotation files, and listing its annotated images by set."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.account import leave_out, note_left_out, on_trial
from keras_cnnfam.data.listing import Entry, Listing, files_under
from keras_cnnfam.data.readers.annotations import yolo
from keras_cnnfam.data.readers.annotations.formats import READERS, VOC, YOLO, format_of
from keras_cnnfam.data.readers.annotations.marks import Marked
from keras_cnnfam.data.readers.annotations.matching import image_of
from keras_cnnfam.data.readers.annotations.sets import with_roles
from keras_cnnfam.data.readers.folders import class_folders
from keras_cnnfam.data.readers.image_index import ImageIndex
from keras_cnnfam.data.readers.roles import are_numbered, role_named_by
from keras_cnnfam.data.readers.text_files import refuse_two_spellings

_ByFormat = dict[str | None, list[Path]]


def is_annotated(path: Path) -> bool:
    """Return whether a file or folder has annotations.

    Class folders count as classes, even with some. Numbered folders, as of videos, do unless the
    annotations lie outside them.
    """
    if path.is_file():
        return path.suffix.lower() in yolo.YAML_SUFFIXES or format_of(path) is not None
    folders = {x for x in class_folders(path) if not role_named_by([x.name])}
    if len(folders) < 2:
        folders = set()
    elif not are_numbered(list(folders)):
        return False
    return any(format_of(file) for file in files_under(path) if file.parent not in folders)


def list_annotated(path: Path) -> list[Entry]:
    """List the annotated images of each set. Each one's target is its `Marked`.

    `path` is a folder, an annotation file, or YOLO's yaml file.
    """
    settings = path if path.suffix.lower() in yolo.YAML_SUFFIXES and path.is_file() else None
    root = yolo.folder_named_by(path) if settings else path if path.is_dir() else path.parent
    index, is_one_file = ImageIndex(root), path.is_file() and not settings
    by_format: _ByFormat = defaultdict(list)
    for file in [path] if is_one_file else index.files:
        by_format[format_of(file)].append(file)
    # VOC's own folder comes before copies that lie deeper.
    own = [file for file in by_format.get(VOC, ()) if file.parent == path / "Annotations"]
    by_format |= {VOC: own} if own else {}

    form = _choose_format(path, by_format, index, YOLO if settings else None)
    if is_one_file and form in (VOC, YOLO):
        raise UsageError(f"{path} is one image's {form}. Name the data set's folder.")
    files = by_format[form]
    found = yolo.read_yolo(files, index, settings) if settings else READERS[form](files, index)
    found = _with_images(found, index, path)
    if form != YOLO and not is_one_file:
        leave_out("Not annotated", index.others({each.image for each in found}), "image(s)")
    return _once_in_each_set(with_roles(found, index, is_one_file))


def by_whole_image(listed: Sequence[Entry], origin: Path) -> Listing | None:
    """Return the images with their tags, if the annotations label whole images and have no box."""
    if any(x.target.boxes for x in listed) or not any(x.target.tags for x in listed):
        return None
    places = {tag: entry.target.origin.name for entry in listed for tag in entry.target.tags}
    refuse_two_spellings(origin, places)
    names = sorted(places)
    return Listing([x._replace(target=np.isin(names, x.target.tags)) for x in listed], names)


def _choose_format(path: Path, by_format: _ByFormat, index: ImageIndex, needed: str | None) -> str:
    """Return the format that a yaml file describes, or else the one that has the most images."""
    readable = [form for form in READERS if form in by_format and needed in (None, form)]
    if not readable:
        found = [f"is {form} ({files[0].name})" for form, files in by_format.items() if form]
        raise UsageError(
            f"{path} {found[0] + ', which we do not read' if found else 'has no boxes'}. Export "
            f"it as one of: {', '.join(READERS)}."
        )
    if len(readable) == 1:
        return readable[0]

    def images_in(form: str) -> int:
        try:
            marked = READERS[form](by_format[form], index)
            return len({x.image or image_of(x, index) for x in marked if x.boxes} - {None})
        except UsageError:
            if form == readable[0]:
                raise
            return 0

    with on_trial():
        is_described = YOLO in readable and yolo.has_settings(index)
        chosen = YOLO if is_described else max(readable, key=images_in)
    others = [form for form in readable if form != chosen]
    note_left_out("In another format", [file for form in others for file in by_format[form]])
    named = " or ".join(f"{form} ({by_format[form][0].name})" for form in others)
    warnings.warn(
        f"Reading the {chosen} of {path}. To use its {named}, name that, or pass the others over "
        "by --exclude.",
        stacklevel=2,
    )
    return chosen


def _with_images(found: list[Marked], index: ImageIndex, path: Path) -> list[Marked]:
    for marked in found:
        marked.image = marked.image or image_of(marked, index)
    lost = [f"{each.names[0]} (in {each.origin.name})" for each in found if not each.image]
    if len(lost) == len(found):
        such_as = f", such as {lost[0]}," if lost else ""
        raise UsageError(f"None of the images that {path} names{such_as} is in {index.root}.")
    leave_out("Annotated but not found", lost, "image(s)")
    return [marked for marked in found if marked.image]


def _once_in_each_set(found: list[Marked]) -> list[Entry]:
    has_sets = len({marked.role or "train" for marked in found}) > 1
    listed: dict[tuple[str, Path | None], Entry] = {}
    for marked in found:
        assert marked.image is not None
        role = (marked.role or "train") if has_sets else "train"
        first = listed.setdefault((role, marked.image), Entry(marked.image, marked, role)).target
        if first is not marked:
            where = " and ".join(dict.fromkeys(map(str, (first.origin, marked.origin))))
            raise UsageError(f"{marked.image} is annotated twice, in {where}. Name or keep one.")
    return list(listed.values())
