"""Image files in folders, whose names give each image's set and its class."""

from pathlib import Path

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.listing import (
    Entry,
    Listing,
    entries,
    files_under,
    leave_out,
    normal_name,
    subfolders,
)
from keras_cnnfam.data.pillow_decoding import has_image_suffix
from keras_cnnfam.data.readers.roles import ROLE_OF, roles_of
from keras_cnnfam.data.readers.tables.number_cells import as_number, marks_shown
from keras_cnnfam.data.readers.tables.numbers import unnamed_values
from keras_cnnfam.data.readers.text_files import refuse_two_spellings


def list_classes(root: Path) -> Listing:
    """List the images of a folder for each class."""
    root = unwrapped(root)
    folders = _set_folders(root, has_classes=True)
    if "test" in folders and not subfolders(folders["test"]):
        # As in competitions, which keep the answers back.
        leave_out("A test set with no class folders", [folders.pop("test")], "folder(s)")
    listed = [entry for role in folders for entry in _in_classes(folders[role], role, root)]
    refuse_two_spellings(root, {entry.target: f"in {folders[entry.role].name}" for entry in listed})
    return Listing(listed)


def list_tags(root: Path) -> Listing:
    """List the images in folders whose names are their tags."""
    listed = list_classes(root).entries
    names = np.unique([entry.target for entry in listed])
    return Listing(
        [entry._replace(target=names == entry.target) for entry in listed], names.tolist()
    )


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
    return Listing(listed, unnamed_values(1))


def list_photos(root: Path) -> Listing:
    """List a folder's images to any depth, whatever its inner folders are called."""
    folders = _set_folders(unwrapped(root), has_classes=False)
    files = ((file, role) for role, folder in folders.items() for file in files_under(folder))
    return Listing([Entry(file, role=role) for file, role in files if has_image_suffix(file)])


def unwrapped(root: Path) -> Path:
    """Return the folder that matters, inside any that an archive unpacked around it."""
    inner = root
    while len(subfolders(inner)) == 1 and not _loose_images(inner):
        (only,) = subfolders(inner)
        if only.name.lower() in ROLE_OF or only.is_symlink():
            return inner
        inner = only
    return inner if _is_made_of_folders(inner) else root


def _class_folders(folder: Path) -> list[Path]:
    for entry in entries(folder):
        if entry.is_symlink() and not entry.exists() and not entry.suffix:
            raise UsageError(f"{entry} is a link to {entry.readlink()}, which is not there.")
    if not subfolders(folder):
        raise UsageError(f"{folder} has no class folders. Expected {folder / 'CLASS' / 'IMAGE'}.")
    return subfolders(folder)


def _set_folders(root: Path, has_classes: bool) -> dict[str, Path]:
    """Return the folder of each of the user's sets. Without any, `root` is the training set."""
    found = _class_folders(root) if has_classes else subfolders(root)
    roles = roles_of(found)
    if has_classes:
        are_all_exact = all(folder.name.lower() in ROLE_OF for folder in found)
        is_split = are_all_exact or _hold_classes(list(roles))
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
    return inner if subfolders(folder) == [inner] and subfolders(inner) else folder


def _hold_classes(named_as_splits: list[Path]) -> bool:
    """Return whether folders with names such as train hold class folders.

    "train" is also a class, among vehicles. A split has folders, and few images beside them.
    """
    if len(named_as_splits) != 1:
        return any(map(subfolders, named_as_splits))
    return _is_made_of_folders(named_as_splits[0])


def _is_made_of_folders(folder: Path) -> bool:
    return len(subfolders(folder)) > max(1, len(_loose_images(folder)))


def _loose_images(folder: Path) -> list[str]:
    return [str(entry) for entry in entries(folder) if entry.is_file() and has_image_suffix(entry)]


def _in_classes(folder: Path, role: str, root: Path) -> list[Entry]:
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
