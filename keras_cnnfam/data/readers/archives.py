"""A zip file of photos, which is unpacked into the cache and then read as a folder."""

import hashlib
import os
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path

from keras_cnnfam._support.errors import UsageError

# Photos hardly shrink, and even plain bitmaps of text not this much.
_MOST_GROWTH, _ANY_GROWTH_BELOW = 200, 2**28


def unpacked(file: Path) -> Path:
    """Return a folder of the file's contents. It is made again when the file has changed."""
    from keras_cnnfam.zoo.fetching import cache_folder  # which needs Keras

    status, key = file.stat(), hashlib.sha256(os.fsencode(file.resolve())).hexdigest()
    home = cache_folder() / "unpacked" / key[:16]
    folder = home / f"{status.st_size}-{status.st_mtime_ns}" / file.stem
    if not folder.exists():
        home.mkdir(parents=True, exist_ok=True)
        for earlier in set(home.glob("[0-9]*")) - {folder.parent}:
            shutil.rmtree(earlier)
        with tempfile.TemporaryDirectory(dir=home) as scratch:
            draft = Path(scratch, "contents")
            _extract(file, draft)
            folder.parent.mkdir(exist_ok=True)
            if not folder.exists():  # or else another worker has been quicker
                draft.rename(folder)
    return folder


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
