"""Paths such as `gs://bucket/run`, reached through `tf.io.gfile`."""

import fnmatch
import os
import posixpath
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_cnnfam._support.errors import UsageError

DRAFT_PREFIX = ".partial-"


@dataclass(frozen=True, order=True)
class RemotePath:
    """The part of `pathlib.Path` that a run folder needs. Failures are `OSError`s, as there."""

    url: str

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "RemotePath":
        return RemotePath(posixpath.join(self.url, name))

    @property
    def name(self) -> str:
        return posixpath.basename(self.url)

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.url)[1]

    @property
    def parent(self) -> "RemotePath":
        return RemotePath(posixpath.dirname(self.url))

    def exists(self) -> bool:
        with self._gfile() as gfile:
            return gfile.exists(self.url)

    def is_dir(self) -> bool:
        with self._gfile() as gfile:
            return gfile.isdir(self.url)

    def is_file(self) -> bool:
        return self.exists() and not self.is_dir()

    def iterdir(self) -> Iterator["RemotePath"]:
        with self._gfile() as gfile:
            return (self / name.rstrip("/") for name in gfile.listdir(self.url))

    def glob(self, pattern: str) -> list["RemotePath"]:
        """`gfile.glob` would read brackets in the folder's own name as a pattern too."""
        first, _, rest = pattern.partition("/")
        entries = self.iterdir() if self.is_dir() else ()
        found = [entry for entry in entries if fnmatch.fnmatchcase(entry.name, first)]
        return [inner for entry in found for inner in entry.glob(rest)] if rest else found

    def read_bytes(self) -> bytes:
        with self._gfile() as gfile, gfile.GFile(self.url, "rb") as file:
            return file.read()

    def remove(self) -> None:
        """Delete the file or folder, if it is there."""
        with self._gfile() as gfile:
            if self.exists():
                (gfile.rmtree if self.is_dir() else gfile.remove)(self.url)

    def download(self, target: Path) -> None:
        with self._gfile() as gfile:
            gfile.copy(self.url, os.fspath(target))

    def replace_with(self, local: Path) -> None:
        """Upload a file or folder beside this path, then rename it into place."""
        draft = self.parent / f"{DRAFT_PREFIX}{uuid.uuid4().hex}"
        with self._gfile() as gfile:
            try:
                for file in filter(Path.is_file, [local, *local.rglob("*")]):
                    target = draft if file == local else draft / file.relative_to(local).as_posix()
                    gfile.makedirs(target.parent.url)
                    gfile.copy(os.fspath(file), target.url)
                if local.is_dir():
                    self.remove()
                gfile.rename(draft.url, self.url, overwrite=True)
            finally:
                draft.remove()

    @contextmanager
    def _gfile(self) -> Iterator[Any]:
        try:
            import tensorflow as tf
        except ModuleNotFoundError as error:
            raise UsageError(f"Reaching {self} needs TensorFlow. Use a local path.") from error
        try:
            yield tf.io.gfile
        except tf.errors.NotFoundError as error:
            raise FileNotFoundError(f"{self}: {error.message}") from error
        except tf.errors.OpError as error:
            raise OSError(f"{self}: {error.message}") from error
