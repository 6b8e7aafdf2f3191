"""The user's patterns for files and folders to pass over."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from fnmatch import fnmatchcase
from pathlib import Path

Globs = str | Iterable[str]

_GLOBS = ContextVar[tuple[str, ...]]("globs", default=())


def as_globs(globs: Globs | None) -> tuple[str, ...]:
    if isinstance(globs, str | os.PathLike):
        return (os.fspath(globs),)
    return tuple(map(os.fspath, globs or ()))


@contextmanager
def excluding(globs: Globs | None) -> Iterator[None]:
    """While this is entered, no folder is seen to hold what these match."""
    token = _GLOBS.set(tuple(dict.fromkeys((*_GLOBS.get(), *as_globs(globs)))))
    try:
        yield
    finally:
        _GLOBS.reset(token)


def current_globs() -> tuple[str, ...]:
    return _GLOBS.get()


def matches(glob: str, path: Path) -> bool:
    """Return whether a glob fits the end of a path, name by name and in any letter case."""
    text = glob.casefold().replace("\\", "/")
    wanted = [part for part in text.split("/") if part not in ("", ".", "**")]
    names = [name.casefold() for name in path.absolute().parts[-len(wanted) :]]
    if not wanted or len(names) < len(wanted):
        return False
    return all(x == y or fnmatchcase(x, y) for x, y in zip(names, wanted, strict=True))


def is_excluded(path: Path, root: Path | None = None) -> bool:
    """Return whether a glob fits this path, or with `root` any folder between that and it."""
    globs = _GLOBS.get()
    if not globs:
        return False
    folders = [] if root is None else [x for x in path.parents if not root.is_relative_to(x)]
    return any(matches(glob, each) for glob in globs for each in (path, *folders))
