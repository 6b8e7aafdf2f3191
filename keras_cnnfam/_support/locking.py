"""One live process to a run folder. A killed one's claim lapses by itself."""

import contextlib
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import filelock

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import Location, remove, replacing

_RENEWAL_SECONDS = 10.0
_RENEWALS_TO_LAPSE = 3


def claim(path: Location) -> contextlib.AbstractContextManager[None]:
    return _lock(path) if isinstance(path, Path) else _lease(path)


def _refusal(path: Location) -> UsageError:
    return UsageError(
        f"Another process is training in {path.parent}. Stop it, or choose another folder."
    )


@contextlib.contextmanager
def _lock(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path, timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise _refusal(path) from None
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def _lease(path: Location) -> Iterator[None]:
    """Hold a lock on a folder in a bucket.

    Buckets have no locks, so the owner keeps changing a file. No two clocks need agree.
    """

    def read() -> bytes | None:
        return path.read_bytes() if path.exists() else None

    def renew() -> bytes:
        with replacing(path) as draft:
            draft.write_bytes(token := uuid.uuid4().hex.encode())
        return token

    def keep_renewing() -> None:
        while not is_released.wait(_RENEWAL_SECONDS):
            # A passing fault costs one renewal; a lasting one stops the run at a checkpoint.
            with contextlib.suppress(OSError):
                renew()

    if found := read():
        for _ in range(_RENEWALS_TO_LAPSE):
            time.sleep(_RENEWAL_SECONDS)
            if read() not in (found, None):
                raise _refusal(path)
    token = renew()
    # Of two that start together, the later writer wins.
    time.sleep(_RENEWAL_SECONDS / 5)
    if read() != token:
        raise _refusal(path)
    is_released = threading.Event()
    renewer = threading.Thread(target=keep_renewing, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        is_released.set()
        renewer.join()
        remove(path)
