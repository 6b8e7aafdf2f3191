"""Which files there are, and what the user says that they show."""

import unicodedata
from pathlib import Path
from typing import NamedTuple

_LITTER = ("thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r")
_MOST_LISTED = 5


class Labelled(NamedTuple):
    path: Path
    class_name: str


# By role: "train", and maybe "validation" and "test". An unsplit set is all "train".
Listing = dict[str, list[Labelled]]


def entries(folder: Path) -> list[Path]:
    """List what a folder holds, less system litter and our own run folders."""
    return sorted(
        entry
        for entry in folder.iterdir()
        if not entry.name.startswith(".")
        and entry.name.lower() not in _LITTER
        and not (entry.is_dir() and _is_run_folder(entry))
    )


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


def _is_run_folder(folder: Path) -> bool:
    is_run = (folder / "recipe.json").is_file() and any(
        (folder / name).exists() for name in ("checkpoints", "metrics.json", "images.json")
    )
    return is_run or (folder / "cnnfam-experiment.json").is_file()
