"""What has become of each file while one data set is opened: used, or left out and why."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

_MOST_LISTED = 5


class Noted(NamedTuple):
    """A file that is left out, with a few words on its own case."""

    path: Path
    note: str

    def __str__(self) -> str:
        return f"{self.path} ({self.note})"


@dataclass
class Account:
    """What has been seen so far.

    Attributes:
        folders: What each folder that has been listed holds, and which of those are folders.
        hidden: The litter in those folders.
        excluded: What the user's patterns have kept out of them.
        read: The tables and annotation files that have been read.
        explained: The files and folders that `left_out` names.
    """

    folders: dict[Path, dict[Path, bool]] = field(default_factory=dict)
    hidden: list[Path] = field(default_factory=list)
    excluded: dict[Path, None] = field(default_factory=dict)
    read: set[Path] = field(default_factory=set)
    left_out: dict[str, list[str]] = field(default_factory=dict)
    explained: set[Path] = field(default_factory=set)


_ACCOUNT = ContextVar[Account | None]("account", default=None)


def current_account() -> Account:
    return _ACCOUNT.get() or Account()


@contextmanager
def keeping_account(account: Account | None = None) -> Iterator[Account]:
    """While this is entered, each folder is listed once, and what is left out is noted."""
    account = account or Account()
    token = _ACCOUNT.set(account)
    try:
        yield account
    finally:
        _ACCOUNT.reset(token)


@contextmanager
def on_trial() -> Iterator[None]:
    """Try a reading that may not be taken. What it leaves out is neither noted nor said."""
    outer = current_account()
    trial = Account(outer.folders, outer.hidden, outer.excluded)
    with keeping_account(trial), warnings.catch_warnings(action="ignore"):
        yield


def note_left_out(cause: str, items: Iterable[object]) -> None:
    account = current_account()
    for item in items:
        account.left_out.setdefault(cause, []).append(str(item))
        path = item.path if isinstance(item, Noted) else item
        if isinstance(path, Path):
            account.explained.add(path)


def leave_out(cause: str, items: Iterable[object], noun: str = "file(s)") -> None:
    """Warn that these are not used, if there are any, and note them in the account."""
    items = list(items)
    if items:
        note_left_out(cause, items)
        listed = count_and_list([str(item) for item in items], noun)
        warnings.warn(f"{cause}, so left out: {listed}.", stacklevel=2)


def count_and_list(items: list[str], noun: str = "file(s)") -> str:
    more = "; ..." if len(items) > _MOST_LISTED else ""
    return f"{len(items)} {noun}: {'; '.join(items[:_MOST_LISTED])}{more}"
