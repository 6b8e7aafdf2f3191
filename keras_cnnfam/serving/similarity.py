"""Finding the photos of a folder that are most like some others."""

import hashlib
import os
import sqlite3
import time
import warnings
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import cache_folder
from keras_cnnfam.data.account import count_and_list
from keras_cnnfam.data.given_images import list_images
from keras_cnnfam.serving.embedding import Embedder

FORMAT_VERSION = 1

_MODELS_KEPT = 3  # for each folder
_SAVED_EVERY = 512  # photos, so that an interrupted first search is not lost
_SAME_MODEL = 1e-5  # the largest difference between two runs on the test pattern
_TABLES = """
create table if not exists models (id integer primary key, pattern blob, used real);
create table if not exists vectors (
    model integer, name blob, stamp text, vector blob, primary key (model, name)
);
"""


def similar(embedder: Embedder, queries: Any, folder: Path, top: int) -> Iterator[dict[str, Any]]:
    """Yield each query's "path" with its "matches", best first; or with an "error"."""
    rows = embedder.map(queries)
    photos, vectors = vectors_of(embedder, folder)
    for row in rows:
        if "error" in row:
            yield row
            continue
        cosines = np.clip(vectors @ row["vector"], -1, 1)
        best = np.argsort(-cosines, kind="stable")[: top + 1].tolist()
        matches = []
        for at in [at for at in best if not photos[at].samefile(row["path"])][:top]:
            match = {"path": str(photos[at]), "score": round(float(cosines[at]), 4)}
            if embedder.least_cosine is not None:
                match["same"] = bool(cosines[at] > embedder.least_cosine)
            matches.append(match)
        yield {"path": row["path"], "matches": matches}


def vectors_of(embedder: Embedder, folder: Path) -> tuple[list[Path], np.ndarray]:
    """Return a folder's readable photos and their vectors. Only new and changed ones are run."""
    photos = list_images(folder, embedder.channels)
    key = hashlib.sha256(os.fsencode(folder.resolve()))
    file = cache_folder() / "similar" / f"{key.hexdigest()[:32]}.sqlite"
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(file, timeout=60)) as database:
            stored = _brought_up_to_date(database, embedder, folder, photos)
    except sqlite3.DatabaseError as error:
        raise UsageError(f"Cannot use {file}: {error}. It is a cache, so delete it.") from error
    lost = [str(photo) for photo, vector in zip(photos, stored, strict=True) if not vector]
    if lost:
        warnings.warn(f"Cannot read, so left out: {count_and_list(lost)}.", stacklevel=2)
    if len(lost) == len(photos):
        raise UsageError(f"{folder} has no readable images.")
    vectors = np.frombuffer(b"".join(stored), "<f2").reshape(-1, embedder.width)
    return [x for x, vector in zip(photos, stored, strict=True) if vector], vectors.astype("f4")


def _brought_up_to_date(
    database: sqlite3.Connection, embedder: Embedder, folder: Path, photos: list[Path]
) -> list[bytes]:
    """Return each photo's vector, which is empty for one that cannot be read."""
    version = database.execute("pragma user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise sqlite3.DatabaseError(f"its format is version {version}, from a later release")
    database.executescript(f"{_TABLES} pragma user_version = {FORMAT_VERSION};")
    model, depth = _model_id(database, embedder), len(folder.parts)
    keys = [(os.fsencode("/".join(photo.parts[depth:])), _stamp(photo)) for photo in photos]
    rows = database.execute("select name, stamp, vector from vectors where model = ?", [model])
    known = {(name, stamp): vector for name, stamp, vector in rows}
    gone = [(model, name) for name, _ in known.keys() - set(keys)]
    with database:
        database.executemany("delete from vectors where model = ? and name = ?", gone)
    # One that could not be read is tried again, since the cause may have passed.
    missing = [at for at, key in enumerate(keys) if not known.get(key)]
    found, unsaved = embedder.map([photos[at] for at in missing], progress=True), []
    for at, row in zip(missing, found, strict=True):
        known[keys[at]] = b"" if "error" in row else row["vector"].astype("<f2").tobytes()
        unsaved.append((model, *keys[at], known[keys[at]]))
        if len(unsaved) == _SAVED_EVERY or at == missing[-1]:
            with database:
                database.executemany("insert or replace into vectors values (?, ?, ?, ?)", unsaved)
            unsaved.clear()
    return [known[key] for key in keys]


def _model_id(database: sqlite3.Connection, embedder: Embedder) -> int:
    """Know a model by its vectors for two patterns, whatever its file is called or holds."""
    patterns = np.random.RandomState(0).randint(0, 256, (2, 6, 9, 3), np.uint8).repeat(40, 1)
    rows = embedder.map(patterns.repeat(40, 2))
    own = np.concatenate([row["vector"] for row in rows]).astype("<f4")
    with database:
        known = database.execute("select id, pattern from models order by used desc").fetchall()
        alike = (x for x, seen in known if len(seen) == own.nbytes and _is_same(own, seen))
        model = next(alike, max((number for number, _ in known), default=0) + 1)
        stale = [(x,) for x, _ in known if x != model][_MODELS_KEPT - 1 :]
        database.executemany("delete from vectors where model = ?", stale)
        database.executemany("delete from models where id = ?", stale)
        row = model, own.tobytes(), time.time()
        database.execute("insert or replace into models values (?, ?, ?)", row)
    return model


def _is_same(own: np.ndarray, seen: bytes) -> bool:
    return bool(np.abs(own - np.frombuffer(seen, "<f4")).max() < _SAME_MODEL)


def _stamp(photo: Path) -> str:
    try:
        return f"{(status := photo.stat()).st_size} {status.st_mtime_ns}"
    except OSError:  # as for a broken link, which is reported when it is read
        return ""
