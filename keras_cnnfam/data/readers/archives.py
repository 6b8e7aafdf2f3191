"""A zip file of photos, which is unpacked for as long as the process lasts."""

import atexit
import functools
import os
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path

import psutil

from keras_cnnfam._support.errors import UsageError

# Photos hardly shrink, and even plain bitmaps of text not this much.
_MOST_GROWTH, _ANY_GROWTH_BELOW = 200, 2**28


_PREFIX = "cnnfam-unpacked-"


def unpacked(file: Path) -> Path:
    """Return a temporary folder of the file's contents, which is made again if the file changes."""
    status = file.stat()
    return _unpacked(file.resolve(), status.st_size, status.st_mtime_ns)


@functools.cache
def _unpacked(file: Path, *_stamp: int) -> Path:
    for earlier in Path(tempfile.gettempdir()).glob(f"{_PREFIX}[0-9]*-*"):
        process = earlier.name.removeprefix(_PREFIX).partition("-")[0]
        if process.isdecimal() and not psutil.pid_exists(int(process)):  # It was killed.
            shutil.rmtree(earlier, ignore_errors=True)
    home = Path(tempfile.mkdtemp(prefix=f"{_PREFIX}{os.getpid()}-"))
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    _extract(file, home / file.stem)
    return home / file.stem


def _extract(file: Path, folder: Path) -> None:
    try:
        # macOS writes UTF-8 names without saying so.
        with zipfile.ZipFile(file, metadata_encoding="utf-8") as archive:
            size = sum(member.file_size for member in archive.infolist())
            if size > max(_MOST_GROWTH * file.stat().st_size, _ANY_GROWTH_BELOW):
                raise ValueError(f"it would grow past the limit of {_MOST_GROWTH} times its size")
            if size > shutil.disk_usage(folder.parent).free:
                raise ValueError(f"{folder.parent} has no room for its {size / 2**30:.1f} GiB")
            folder.mkdir()
            archive.extractall(folder)  # which makes no links, and keeps every path inside
    except (zipfile.BadZipFile, zlib.error, ValueError, RuntimeError, EOFError) as error:
        raise UsageError(
            f"Cannot unpack {file}: {error}. Unpack it, and name the folder."
        ) from error
