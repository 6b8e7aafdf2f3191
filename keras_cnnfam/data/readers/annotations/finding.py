"""Telling a data set's format from its files, and listing its annotated images by split."""

import re
import warnings
from collections import defaultdict
from pathlib import Path

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.listing import Entry, Listing, entries, files_under, leave_out, subfolders
from keras_cnnfam.data.pillow_decoding import has_image_suffix
from keras_cnnfam.data.readers.annotations import csv_files, json_files, xml_files, yolo
from keras_cnnfam.data.readers.annotations.images import ImageIndex, is_layout_folder
from keras_cnnfam.data.readers.annotations.marks import Marked
from keras_cnnfam.data.readers.roles import role_named_by
from keras_cnnfam.data.readers.text_files import read_text

_VOC, _COCO, _CVAT, _YOLO, _CREATEML, _CSV = _READ = (
    *("VOC XML", "COCO JSON", "CVAT XML", "YOLO text", "CreateML JSON", "CSV"),
)
_READERS = {_VOC: xml_files.read_voc, _COCO: json_files.read_coco, _CVAT: xml_files.read_cvat}
_READERS |= {_CREATEML: json_files.read_createml, _CSV: csv_files.read_tables}
# What the start of a file shows, by its suffix. The formats that we do not read are here too.
_SIGNS = {
    ".xml": {_CVAT: r"<annotations[\s>]", "LabelMe XML": "<imagesize>", _VOC: r"<annotation[\s>]"},
    ".json": {
        "Label Studio JSON": r'"from_name"|"rectanglelabels"',
        "LabelMe JSON": r'"shapes"\s*:',
        "VGG Image Annotator JSON": '"shape_attributes"',
        _CREATEML: r'(?s)^\W*\[.*"image(filename)?"\s*:.*"annotations?"\s*:|"coordinates"\s*:\s*\{',
        _COCO: r'(?s)^[^\[]*\{.*"(images|categories|annotations)"\s*:\s*\[',
    },
    ".txt": {
        _YOLO: r"(?m)^\W*\d+(\.0+)?([ \t,]+-?[\d.]+(e-?\d+)?){4}",
        "KITTI text": r"^[A-Za-z]\w*( -?[\d.]+){14}",
    },
    ".csv": {"Label Studio CSV": "rectanglelabels", "VGG Image Annotator CSV": "region_shape"},
    ".tsv": {},
    ".record": {"TFRecord": "bbox"},
    ".tfrecord": {"TFRecord": ""},
}
_BYTES_SNIFFED = 2**15
_SPLIT_LISTS = ("test", "val", "valid", "validation", "train", "trainval", "default")


def holds_boxes(path: Path) -> bool:
    """Return whether a file or folder has annotations.

    Class folders count as classes, even with some.
    """
    if path.is_file():
        return path.suffix.lower() in yolo.YAML_SUFFIXES or _format_of(path) is not None
    return not _has_class_folders(path) and any(map(_format_of, files_under(path)))


def list_annotated(path: Path) -> Listing:
    """List the annotated images of each set.

    `path` is a folder, an annotation file, or YOLO's yaml file.
    """
    settings = path if path.suffix.lower() in yolo.YAML_SUFFIXES and path.is_file() else None
    root = yolo.folder_named_by(path) if settings else path if path.is_dir() else path.parent
    index, by_format = ImageIndex(root), defaultdict(list)
    is_one_file = path.is_file() and not settings
    for file in [path] if is_one_file else index.files:
        by_format[_format_of(file)].append(file)
    form = _choose_format(path, by_format, _YOLO if settings else None)
    if is_one_file and form in (_VOC, _YOLO):
        raise UsageError(f"{path} is one image's {form}. Name the data set's folder.")
    files = by_format[form]
    found = yolo.read_yolo(files, index, settings) if form == _YOLO else _READERS[form](files)
    found = _with_images(found, index, path)
    if form != _YOLO and not is_one_file:
        leave_out("Not annotated", index.others({each.image for each in found}), "image(s)")
    found = _with_roles(found, index, is_one_file)
    has_sets = len({marked.role or "train" for marked in found}) > 1
    listed: dict[tuple[str, Path | None], Entry] = {}
    for marked in found:
        role = (marked.role or "train") if has_sets else "train"
        entry = Entry(Path(str(marked.image)), marked, role)
        first = listed.setdefault((role, marked.image), entry).target
        if first is not marked:
            where = " and ".join(dict.fromkeys(map(str, (first.origin, marked.origin))))
            raise UsageError(f"{marked.image} is annotated twice, in {where}. Name or keep one.")
    return Listing(list(listed.values()))


def _format_of(file: Path) -> str | None:
    suffix = file.suffix.lower()
    if suffix not in _SIGNS or not file.is_file():
        return None
    with file.open("rb") as stream:
        # Every sign is ASCII, which is what is left of any encoding without its other bytes.
        start = stream.read(_BYTES_SNIFFED).replace(b"\0", b"").decode("ascii", "ignore")
    if suffix in (".csv", ".tsv", ".txt") and csv_files.lists_boxes(file, start[:4000]):
        return _CSV
    return next((name for name, sign in _SIGNS[suffix].items() if re.search(sign, start)), None)


def _has_class_folders(root: Path) -> bool:
    folders = subfolders(root)
    splits = [folder for folder in folders if role_named_by([folder.name]) == "train"]
    groups = [folders, *map(subfolders, splits)]

    def is_class(folder: Path) -> bool:
        return not is_layout_folder(folder) and any(map(has_image_suffix, entries(folder)))

    return any(sum(map(is_class, group)) > 1 for group in groups)


def _choose_format(path: Path, by_format: dict[str | None, list[Path]], needed: str | None) -> str:
    readable = [form for form in _READ if form in by_format and needed in (None, form)]
    if not readable:
        found = [f"is {form} ({files[0].name})" for form, files in by_format.items() if form]
        raise UsageError(
            f"{path} {found[0] + ', which we do not read' if found else 'has no boxes'}. Export "
            f"it as one of: {', '.join(_READ)}."
        )
    others = [f"{form} ({by_format[form][0].name})" for form in readable[1:]]
    if others:
        warnings.warn(
            f"Reading the {readable[0]} of {path}. To use its {' or '.join(others)}, name that.",
            stacklevel=2,
        )
    if readable[0] == _VOC:  # VOC's own folder comes before copies that lie deeper
        own = [file for file in by_format[_VOC] if file.parent == path / "Annotations"]
        by_format[_VOC] = own or by_format[_VOC]
    return readable[0]


def _with_images(found: list[Marked], index: ImageIndex, path: Path) -> list[Marked]:
    for marked in found:
        marked.image = marked.image or index.find(marked)
    lost = [f"{each.names[0]} (in {each.origin.name})" for each in found if not each.image]
    if len(lost) == len(found):
        such_as = f", such as {lost[0]}," if lost else ""
        raise UsageError(f"None of the images that {path} names{such_as} is in {index.root}.")
    leave_out("Annotated but not found", lost, "image(s)")
    return [marked for marked in found if marked.image]


def _with_roles(found: list[Marked], index: ImageIndex, is_one_file: bool) -> list[Marked]:
    """Give each image its set: training, validation or test.

    The annotations' own word decides; or else their paths, or their images'; or else VOC's lists.
    """
    if any(marked.role for marked in found):
        return found
    depth = len(index.root.parts)
    for marked in found:
        origin, image = marked.origin, marked.image or marked.origin
        # The name of one image's own file says nothing of its split.
        own = origin.parts[depth : -1 if origin.stem == image.stem else None]
        inside = image.parts[depth:-1] if image.is_relative_to(index.root) else ()
        marked.role = (None if is_one_file else role_named_by(own)) or role_named_by(inside)
    if is_one_file or len({marked.role for marked in found}) > 1 or not (roles := _listed(index)):
        return found
    for marked in found:
        marked.role = roles.get((marked.image or marked.origin).stem)
    if not any(marked.role for marked in found):
        return found
    leave_out("In no list of a split", [each.image for each in found if not each.role], "image(s)")
    return [marked for marked in found if marked.role]


def _listed(index: ImageIndex) -> dict[str, str]:
    """Return the role of each image that VOC's or Darknet's lists name, by its stem."""
    roles: dict[str, str] = {}
    lists = [
        x for x in index.files if x.parent == index.root or x.parent.name in ("Main", "ImageSets")
    ]
    for name in _SPLIT_LISTS:
        for file in (each for each in lists if each.name.lower() == f"{name}.txt"):
            for line in read_text(file).splitlines():
                image = Path(line.strip().replace("\\", "/"))
                stem = image.stem if has_image_suffix(image) else image.name
                roles.setdefault(stem, role_named_by([name]) or "train")
    return roles
