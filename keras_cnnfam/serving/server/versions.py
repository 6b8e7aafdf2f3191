"""Which version of a model is served, as numbered folders come and go."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from keras_cnnfam.formats.export_files import FILE_SUFFIXES, versions
from keras_cnnfam.serving.server.model import Model

_log = logging.getLogger(__name__)


class Versions:
    """`current` is the model to answer with. A request keeps the one that it began with.

    Args:
        source: A folder of numbered versions; or any other model, which is then version 1.
        load: Opens a path or name as a version.
    """

    def __init__(self, source: str, load: Callable[[str, int], Model]) -> None:
        self._folder, self._load = Path(source).expanduser(), load
        self.is_numbered = bool(versions(self._folder))
        self._seen = self._tried = self._newest()
        self.current = self._open(self._seen[0]) if self._seen else load(source, 1)

    def update(self) -> None:
        """Open the highest version, once its files have stayed the same between two calls."""
        newest = self._newest()
        is_settled, self._seen = newest == self._seen, newest
        if not (newest and is_settled) or newest == self._tried:
            return
        self._tried = newest
        try:
            self.current = self._open(newest[0])
        except Exception as error:  # Whatever is wrong with it, the last one must go on.
            kept = self.current.version
            _log.warning("Cannot open version %d, so %d stays: %s", newest[0], kept, error)
        else:
            _log.info("Serving version %d.", newest[0])

    def _newest(self) -> tuple[int, Any] | None:
        """Return the highest number, and what changes with any of its files."""
        try:
            for number in versions(self._folder)[-1:]:
                files = sorted(self._folder_of(number).rglob("*"))
                return number, [(x, x.stat().st_size, x.stat().st_mtime_ns) for x in files]
        except OSError:  # It is being moved or deleted.
            pass
        return None

    def _folder_of(self, number: int) -> Path:
        named = (x for x in self._folder.iterdir() if x.name.isdecimal() and int(x.name) == number)
        return next(named, self._folder / str(number))  # It may be written as 0002.

    def _open(self, number: int) -> Model:
        folder = self._folder_of(number)
        files = [each for each in folder.iterdir() if each.suffix.lower() in FILE_SUFFIXES]
        return self._load(str(files[0] if len(files) == 1 else folder), number)
