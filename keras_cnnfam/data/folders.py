"""Image files in one folder per class."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.listing import (
    Labelled,
    Listing,
    count_and_list,
    entries,
    files_under,
    normal_name,
)
from keras_cnnfam.data.pillow_decoding import has_image_suffix
from keras_cnnfam.data.split import SPLIT_NAMES
from keras_cnnfam.data.text_files import refuse_two_spellings

_FILLERS = {"set", "data", "dataset", "images", "imgs", "photos", "split"}


def list_folders(root: Path) -> Listing:
    folders = _split_folders(root := unwrapped(root))
    if "test" in folders and not subfolders(folders["test"]):
        # As in competitions, which keep the answers back.
        warnings.warn(f"{folders.pop('test')} has no class folders, so is left out.", stacklevel=2)
    listing = {role: _list_classes(folder, root) for role, folder in folders.items()}
    places = {name: f"in {folders[role].name}" for role in listing for _, name in listing[role]}
    refuse_two_spellings(root, places)
    return listing


def subfolders(folder: Path) -> list[Path]:
    return [entry for entry in entries(folder) if entry.is_dir()]


def unwrapped(root: Path) -> Path:
    """Return the folder that matters, inside any that an archive unpacked around it."""
    inner = root
    while len(inside := subfolders(inner)) == 1 and not _loose_images(inner):
        if inside[0].name.lower() in SPLIT_NAMES or inside[0].is_symlink():
            return inner
        inner = inside[0]
    return inner if len(inside) > max(1, len(_loose_images(inner))) else root


def roles_of(folders: Sequence[Path]) -> dict[Path, str]:
    """Return the split that a folder's name gives, as Train, test_set or seg_train does.

    Other words must be shared, so that toy_train and test_tube are not splits.
    """
    roles, rests = {}, {}
    for folder in folders:
        words = [x.lower() for x in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", folder.name)]
        words = [
            x.removesuffix("set") if x.removesuffix("set") in SPLIT_NAMES else x for x in words
        ]
        if len(named := [SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES]) == 1:
            roles[folder], rests[folder] = named[0], set(words) - SPLIT_NAMES.keys() - _FILLERS
    if exact := {x: role for x, role in roles.items() if x.name.lower() in SPLIT_NAMES}:
        roles = exact | {x: role for x, role in roles.items() if role not in exact.values()}

    def has_partner(folder: Path) -> bool:
        return any(rests[x] == rests[folder] and roles[x] != roles[folder] for x in roles)

    return {x: role for x, role in roles.items() if x in exact or has_partner(x)}


def _class_folders(folder: Path) -> list[Path]:
    for entry in entries(folder):
        if entry.is_symlink() and not entry.exists() and not entry.suffix:
            raise UsageError(f"{entry} is a link to {entry.readlink()}, which is not there.")
    if not (found := subfolders(folder)):
        raise UsageError(f"{folder} has no class folders. Expected {folder / 'CLASS' / 'IMAGE'}.")
    return found


def _split_folders(root: Path) -> dict[str, Path]:
    roles = roles_of(found := _class_folders(root))
    are_all_exact = len(roles) == len(found) and all(x.name.lower() in SPLIT_NAMES for x in roles)
    if not are_all_exact and not _hold_classes(list(roles)):
        return {"train": root}
    folders: dict[str, Path] = {}
    for entry, role in roles.items():
        if (other := folders.setdefault(role, entry)) != entry:
            raise UsageError(f"{root} has both {other.name}/ and {entry.name}/. Keep one.")
    if "train" not in folders:
        raise UsageError(f"{root} has {min(folders.values()).name}/ but no train/.")
    if others := [entry.name for entry in found if entry not in roles]:
        warnings.warn(f"Not splits, so left out of {root}: {', '.join(others)}.", stacklevel=2)
    return {role: _inside_its_namesake(folder) for role, folder in folders.items()}


def _inside_its_namesake(folder: Path) -> Path:
    """Step into a folder of the same name, as in seg_train/seg_train/CLASS.

    But train/train/IMAGE is a class.
    """
    inner = folder / folder.name
    return inner if subfolders(folder) == [inner] and subfolders(inner) else folder


def _hold_classes(named_as_splits: list[Path]) -> bool:
    """Return whether folders with names such as train hold class folders.

    "train" is also a class, among vehicles. A split has folders, and few images beside them.
    """
    if len(named_as_splits) != 1:
        return any(map(subfolders, named_as_splits))
    (folder,) = named_as_splits
    return len(subfolders(folder)) > max(1, len(_loose_images(folder)))


def _loose_images(folder: Path) -> list[str]:
    return [str(entry) for entry in entries(folder) if entry.is_file() and has_image_suffix(entry)]


def _list_classes(folder: Path, root: Path) -> list[Labelled]:
    listed, empty = [], []
    for class_folder in _class_folders(folder):
        name = normal_name(class_folder.name)
        if name != name.encode(errors="replace").decode():
            raise UsageError(f"The name of {str(class_folder)!a} is not UTF-8. Rename it.")
        files = files_under(class_folder, frozenset({root.resolve(), folder.resolve()}))
        listed += [Labelled(file, name) for file in files]
        empty += [] if files else [str(class_folder)]
    if empty:
        warnings.warn(f"Empty, so left out: {count_and_list(empty, 'folder(s)')}.", stacklevel=2)
    if loose := _loose_images(folder):
        warnings.warn(f"In no class folder, so left out: {count_and_list(loose)}.", stacklevel=2)
    return listed
