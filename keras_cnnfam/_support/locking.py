"""One live process to a run folder or a trial. A killed one's claim lapses by itself.

On a disk, a claim is a file lock, which dies with its process. Elsewhere it is a `Lease`.
"""

import contextlib
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import filelock

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import Location, remove, replacing

_RENEWAL_SECONDS = 10.0


def try_lock(path: Path, held: ExitStack) -> bool:
    """Lock a file for as long as `held` lasts, unless another process has it."""
    try:
        held.enter_context(filelock.FileLock(path, timeout=0))
    except filelock.Timeout:
        return False
    return True


class Lease:
    """A claim whose owner keeps changing a token, so that no two clocks need agree."""

    def __init__(
        self, read: Callable[[], object], write: Callable[[str], None], renewals_to_lapse: int
    ) -> None:
        self._read, self._write = read, write
        self._renewals_to_lapse = renewals_to_lapse
        self._seen: object = None
        self._seen_at = time.monotonic()

    def has_lapsed(self, token: object) -> bool:
        """Take the token as just read. Say if there is none, or if it has long been the same."""
        if token != self._seen:
            self._seen, self._seen_at = token, time.monotonic()
        silence = time.monotonic() - self._seen_at
        return not token or silence >= self._renewals_to_lapse * _RENEWAL_SECONDS

    def take(self) -> bool:
        """Try to become the owner. Of two that try together, the later writer wins."""
        token = uuid.uuid4().hex
        self._write(token)
        time.sleep(_RENEWAL_SECONDS / 5)
        return self._read() == token

    def keep(self, held: ExitStack) -> None:
        """Renew the lease for as long as `held` lasts."""
        is_released = threading.Event()

        def keep_renewing() -> None:
            while not is_released.wait(_RENEWAL_SECONDS):
                # A passing fault costs one renewal. A lasting one shows at the owner's next write.
                with contextlib.suppress(Exception):
                    self._write(uuid.uuid4().hex)

        renewer = threading.Thread(target=keep_renewing, daemon=True)
        renewer.start()
        held.callback(renewer.join)
        held.callback(is_released.set)


@contextlib.contextmanager
def claim(path: Location) -> Iterator[None]:
    """Be the one process that writes in the folder of `path`, or refuse."""
    with ExitStack() as held:
        is_claimed = try_lock(path, held) if isinstance(path, Path) else _try_lease(path, held)
        if not is_claimed:
            raise UsageError(
                f"Another process is training in {path.parent}. Stop it, or choose another folder."
            )
        yield


def _try_lease(path: Location, held: ExitStack) -> bool:
    def read() -> str | None:
        return path.read_bytes().decode(errors="replace") if path.exists() else None

    def write(token: str) -> None:
        with replacing(path) as draft:
            draft.write_text(token)

    lease = Lease(read, write, renewals_to_lapse=3)
    first = latest = read()
    while not lease.has_lapsed(latest):
        time.sleep(_RENEWAL_SECONDS)
        latest = read()
        if latest not in (first, None):
            return False
    if not lease.take():
        return False
    held.callback(remove, path)
    lease.keep(held)
    return True
