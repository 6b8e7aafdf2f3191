"""Which files there are, what the user says of each, and an account of those left out."""

import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

_LITTER = ("thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r")
_MOST_LISTED = 5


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

    `group` is the column or pattern that gave the entries their groups.
    """

    entries: list[Entry]
    names: Sequence[str] = ()
    group: str | None = None


@dataclass
class Account:
    """What has been seen while one data set is opened."""

    folders: dict[Path, list[Path]] = field(default_factory=dict)
    left_out: dict[str, list[str]] = field(default_factory=dict)


_ACCOUNT = ContextVar[Account | None]("account", default=None)


@contextmanager
def keeping_account() -> Iterator[Account]:
    """While this is entered, each folder is listed once, and what is left out is noted."""
    account = Account()
    token = _ACCOUNT.set(account)
    try:
        yield account
    finally:
        _ACCOUNT.reset(token)


def note_left_out(cause: str, items: Iterable[object]) -> None:
    account = _ACCOUNT.get() or Account()
    for item in items:
        account.left_out.setdefault(cause, []).append(str(item))


def leave_out(cause: str, items: Iterable[object], noun: str = "file(s)") -> None:
    """Warn that these are not used, if there are any, and note them in the account."""
    names = [str(item) for item in items]
    if names:
        note_left_out(cause, names)
        warnings.warn(f"{cause}, so left out: {count_and_list(names, noun)}.", stacklevel=2)


def entries(folder: Path) -> list[Path]:
    """List what a folder holds, less system litter and our own run folders."""
    listed = (_ACCOUNT.get() or Account()).folders
    if folder not in listed:
        listed[folder] = sorted(entry for entry in folder.iterdir() if not _is_litter(entry))
    return listed[folder]


def subfolders(folder: Path) -> list[Path]:
    return [entry for entry in entries(folder) if entry.is_dir()]


def files_under(folder: Path, ancestors: frozenset[Path] = frozenset()) -> list[Path]:
    """List a folder's files to any depth.

    Links are followed, except back to a folder that is being listed.
    """
    if folder.resolve() in ancestors:
        return []
    ancestors |= {folder.resolve()}
    return [
        file
        for entry in entries(folder)
        for file in (files_under(entry, ancestors) if entry.is_dir() else [entry])
    ]


def normal_name(name: str) -> str:
    """Return one spelling of an accented name, which macOS and Linux write differently."""
    return unicodedata.normalize("NFC", name)


def count_and_list(items: list[str], noun: str = "file(s)") -> str:
    more = "; ..." if len(items) > _MOST_LISTED else ""
    return f"{len(items)} {noun}: {'; '.join(items[:_MOST_LISTED])}{more}"


def _is_litter(entry: Path) -> bool:
    is_hidden = entry.name.startswith(".") or entry.name.lower() in _LITTER
    return is_hidden or (entry.is_dir() and _is_run_folder(entry))


def _is_run_folder(folder: Path) -> bool:
    is_run = (folder / "recipe.json").is_file() and any(
        (folder / name).exists() for name in ("checkpoints", "metrics.json", "images.json")
    )
    return is_run or (folder / "cnnfam-experiment.json").is_file()
