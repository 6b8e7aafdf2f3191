"""Writing files so that an interruption leaves the old contents or the new, never a part."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from keras_cnnfam._support.remote import DRAFT_PREFIX, RemotePath

PathLike = str | os.PathLike[str]
Location = Path | RemotePath

_URL = re.compile(r"[a-z][a-z0-9]+://")


def locate(path: PathLike | Location) -> Location:
    """A local path with `~` expanded, or a URL such as `gs://bucket/run`."""
    if isinstance(path, RemotePath):
        return path
    if isinstance(path, str) and _URL.match(path):
        return RemotePath(path.rstrip("/"))
    return Path(path).expanduser()


@contextmanager
def replacing(path: Location) -> Iterator[Path]:
    """Yield a local scratch path for a file or folder that replaces `path` on success."""
    if isinstance(path, RemotePath):
        with tempfile.TemporaryDirectory() as scratch:
            yield Path(scratch, path.name)
            path.replace_with(Path(scratch, path.name))
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=DRAFT_PREFIX) as scratch:
        draft = Path(scratch) / path.name
        yield draft
        _flush_to_disk(draft)
        if draft.is_dir() and path.is_dir():
            # A rename cannot replace a folder that has contents.
            path.replace(f"{draft}.old")
        draft.replace(path)


@contextmanager
def local_copy(path: Location) -> Iterator[Path]:
    """A file where any library can read it."""
    if isinstance(path, Path):
        yield path
        return
    with tempfile.TemporaryDirectory() as scratch:
        path.download(Path(scratch, path.name))
        yield Path(scratch, path.name)


def write_json(path: Location, content: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", "utf-8")


def remove(path: Location) -> None:
    """Delete a file or folder, if it is there."""
    if isinstance(path, RemotePath):
        path.remove()
    elif path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def remove_drafts(folder: Location) -> None:
    """Clear what a killed writer left."""
    drafts: list[Location] = [*folder.glob(f"{DRAFT_PREFIX}*")]
    for draft in drafts:
        remove(draft)


def _flush_to_disk(draft: Path) -> None:
    """Or a power cut could keep the rename and lose the contents."""
    for path in filter(Path.is_file, [draft, *draft.rglob("*")]):
        with path.open("rb+") as file:
            os.fsync(file.fileno())
