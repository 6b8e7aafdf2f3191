"""A zip or tar file of photos, which is unpacked for as long as the process lasts."""

import atexit
import functools
import gzip
import lzma
import os
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from pathlib import Path

import psutil

from keras_cnnfam._support.errors import UsageError

# Photos hardly shrink, and even plain bitmaps of text not this much.
_MOST_GROWTH, _ANY_GROWTH_BELOW = 200, 2**28

_PREFIX = "cnnfam-unpacked-"
_SUFFIX = re.compile(r"\.(zip|tar|tgz|tbz2|txz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, gzip.BadGzipFile)


def is_archive(file: Path) -> bool:
    return bool(_SUFFIX.search(file.name)) and file.is_file()


def unpacked(file: Path) -> Path:
    """Return a temporary folder of the file's contents, which is made again if the file changes."""
    status = file.stat()
    return _unpacked(file.resolve(), status.st_size, status.st_mtime_ns)


def scratch_folder() -> Path:
    """Return a new folder that goes with this process, and delete those that a kill has left."""
    for earlier in Path(tempfile.gettempdir()).glob(f"{_PREFIX}[0-9]*-*"):
        process = earlier.name.removeprefix(_PREFIX).partition("-")[0]
        if process.isdecimal() and not psutil.pid_exists(int(process)):
            shutil.rmtree(earlier, ignore_errors=True)
    home = Path(tempfile.mkdtemp(prefix=f"{_PREFIX}{os.getpid()}-"))
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    return home


@functools.cache
def _unpacked(file: Path, *_stamp: int) -> Path:
    folder = scratch_folder() / (_SUFFIX.sub("", file.name) or "data")
    room = max(_MOST_GROWTH * file.stat().st_size, _ANY_GROWTH_BELOW)
    room -= _extract(file, folder, room)
    # A competition's download holds train.zip and test.zip, or train.csv.zip.
    for inner in filter(is_archive, sorted(folder.iterdir())):
        own = folder / _SUFFIX.sub("", inner.name)
        if not own.exists():
            room -= _extract(inner, own, room)
            inner.unlink()
            _lift_its_namesake(own)
    return folder


def _lift_its_namesake(folder: Path) -> None:
    """Put what a folder holds in its place, if that has the same name."""
    inner, spare = folder / folder.name, folder.with_name(f".{folder.name}")
    if inner.exists() and {path.name for path in folder.iterdir()} <= {folder.name, "__MACOSX"}:
        inner.rename(spare)
        shutil.rmtree(folder)
        spare.rename(folder)


def _extract(file: Path, folder: Path, room: int) -> int:
    """Return the bytes that were written. No file or link leads out of the folder."""
    try:
        folder.mkdir()
        extract = _extract_zip if file.suffix.lower() == ".zip" else _extract_tar
        return extract(file, folder, room)
    except (*_DAMAGE, ValueError, RuntimeError, EOFError) as error:
        raise UsageError(
            f"Cannot unpack {file}: {error}. Unpack it, and name the folder."
        ) from error


def _extract_zip(file: Path, folder: Path, room: int) -> int:
    try:  # macOS writes UTF-8 names without saying so, and Windows its own code page.
        archive = zipfile.ZipFile(file, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        archive = zipfile.ZipFile(file)
    with archive:
        size = sum(member.file_size for member in archive.infolist())
        _require_room(size, room, folder)
        for member in archive.infolist():
            member.filename = member.filename.replace("\\", "/")  # as PowerShell writes them
            archive.extract(member, folder)  # which makes no links, and keeps every path inside
    return size


def _extract_tar(file: Path, folder: Path, room: int) -> int:
    size = 0
    with tarfile.open(file) as archive:
        for member in archive:
            _require_room(member.size, room - size, folder)
            size += member.size + tarfile.BLOCKSIZE
            archive.extract(member, folder, set_attrs=False, filter="data")
    return size


def _require_room(size: int, room: int, folder: Path) -> None:
    if size > room:
        raise ValueError(f"it would grow past the limit of {_MOST_GROWTH} times its size")
    if size > shutil.disk_usage(folder).free:
        raise ValueError(f"{folder.parent} has no room for its {size / 2**30:.1f} GiB")
