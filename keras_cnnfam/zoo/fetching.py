"""Getting a record's file into the cache, verified, or not at all."""

import contextlib
import hashlib
import re
import shutil
import sys
from pathlib import Path

import keras

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import CACHE_VARIABLE, cache_folder, replacing
from keras_cnnfam.zoo.catalogue import HUB_PREFIX, Record
from keras_cnnfam.zoo.detector_weights import DetectorRecord

_HUB_FILE = "model.safetensors"
_SHA256 = re.compile("[0-9a-f]{64}")


def fetch(record: Record | DetectorRecord, path: Path | None = None) -> Path:
    """Return `path`, or the cache's copy of the record's file, which is downloaded if need be."""
    if path is None:
        path = cache_folder() / record.filename
        if not path.exists():
            _download(record, path)
            return path
    noted = _checksum_note(path)
    checksum = record.checksum or (noted.read_text().strip() if noted.exists() else "")
    if checksum and not matches_checksum(path, checksum):
        raise damaged(path, _describe_mismatch(path, checksum))
    return path


def checksum_of(record: Record, path: Path | None = None) -> str | None:
    """Return the hash of a file that has been fetched: the record's own, or else as it arrived."""
    noted = _checksum_note(path or cache_folder() / record.filename)
    return record.checksum or (noted.read_text().strip() if noted.exists() else None)


def damaged(path: Path, cause: object) -> UsageError:
    return UsageError(
        f"{path} is damaged: {cause}. Replace it, or delete it from the cache folder "
        f"{cache_folder()} to download it again."
    )


def matches_checksum(path: Path, checksum: str) -> bool:
    return _checksum(path, checksum.partition(":")[0]).startswith(checksum)


def _download(record: Record | DetectorRecord, path: Path) -> None:
    try:
        with replacing(path) as draft:
            declared = _transfer(record.location, draft)
            checksum = record.checksum or declared
            if checksum and not matches_checksum(draft, checksum):
                raise UsageError(_describe_mismatch(draft, checksum))
            if not record.checksum:
                # So that later damage to the copy is found too.
                with replacing(_checksum_note(path)) as note:
                    note.write_text(_checksum(draft, "sha256"))
    # `get_file` raises a bare Exception, and the hub's client those of its HTTP library.
    except Exception as error:
        cause = error.__cause__ or error  # the hub's own text hides the reason
        raise UsageError(
            f"Cannot download {record.filename} from {record.location}: "
            f"{str(cause).rstrip('.') or type(cause).__name__}. Nothing was kept. To work offline, "
            f"put the file in the cache folder {path.parent}, or name its folder in "
            f"{CACHE_VARIABLE}."
        ) from error


def _transfer(location: str, target: Path) -> str:
    """Download to `target`, and return the checksum that the server declares, if any."""
    if location.startswith(HUB_PREFIX):
        return _copy_from_hub(location.removeprefix(HUB_PREFIX), target)
    # Its progress bar would otherwise mix with a command's results.
    with contextlib.redirect_stdout(sys.stderr):
        keras.utils.get_file(target.name, location, cache_dir=target.parent, cache_subdir="")
    return ""


def _copy_from_hub(repository: str, target: Path) -> str:
    """Go through the user's own Hugging Face cache, which also serves where the hub does not."""
    import huggingface_hub as hub

    # The download comes first, since the client retries it and serves its cache when offline.
    file, declared = Path(hub.hf_hub_download(repository, _HUB_FILE)), ""
    with contextlib.suppress(Exception):  # of the client's HTTP library, as when offline
        # A large file's ETag is its SHA-256. Its name in the cache may be another hash.
        etag = hub.get_hf_file_metadata(hub.hf_hub_url(repository, _HUB_FILE)).etag or ""
        declared = f"sha256:{etag}" if _SHA256.fullmatch(etag) else ""
    if declared and not matches_checksum(file, declared):
        file = Path(hub.hf_hub_download(repository, _HUB_FILE, force_download=True))
    shutil.copyfile(file, target)
    if declared and not matches_checksum(target, declared):
        file.resolve().unlink()  # or it would be used again
    return declared


def _checksum(path: Path, algorithm: str) -> str:
    with path.open("rb") as file:
        return f"{algorithm}:{hashlib.file_digest(file, algorithm).hexdigest()}"


def _checksum_note(path: Path) -> Path:
    return path.with_name(f"{path.name}.sha256")


def _describe_mismatch(path: Path, checksum: str) -> str:
    found = _checksum(path, checksum.partition(":")[0])
    return (
        f"its {path.stat().st_size:,} bytes have the hash {found}, not {checksum}, so it is "
        "truncated or altered"
    )
