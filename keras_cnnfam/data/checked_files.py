"""Remembering what checking each image file found, so that a later command need not decode it.

A row is found by a hash of its file's contents, and is sealed with another. So the cache holds no
name, and no picture that can be seen without the file itself.
"""

import contextlib
import functools
import hashlib
import itertools
import sqlite3
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from keras_cnnfam._support.files import cache_folder
from keras_cnnfam.data.inspection import ImageFile, digest_of, inspect_file, stamp_of
from keras_cnnfam.data.likeness.sketches import SIDE
from keras_cnnfam.data.read_ahead import Unreadable, read_each

FILE = "checked.sqlite"
FORMAT_VERSION = 1  # to be raised when `inspect_file` would find anything else

_FACTS = struct.Struct("<5id")  # orientation, white, frames, width, height and flatness
_AT_ONCE, _MOST_ROWS = 512, 500_000  # of about 1 kB
_TABLE = "create table if not exists files (key blob unique, sealed blob)"


def inspect_each(paths: Iterable[Path]) -> Iterator[ImageFile | Unreadable]:
    """Yield what `inspect_file` finds of each file. A cache that cannot be used is done without."""
    paths = iter(paths)
    while chunk := list(itertools.islice(paths, _AT_ONCE)):
        digests = dict(zip(chunk, map(_digest_if_readable, chunk), strict=True))
        secrets = {path: _secret(path, digest) for path, digest in digests.items() if digest}
        rows = _fetch([_key(secret) for secret in secrets.values()])
        found: dict[Path, ImageFile | Unreadable] = {
            path: _unsealed(rows[_key(secret)], secret, path, digests[path])
            for path, secret in secrets.items()
            if _key(secret) in rows
        }
        new = [path for path in digests if path not in found]
        results = list(read_each(functools.partial(_inspected, digests), new))
        readable = (x for x in results if isinstance(x, ImageFile) and x.path in secrets)
        _store([(_key(secrets[x.path]), _sealed(x, secrets[x.path])) for x in readable])
        found |= dict(zip(new, results, strict=True))
        yield from (found[path] for path in chunk)


def _inspected(digests: dict[Path, bytes], path: Path) -> ImageFile:
    return inspect_file(path, digests[path])


def _digest_if_readable(path: Path) -> bytes:
    try:
        return digest_of(path) if path.is_file() else b""
    except (OSError, ValueError):  # Decoding it will name the cause.
        return b""


def _secret(path: Path, digest: bytes) -> bytes:
    # Some suffixes are refused whatever the file holds.
    return digest + f"{path.suffix.lower()!a} {FORMAT_VERSION}".encode()


def _key(secret: bytes) -> bytes:
    return hashlib.blake2b(secret, digest_size=16).digest()


def _crossed(contents: bytes, secret: bytes) -> bytes:
    """Seal the contents, or unseal them again."""
    stream = hashlib.shake_128(secret).digest(len(contents))
    return (np.frombuffer(contents, np.uint8) ^ np.frombuffer(stream, np.uint8)).tobytes()


def _sealed(file: ImageFile, secret: bytes) -> bytes:
    facts = _FACTS.pack(file.orientation, file.white, file.frames, *file.size, file.flatness)
    return _crossed(facts + file.sketch.tobytes(), secret)


def _unsealed(sealed: bytes, secret: bytes, path: Path, digest: bytes) -> ImageFile:
    contents = _crossed(sealed, secret)
    orientation, white, frames, width, height, flatness = _FACTS.unpack_from(contents)
    sketch = np.frombuffer(contents, np.uint8, offset=_FACTS.size).reshape(SIDE, SIDE)
    facts = white, frames, (width, height), flatness
    return ImageFile(path, orientation, digest, stamp_of(path), sketch, *facts)


@contextlib.contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    cache_folder().mkdir(parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(cache_folder() / FILE, timeout=2)) as database:
        database.execute("pragma synchronous = off")
        with database:
            database.execute(_TABLE)
            yield database


def _fetch(keys: list[bytes]) -> dict[bytes, bytes]:
    query = f"select key, sealed from files where key in ({', '.join('?' * len(keys))})"
    with contextlib.suppress(OSError, sqlite3.Error), _database() as database:
        rows = database.execute(query, keys)
        return {key: sealed for key, sealed in rows if len(sealed) == _FACTS.size + SIDE**2}
    return {}


def _store(rows: list[tuple[bytes, bytes]]) -> None:
    if not rows:
        return
    with contextlib.suppress(OSError, sqlite3.Error), _database() as database:
        database.executemany("insert or replace into files values (?, ?)", rows)
        oldest = "delete from files where rowid <= (select max(rowid) from files) - ?"
        database.execute(oldest, [_MOST_ROWS])
