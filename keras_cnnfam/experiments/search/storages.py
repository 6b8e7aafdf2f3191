"""Opening Optuna's storage: in memory, as a journal file, or in a database."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import optuna
from optuna.storages import journal
from sqlalchemy.exc import IntegrityError, ProgrammingError, SQLAlchemyError

from keras_cnnfam._support.errors import UsageError, WorkerLost

JOURNAL = "trials.journal"

_TRIES_TO_CREATE = 4


class _JournalLock:
    """Optuna's own locks outlast a killed worker by half a minute, and this one does not.

    It also drops a last line that a kill or a full disk cut short, which would spoil the next.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, filelock.FileLock(path.with_name(f".{path.name}.lock"))

    def acquire(self) -> bool:
        self._lock.acquire()
        with self._path.open("r+b") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
            if file.read() not in (b"", b"\n"):
                file.truncate(self._path.read_bytes().rfind(b"\n") + 1)
        return True

    def release(self) -> None:
        self._lock.release()


def open_storage(folder: Path | None, url: str | None) -> optuna.storages.BaseStorage:
    if url is not None:
        return _open_database(url)
    if folder is None:
        return optuna.storages.InMemoryStorage()
    lock: Any = _JournalLock(path := folder / JOURNAL)
    try:
        return optuna.storages.JournalStorage(journal.JournalFileBackend(str(path), lock))
    except (ValueError, LookupError, TypeError) as error:
        raise UsageError(f"{path} is damaged: {error}.") from error


def _open_database(url: str, tries: int = _TRIES_TO_CREATE) -> optuna.storages.BaseStorage:
    try:
        return optuna.storages.RDBStorage(url, {"pool_pre_ping": True})
    except (SQLAlchemyError, ImportError, ValueError) as error:
        # Workers that start together race to create the tables.
        is_race = isinstance(error, IntegrityError | ProgrammingError) or "exists" in _cause(error)
        if not (is_race and tries > 1):
            raise UsageError(f"Cannot open the database: {_cause(error)}") from None
    time.sleep(1)
    return _open_database(url, tries - 1)


@contextlib.contextmanager
def using_optuna() -> Iterator[None]:
    """Keep Optuna's log quiet meanwhile, and explain a lost database."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    except (SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        raise WorkerLost(
            f"The database failed: {_cause(error)}. The same command resumes the search."
        ) from None
    finally:
        optuna.logging.set_verbosity(verbosity)


def _cause(error: BaseException) -> str:
    """Return the driver's own words for an error, which leave out the URL and its password."""
    return " ".join(str(error.__cause__ or error).split())[:300]
