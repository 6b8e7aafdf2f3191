"""Which files there are, and what the user says of each."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from keras_cnnfam.data.account import current_account
from keras_cnnfam.data.exclusion import is_excluded

_LITTER = ("thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r")


class Entry(NamedTuple):
    """An image file, its target, and the user's set and group for it.

    The target is a class's name, a row of numbers, or the image's annotations.
    """

    path: Path
    target: Any = ""
    role: str = "train"
    group: str | None = None


class Listing(NamedTuple):
    """Files that nothing has checked yet. `names` has one for each number of a target.

    Attributes:
        group: The column or pattern that gave the entries their groups.
        is_by_folder: Nothing names these files, so some may be masks or no images at all.
    """

    entries: list[Entry]
    names: Sequence[str] = ()
    group: str | None = None
    is_by_folder: bool = False


def entries(folder: Path) -> list[Path]:
    """List what a folder holds, less system litter, our own run folders and what is excluded."""
    return list(_contents(folder))


def subfolders(folder: Path) -> list[Path]:
    return [entry for entry, is_folder in _contents(folder).items() if is_folder]


def files_in(folder: Path) -> list[Path]:
    return [entry for entry, is_folder in _contents(folder).items() if not is_folder]


def files_under(folder: Path, ancestors: frozenset[Path] = frozenset()) -> list[Path]:
    """List a folder's files to any depth.

    Links are followed, except back to a folder that is being listed.
    """
    if folder.resolve() in ancestors:
        return []
    ancestors |= {folder.resolve()}
    return [
        file
        for entry, is_folder in _contents(folder).items()
        for file in (files_under(entry, ancestors) if is_folder else [entry])
    ]


def normal_name(name: str) -> str:
    """Return one spelling of an accented name, which macOS and Linux write differently."""
    return unicodedata.normalize("NFC", name)


def _contents(folder: Path) -> dict[Path, bool]:
    """Return a folder's entries in order, and whether each is a folder."""
    account = current_account()
    if folder not in account.folders:
        with os.scandir(folder) as scan:
            found = sorted((os.path.normcase(x.name), x.name, _is_folder(x)) for x in scan)
        kept = account.folders[folder] = {}
        for _, name, is_folder in found:
            entry = folder / name
            is_litter = name.startswith(".") or name.lower() in _LITTER
            if is_litter or (is_folder and _is_run_folder(entry)):
                account.hidden.append(entry)
            elif is_excluded(entry):
                account.excluded[entry] = None
            else:
                kept[entry] = is_folder
    return account.folders[folder]


def _is_folder(entry: os.DirEntry[str]) -> bool:
    # The entry's own method raises on a link that leads round in a circle.
    return Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()


def _is_run_folder(folder: Path) -> bool:
    is_run = (folder / "recipe.json").is_file() and any(
        (folder / name).exists() for name in ("checkpoints", "metrics.json", "images.json")
    )
    return is_run or (folder / "cnnfam-experiment.json").is_file()
