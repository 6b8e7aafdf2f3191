"""Paths, local or in a bucket, and writes that leave the old contents or the new, never a part."""

import errno
import fnmatch
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from keras_cnnfam._support.errors import UsageError

if TYPE_CHECKING:
    from etils import epath

PathLike = str | os.PathLike[str]
Location: TypeAlias = "Path | epath.Path"

CACHE_VARIABLE = "CNNFAM_WEIGHTS"
DRAFT_PREFIX = ".partial-"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_URL = re.compile(r"([a-z][a-z0-9]+)://")


def locate(path: PathLike) -> Location:
    """Return a local path with `~` expanded, or an `epath.Path` for a URL such as `gs://b/run`."""
    text = os.fspath(path).removeprefix("file://")
    if not (url := _URL.match(text)):
        return Path(text).expanduser()
    from etils import epath  # which is slow to import

    remote = epath.Path(text)
    if not str(remote).startswith(url[0]):
        raise UsageError(f"Cannot reach {text}. Give a local path, or a gs:// URL.")
    return remote


def cache_folder() -> Path:
    default = Path(os.environ.get("KERAS_HOME", "~/.keras"), "cnnfam")
    return Path(os.environ.get(CACHE_VARIABLE) or default).expanduser()


def shown_path(path: PathLike) -> str:
    """Return a path for a report, which may be passed on. It names no folder above this one."""
    text = os.fspath(path)
    is_private = Path(text).is_absolute() or text.startswith(("~", "..")) or _URL.match(text)
    return Path(text).name if is_private else text


@contextmanager
def reaching(path: Location) -> Iterator[None]:
    """Turn a bucket's failures, which come in its library's own types, into `OSError`s."""
    try:
        yield
    except Exception as error:
        if isinstance(path, Path) or isinstance(error, OSError | UsageError):
            raise
        raise OSError(f"{path}: {error}") from error


def matching(folder: Location, pattern: str) -> list[Location]:
    """List a folder's entries by pattern. A bucket's `glob` trips on brackets in its own name."""
    entries: list[Location] = [*folder.iterdir()] if folder.is_dir() else []
    return [entry for entry in entries if fnmatch.fnmatchcase(entry.name, pattern)]


@contextmanager
def replacing(path: Location) -> Iterator[Path]:
    """Yield a local scratch path for a file or folder that replaces `path` on success."""
    if not isinstance(path, Path):
        with tempfile.TemporaryDirectory() as scratch:
            yield Path(scratch, path.name)
            with reaching(path):
                _upload(Path(scratch, path.name), path)
        return
    with _scratch_in(path.parent) as scratch:
        draft = scratch / path.name
        yield draft
        _flush_to_disk(draft)
        if draft.is_dir() and path.is_dir():
            # A rename cannot replace a folder that has contents.
            path.replace(f"{draft}.old")
        draft.replace(path)


@contextmanager
def local_copy(path: Location) -> Iterator[Path]:
    """Yield the file where any library can read it."""
    if isinstance(path, Path):
        yield path
        return
    with tempfile.TemporaryDirectory() as scratch:
        with reaching(path):
            path.copy(Path(scratch, path.name))
        yield Path(scratch, path.name)


def write_json(path: Location, content: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", "utf-8")


def remove(path: Location) -> None:
    """Delete a file or folder, if it is there."""
    if not path.is_dir():
        path.unlink(missing_ok=True)
    elif isinstance(path, Path):
        shutil.rmtree(path)
    else:
        path.rmtree()


def remove_drafts(folder: Location) -> None:
    """Clear what a killed writer left."""
    for draft in matching(folder, f"{DRAFT_PREFIX}*"):
        remove(draft)


@contextmanager
def _scratch_in(folder: Path) -> Iterator[Path]:
    """Yield a temporary folder inside `folder`, and delete it afterwards.

    On Windows, what is moved out of a `TemporaryDirectory` stays its owner's alone.
    """
    scratch = folder / f"{DRAFT_PREFIX}{uuid.uuid4().hex[:8]}"
    scratch.mkdir(parents=True)
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def put(local: Path, path: Location) -> None:
    """Copy a file or folder to `path`, in place of what is there."""
    with replacing(path) as draft:
        (shutil.copytree if local.is_dir() else shutil.copyfile)(local, draft)


def _upload(local: Path, path: "epath.Path") -> None:
    draft = path.parent / f"{DRAFT_PREFIX}{uuid.uuid4().hex}"
    try:
        for file in filter(Path.is_file, [local, *local.rglob("*")]):
            target = draft / file.relative_to(local).as_posix()
            target.parent.mkdir(parents=True, exist_ok=True)
            type(path)(file).copy(target)
        if local.is_dir():
            remove(path)
        draft.replace(path)
    finally:
        remove(draft)


def _flush_to_disk(draft: Path) -> None:
    """Force a draft onto the disk, or a power cut could keep its rename and lose its contents."""
    for path in filter(Path.is_file, [draft, *draft.rglob("*")]):
        with path.open("rb+") as file:
            os.fsync(file.fileno())
