"""Image files in one folder per class."""

import warnings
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


def list_folders(root: Path) -> Listing:
    folders = _split_folders(root)
    if "test" in folders and not _subfolders(folders["test"]):
        # As in competitions, which keep the answers back.
        warnings.warn(f"{folders.pop('test')} has no class folders, so is left out.", stacklevel=2)
    return {role: _list_classes(folder, root) for role, folder in folders.items()}


def _subfolders(folder: Path) -> list[Path]:
    return [entry for entry in entries(folder) if entry.is_dir()]


def _class_folders(folder: Path) -> list[Path]:
    if not (found := _subfolders(folder)):
        raise UsageError(f"{folder} has no class folders. Expected {folder / 'CLASS' / 'IMAGE'}.")
    return found


def _split_folders(root: Path) -> dict[str, Path]:
    found = _class_folders(root)
    folders: dict[str, Path] = {}
    for entry in found:
        role = SPLIT_NAMES.get(entry.name.lower())
        if role and (other := folders.setdefault(role, entry)) != entry:
            raise UsageError(f"{root} has both {other.name}/ and {entry.name}/. Keep one.")
    if len(folders) < len(found) and not _hold_classes(list(folders.values())):
        return {"train": root}
    if "train" not in folders:
        raise UsageError(f"{root} has {min(folders.values()).name}/ but no train/.")
    if others := [entry.name for entry in found if entry not in folders.values()]:
        warnings.warn(f"Not splits, so left out of {root}: {', '.join(others)}.", stacklevel=2)
    return folders


def _hold_classes(named_as_splits: list[Path]) -> bool:
    """ "train" is also a class, among vehicles. A split has folders, and few images beside them."""
    if len(named_as_splits) != 1:
        return any(map(_subfolders, named_as_splits))
    (folder,) = named_as_splits
    return len(_subfolders(folder)) > max(1, len(_loose_images(folder)))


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
