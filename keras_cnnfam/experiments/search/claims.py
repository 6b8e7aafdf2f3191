"""Which worker has a trial, and whether that worker is still alive.

Workers of one folder tell at once, by a file lock that dies with its process. Those that share
only a database tell by a heartbeat, which needs no two clocks to agree.
"""

import contextlib
import hashlib
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from keras_cnnfam._support.files import remove
from keras_cnnfam.experiments.search.store import Store
from keras_cnnfam.experiments.search.trials import Trial

_BEAT_SECONDS, _BEATS_TO_LAPSE = 10.0, 6


class Claims:
    """Without a folder there is one worker, and every claim succeeds."""

    def __init__(self, store: Store, folder: Path | None, has_database: bool) -> None:
        self._store, self._folder, self._has_database = store, folder, has_database
        where = f"{socket.gethostname()} {folder and folder.resolve()}" if has_database else ""
        self._place = hashlib.sha256(where.encode(errors="replace")).hexdigest()[:12]
        self._heard: dict[str, tuple[Any, float]] = {}

    def new_beat(self) -> list[str]:
        return [self._place, uuid.uuid4().hex]

    def lock(self, key: str, held: contextlib.ExitStack) -> bool:
        """Take a trial's lock for as long as `held` lasts, if no worker of this folder has it."""
        try:
            if self._folder:
                held.enter_context(filelock.FileLock(self._lock_file(key), timeout=0))
        except filelock.Timeout:
            return False
        return True

    def forget(self, finished: Trial) -> None:
        if self._folder:
            remove(self._lock_file(finished.key))

    def take_over(self, trial: Trial, held: contextlib.ExitStack) -> bool:
        """Take a running trial, if its worker has died."""
        beat = self._store.notes(trial)["beat"]
        if not ((beat[0] == self._place or self._has_lapsed(trial)) and self.lock(trial.key, held)):
            return False
        self._store.note(trial, "beat", own := self.new_beat())
        if beat[0] != self._place:
            time.sleep(_BEAT_SECONDS / 5)  # of two that take it together, the later writer wins
        is_running = self._store.trials()[trial.number].status == "running"
        return is_running and self._store.notes(trial)["beat"] == own

    @contextlib.contextmanager
    def beating(self, trial: Trial) -> Iterator[None]:
        def keep_beating() -> None:
            while not has_ended.wait(_BEAT_SECONDS):
                with contextlib.suppress(Exception):  # a lasting fault shows when the trial ends
                    self._store.note(trial, "beat", self.new_beat())

        has_ended, heart = threading.Event(), threading.Thread(target=keep_beating, daemon=True)
        if self._has_database:
            heart.start()
        try:
            yield
        finally:
            has_ended.set()
            if self._has_database:
                heart.join()

    def _has_lapsed(self, trial: Trial) -> bool:
        beat, now = self._store.notes(trial)["beat"], time.monotonic()
        if self._heard.get(trial.key, (None,))[0] != beat:
            self._heard[trial.key] = beat, now
        return now - self._heard[trial.key][1] > _BEAT_SECONDS * _BEATS_TO_LAPSE

    def _lock_file(self, key: str) -> Path:
        assert self._folder
        return self._folder / ".locks" / key
