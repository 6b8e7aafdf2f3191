"""Image files in folders, whose names give each image's set and its class."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.account import leave_out
from keras_cnnfam.data.listing import Entry, Listing, files_in, files_under, normal_name, subfolders
from keras_cnnfam.data.pillow_decoding import has_image_suffix
from keras_cnnfam.data.readers.image_index import is_layout_folder
from keras_cnnfam.data.readers.layout_names import IMAGE_WORDS, words_of
from keras_cnnfam.data.readers.roles import (
    ROLE_OF,
    are_parts,
    is_just_a_set,
    role_named_by,
    roles_of,
)
from keras_cnnfam.data.readers.tables.number_cells import as_number, marks_shown
from keras_cnnfam.data.readers.text_files import refuse_two_spellings
from keras_cnnfam.data.split import unnamed_values
from keras_cnnfam.task_names import TASK_FOR

_NUMBERED = re.compile(r"(?P<name>[^\W\d_].*?)[\W_]*\d+\)?")
_CAMERAS_NAMES = {"dsc", "dscn", "dscf", "pxl", "p", "photo", "pic", "frame", "screenshot", "scan"}
_EITHER_SET = ("eval", "evaluation", "dev", "holdout")
_UNEVEN = 1.5  # times as many images in a training set as in any other


def list_classes(root: Path, is_sure: bool = True) -> Listing:
    """List the images of a folder for each class, or whose names are a class and a number.

    Unless the user `is_sure` that the top folders are classes, any that may be sets are refused.
    """
    root = unwrapped(root)
    folders = _set_folders(root, has_classes=True)
    if "test" in folders and not _has_classes(folders["test"]):
        # As in competitions, which keep the answers back.
        leave_out("A test set with no class folders", [folders.pop("test")], "folder(s)")
    listed = [entry for role in folders for entry in _in_classes(folders[role], role, root)]
    if folders == {"train": root} and subfolders(root):
        listed = _with_sets_inside_classes(listed, root)
        _doubt_crossed_folders(listed, root, is_sure)
    places = {x.target: f"in {folders.get(x.role, root).name}" for x in listed}
    refuse_two_spellings(root, places)
    return Listing(listed, is_by_folder=True)


def class_folders(root: Path) -> list[Path]:
    """Return the folders of images, here or in a training set's, if several look like classes."""
    root = unwrapped(root)
    folders = subfolders(root)
    splits = [folder for folder in folders if role_named_by([folder.name]) == "train"]
    for group in (folders, *(subfolders(_inside_its_namesake(split)) for split in splits)):
        filled = [x for x in group if not is_layout_folder(x) and _holds_images(x)]
        if len(filled) > 1 and not are_parts(filled) and not roles_of(filled):
            return filled
    return []


def _holds_images(folder: Path) -> bool:
    return any(map(has_image_suffix, files_in(folder)))


def list_tags(root: Path) -> Listing:
    """List the images in folders whose names are their tags."""
    listed = list_classes(root).entries
    names = np.unique([entry.target for entry in listed])
    tagged = [entry._replace(target=names == entry.target) for entry in listed]
    return Listing(tagged, names.tolist(), is_by_folder=True)


def list_numbers(root: Path) -> Listing:
    """List the images in folders whose names are their numbers."""
    listed = list_classes(root).entries
    marks = marks_shown(entry.target for entry in listed)
    try:
        listed = [entry._replace(target=[as_number(entry.target, marks)]) for entry in listed]
    except ValueError:
        raise UsageError(
            f"{root} has no numbers. Give a table of paths and numbers, or name each folder by one."
        ) from None
    return Listing(listed, unnamed_values(1), is_by_folder=True)


def list_photos(root: Path) -> Listing:
    """List a folder's images to any depth, whatever its inner folders are called."""
    folders = _set_folders(unwrapped(root), has_classes=False)
    files = ((file, role) for role, folder in folders.items() for file in files_under(folder))
    listed = [Entry(file, role=role) for file, role in files if has_image_suffix(file)]
    return Listing(listed, is_by_folder=True)


def unwrapped(root: Path) -> Path:
    """Return the folder that matters, inside any that an archive unpacked around it."""
    inner = root
    while len(_without_notes(subfolders(inner))) == 1 and not _loose_images(inner):
        (only,) = _without_notes(subfolders(inner))
        if is_just_a_set(only.name) or only.is_symlink():
            return inner
        inner = only
    return inner if _is_made_of_folders(inner) or _named_by_class(inner) else root


def _without_notes(folders: list[Path]) -> list[Path]:
    """Drop each folder that has files and nothing else, none of them an image, as meta/ has."""
    return [x for x in folders if subfolders(x) or _holds_images(x) or not files_in(x)] or folders


def _class_folders(folder: Path) -> list[Path]:
    for entry in files_in(folder):
        if not entry.suffix and entry.is_symlink() and not entry.exists():
            raise UsageError(f"{entry} is a link to {entry.readlink()}, which is not there.")
    if not _has_classes(folder):
        raise UsageError(f"{folder} has no class folders. Expected {folder / 'CLASS' / 'IMAGE'}.")
    return subfolders(folder)


def _has_classes(folder: Path) -> bool:
    return bool(subfolders(folder) or _named_by_class(folder))


def _named_by_class(folder: Path) -> dict[Path, str]:
    """Return each image's class, if a folder has only such names as cat.1.jpg and dog_2.jpg."""
    images = [] if subfolders(folder) else _loose_images(folder)
    found = {file: _NUMBERED.fullmatch(normal_name(file.stem)) for file in images}
    names = {file: match["name"] for file, match in found.items() if match}
    counts = Counter(names.values())
    words = {word for name in counts for word in words_of(name)}
    are_classes = 1 < len(counts) <= len(names) / 3 and len(names) == len(images)
    is_a_cameras = words & (_CAMERAS_NAMES | IMAGE_WORDS | ROLE_OF.keys())
    return names if are_classes and not is_a_cameras else {}


def _set_folders(root: Path, has_classes: bool) -> dict[str, Path]:
    """Return the folder of each of the user's sets. Without any, `root` is the training set."""
    found = _class_folders(root) if has_classes else subfolders(root)
    roles = roles_of(found)
    unnamed = [folder for folder in found if folder not in roles]
    if roles and "train" not in roles.values() and len(unnamed) == 1 and _are_crossed(found):
        roles[unnamed[0]] = "train"  # in a word that we do not know
    for folder in unnamed if "train" in roles.values() else ():
        free = [role for role in ("test", "validation") if role not in roles.values()]
        if free and folder.name.lower() in _EITHER_SET:
            roles[folder] = free[0]
    if has_classes:
        is_split = (bool(found) and len(roles) == len(found)) or _hold_classes(list(roles))
    else:
        is_split = len(found) == len(roles) > 1 and "train" in roles.values()
    if not is_split:
        return {"train": root}
    folders: dict[str, Path] = {}
    for entry, role in roles.items():
        if role in folders:
            raise UsageError(f"{root} has both {folders[role].name}/ and {entry.name}/. Keep one.")
        folders[role] = entry
    if "train" not in folders:
        raise UsageError(f"{root} has {min(folders.values()).name}/ but no train/.")
    leave_out("Not a set", [entry for entry in found if entry not in roles], "folder(s)")
    return {role: _inside_its_namesake(folder) for role, folder in folders.items()}


def _inside_its_namesake(folder: Path) -> Path:
    """Step into a folder of the same name, as in seg_train/seg_train/CLASS.

    But train/train/IMAGE is a class.
    """
    inner = folder / folder.name
    if subfolders(folder) != [inner]:
        return folder
    is_unlabelled = role_named_by([folder.name]) == "test"
    return inner if is_unlabelled or _has_classes(inner) else folder


def _hold_classes(named_as_splits: list[Path]) -> bool:
    """Return whether folders with names such as train hold class folders.

    "train" is also a class, among vehicles. A split has folders, and few images beside them.
    """
    if len(named_as_splits) != 1:
        return any(map(_has_classes, named_as_splits))
    return _is_made_of_folders(named_as_splits[0])


def _is_made_of_folders(folder: Path) -> bool:
    return len(subfolders(folder)) > max(1, len(_loose_images(folder)))


def _loose_images(folder: Path) -> list[Path]:
    return [file for file in files_in(folder) if has_image_suffix(file)]


def _are_crossed(folders: Sequence[Path]) -> bool:
    """Return whether two or three folders hold nothing but the same few folders, as sets do."""
    if len(folders) not in (2, 3) or any(map(_holds_images, folders)):
        return False
    inner = [{x.name for x in subfolders(each) if not is_layout_folder(x)} for each in folders]
    return len(set.intersection(*inner)) > max(1, len(set.union(*inner)) / 2)


def _doubt_crossed_folders(listed: Sequence[Entry], root: Path, is_sure: bool) -> None:
    folders, counts = subfolders(root), sorted(Counter(x.target for x in listed).values())
    if len(counts) < 2 or counts[-1] < _UNEVEN * counts[-2] or not _are_crossed(folders):
        return
    doubt = (
        f"{', '.join(x.name for x in folders)} of {root} hold the same folders, as sets do. If "
        "they are sets, rename them train, val and test."
    )
    if not is_sure:
        raise UsageError(f"{doubt} If they are classes, give --task {TASK_FOR['classes']}.")
    warnings.warn(f"{doubt} They are read as classes.", stacklevel=2)


def _with_sets_inside_classes(listed: list[Entry], root: Path) -> list[Entry]:
    """Give the images their sets, if these lie as CLASS/train/IMAGE and CLASS/test/IMAGE."""
    each = [roles_of(subfolders(folder)) for folder in subfolders(root)]
    roles = {folder: role for found in each for folder, role in found.items()}
    if not all("train" in found.values() for found in each):
        return listed
    depth = len(root.parts) + 2
    placed = [(entry, roles.get(Path(*entry.path.parts[:depth]))) for entry in listed]
    leave_out("In no set", [entry.path for entry, role in placed if not role])
    return [entry._replace(role=role) for entry, role in placed if role]


def _in_classes(folder: Path, role: str, root: Path) -> list[Entry]:
    named = _named_by_class(folder)
    if named:
        return [Entry(file, name, role) for file, name in named.items()]
    listed, empty = [], []
    for class_folder in _class_folders(folder):
        name = normal_name(class_folder.name)
        if name != name.encode(errors="replace").decode():
            raise UsageError(f"The name of {str(class_folder)!a} is not UTF-8. Rename it.")
        files = files_under(class_folder, frozenset({root.resolve(), folder.resolve()}))
        listed += [Entry(file, name, role) for file in files]
        if not files:
            empty.append(class_folder)
    leave_out("Empty", empty, "folder(s)")
    leave_out("In no class folder", _loose_images(folder))
    return listed
